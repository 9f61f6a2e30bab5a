package chart

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// lookups asks the cluster each question once, so that all renders of a run see the same.
type lookups struct {
	live Lookup
	// namespace is that of objects with none, as in a Place.
	namespace string
	answers   map[Query]map[string]any
	// seen is the objects that templates were given, and named those that they asked for by name.
	seen  map[release.Ref]*unstructured.Unstructured
	named map[release.Ref]bool
}

func newLookups(in Install) *lookups {
	return &lookups{
		live: in.Lookup, namespace: in.Namespace, answers: map[Query]map[string]any{},
		seen: map[release.Ref]*unstructured.Unstructured{}, named: map[release.Ref]bool{},
	}
}

func (l *lookups) ask(ctx context.Context, q Query) (map[string]any, error) {
	answer, asked := l.answers[q]
	if asked || l.live == nil {
		return answer, nil
	}
	answer, err := l.live(ctx, q)
	if err == nil {
		l.answers[q] = answer
	}
	return answer, err
}

// object returns an object that no template has asked for, or nil.
func (l *lookups) object(ctx context.Context, q Query) (*unstructured.Unstructured, error) {
	answer, err := l.ask(ctx, q)
	if len(answer) == 0 {
		return nil, err
	}
	return &unstructured.Unstructured{Object: answer}, nil
}

// lookup is the templates' Lookup.
func (l *lookups) lookup(ctx context.Context, q Query) (map[string]any, error) {
	answer, err := l.ask(ctx, q)
	for _, object := range objectsIn(q, answer) {
		ref := generated.RefOf(object, l.namespace)
		l.seen[ref], l.named[ref] = object, l.named[ref] || q.Name != ""
	}
	return answer, err
}

func objectsIn(q Query, answer map[string]any) []*unstructured.Unstructured {
	items, _ := answer["items"].([]any)
	if q.Name != "" && len(answer) > 0 {
		items = []any{answer}
	}
	var objects []*unstructured.Unstructured
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
	return objects
}

// known returns a Secret or a ConfigMap that has been read for any reason, or nil.
func (l *lookups) known(ref release.Ref) *unstructured.Unstructured {
	if answer := l.answers[Query{APIVersion: "v1", Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}]; len(answer) > 0 {
		return &unstructured.Unstructured{Object: answer}
	}
	return l.seen[ref]
}

// restore answers, from now on, as if some objects that are missing were there. It reports whether a template had missed any.
func (l *lookups) restore(objects map[release.Ref]*unstructured.Unstructured) (restored bool) {
	for q, answer := range l.answers {
		object := objects[release.Ref{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}]
		if object == nil || len(answer) > 0 {
			continue
		}
		object = object.DeepCopy()
		object.SetNamespace(q.Namespace)
		entries, _ := object.Object["stringData"].(map[string]any)
		for key, value := range entries {
			_ = unstructured.SetNestedField(object.Object, toBase64(fmt.Sprint(value)), "data", key) // The server has accepted it.
		}
		l.answers[q], restored = object.Object, true
	}
	return restored
}

// edited returns a Lookup that passes a copy of each object through edit, which may return nil to hide it.
func (l *lookups) edited(edit func(release.Ref, *unstructured.Unstructured) *unstructured.Unstructured) Lookup {
	return func(ctx context.Context, q Query) (map[string]any, error) {
		answer, err := l.ask(ctx, q)
		if len(answer) == 0 {
			return nil, err
		}
		items := []any{}
		for _, object := range objectsIn(q, runtime.DeepCopyJSON(answer)) {
			if object = edit(generated.RefOf(object, l.namespace), object); object != nil {
				items = append(items, object.Object)
			}
		}
		switch {
		case q.Name == "":
			list := maps.Clone(answer)
			list["items"] = items
			return list, nil
		case len(items) == 0:
			return nil, nil
		}
		return items[0].(map[string]any), nil
	}
}

// others returns what templates asked for by name of objects that are not the install's, without what changes by itself.
func (l *lookups) others(own map[release.Ref]bool) []any {
	var content []any
	for _, ref := range slices.SortedFunc(maps.Keys(l.seen), release.Ref.Compare) {
		if object := l.seen[ref].Object; l.named[ref] && !own[ref] {
			content = append(content, ref, object["data"], object["spec"])
		}
	}
	return content
}
