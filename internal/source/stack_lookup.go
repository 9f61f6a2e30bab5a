package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/stack"
)

// lookupFor returns the cluster as a component will find it: with what the components that it depends on have applied.
func (r *stackRun) lookupFor(c *stack.Component) chart.Lookup {
	if r.lookup == nil {
		return nil
	}
	return func(ctx context.Context, q chart.Query) (map[string]any, error) {
		answer, err := r.lookup(ctx, q)
		if err != nil {
			return nil, err
		}
		coming, err := r.comingFor(c, q)
		if err != nil || len(coming) == 0 {
			return answer, err
		}
		if q.Name != "" {
			return asApplied(answer, coming[0]), nil
		}
		list := map[string]any{"apiVersion": q.APIVersion, "kind": q.Kind + "List"}
		maps.Copy(list, answer)
		items, _ := list["items"].([]any)
		for _, object := range coming {
			if i := slices.IndexFunc(items, func(item any) bool { return isObject(item, object) }); i >= 0 {
				items[i] = asApplied(items[i].(map[string]any), object)
			} else {
				items = append(items, asApplied(nil, object))
			}
		}
		list["items"] = items
		return list, nil
	}
}

func isObject(item any, manifest *unstructured.Unstructured) bool {
	live, _ := item.(map[string]any)
	object := unstructured.Unstructured{Object: live}
	return object.GetName() == manifest.GetName() && (object.GetNamespace() == "" || object.GetNamespace() == manifest.GetNamespace())
}

// comingFor returns copies of the manifests that answer a query, of the components that one depends on.
func (r *stackRun) comingFor(c *stack.Component, q chart.Query) ([]*unstructured.Unstructured, error) {
	var coming []*unstructured.Unstructured
	for _, earlier := range r.stack.Components() {
		part := r.parts[earlier.Name]
		// A bundle's values are only defaults, which others may have changed.
		if part == nil || part.Origin.Format == release.FormatBundle || !slices.Contains(r.stack.Ancestors(c), earlier.Name) {
			continue
		}
		for _, inner := range part.Components {
			for _, object := range inner.Objects {
				ref := generated.RefOf(object.Manifest, cmp.Or(inner.Namespace, part.Namespace))
				if object.Manifest.GetAPIVersion() != q.APIVersion || ref.Kind != q.Kind || cmp.Or(q.Name, ref.Name) != ref.Name || cmp.Or(q.Namespace, ref.Namespace) != ref.Namespace {
					continue
				}
				patched, err := r.stack.Patched(earlier, object.Manifest, part.Namespace)
				if err != nil {
					return nil, err
				}
				patched.SetNamespace(ref.Namespace)
				coming = append(coming, patched)
			}
		}
	}
	return coming, nil
}

// asApplied returns a live object, which may be nil, with a manifest's keys. It has no mark, since it is not the asking chart's own.
func asApplied(live map[string]any, manifest *unstructured.Unstructured) map[string]any {
	object := manifest.DeepCopy()
	if len(live) > 0 {
		object.Object = live
		release.Mark{}.Stamp(object)
	}
	delete(object.Object, "stringData")
	ref := release.RefOf(manifest)
	for path, field := range generated.FieldsOf(manifest) {
		if key, isKey := generated.KeyOf(path); isKey && generated.HasKeys(ref) && field.Text != "" {
			if ref.IsCore("Secret") {
				field.Text = base64.StdEncoding.EncodeToString([]byte(field.Text))
			}
			_ = unstructured.SetNestedField(object.Object, field.Text, "data", key) // The server refuses data that is no map.
		}
	}
	return object.Object
}
