package chart

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// keepEmptied leaves a generated value in a Secret's key that the chart now renders empty, as a filled placeholder is left,
// or that it leaves out although its pods read that key. Emptying the key in the cluster lets go of it.
func (g *generation) keepEmptied(ctx context.Context, result *settled) error {
	for i := range result.Documents {
		ref := result.ref(i)
		if !ref.IsCore("Secret") || g.past.applied[ref] == nil {
			continue
		}
		g.restoreReadKeys(result, i)
		fields := result.fieldsOf(i)
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			at := place{ref, path}
			if _, isKey := generated.KeyOf(path); !isKey || fields[path].Text != "" || !g.wasGenerated(at) {
				continue
			}
			if err := g.past.read(ctx, result.rendering, i); err != nil {
				return err
			}
			text := g.past.text(at)
			if live, exists := g.past.liveFields[ref][path]; exists && live.Text == "" {
				continue
			}
			fields[path].Set(text)
			result.fields = nil
			result.generated = append(result.generated, release.GeneratedValue{
				Function: generated.UnknownFunction, Places: []release.Place{{Object: ref, Path: path, Text: []byte(text)}},
			})
			if !g.rerun {
				result.findings = append(result.findings, GeneratedValueKept.On(ref.String(), "%s keeps its generated value, although the chart now gives it none", path).
					WithFix("Set it in the chart's values. If it should be empty, empty it in the Secret."))
			}
		}
	}
	return nil
}

// restoreReadKeys gives a rendered Secret, empty, the generated keys that it has lost and that its chart's pods still read.
// That happens when a chart is told to use an existing Secret, and that is its own.
func (g *generation) restoreReadKeys(result *settled, document int) {
	ref := result.ref(document)
	for path := range generated.FieldsOf(g.past.applied[ref]) {
		key, isKey := generated.KeyOf(path)
		if _, has := result.fieldsOf(document)[path]; has || !isKey || !g.wasGenerated(place{ref, path}) || !result.readsKey(ref, key) {
			continue
		}
		secret := result.Documents[document].Object
		if secret.Object["data"] == nil {
			secret.Object["data"] = map[string]any{}
		}
		_ = unstructured.SetNestedField(secret.Object, "", "data", key)
		result.fields = nil
	}
}

// readsKey reports whether some rendered object names a key of a Secret.
func (r *rendering) readsKey(secret release.Ref, key string) bool {
	for i := range r.Documents {
		if r.ref(i).Namespace == secret.Namespace && r.fieldsOf(i).ReadsKey(secret.Name, key) {
			return true
		}
	}
	return false
}

// wasGenerated reports whether all of a place's last value was generated. Helm's record shows that only by having it in none of its values.
func (g *generation) wasGenerated(at place) bool {
	text := g.past.appliedText(at)
	if h := g.in.Adopting; h != nil {
		return len(redact.Random(text)) > 0 && !strings.ContainsAny(text, " \n") && !strings.Contains(toJSON([]any{h.values, h.defaults}), text)
	}
	return slices.ContainsFunc(g.past.recorded[at], func(r record) bool { return text != "" && string(r.Text) == text })
}
