package convert

import (
	"context"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/manifest"
)

// route is how the objects of one kind get from a version to another. It may have no rules.
type route struct {
	from, to string
	rules    *rules.Conversion
	target   *check.Prover
}

// run applies the rules, and removes the maps and lists that they have emptied and the target lacks.
func (r route) run(ctx context.Context, object map[string]any, partial bool) (rules.Result, error) {
	apply := r.rules.Apply
	if partial {
		apply = r.rules.ApplyToPart
	}
	result, err := apply(ctx, object)
	if err == nil && r.rules != nil && !manifest.Equal(object, result.Object) {
		removeEmptied(object, result.Object, r.target.Pruned(result.Object))
	}
	return result, err
}

// settled reports whether the rules would leave their own result as it is.
func (r route) settled(ctx context.Context, converted map[string]any, partial bool) bool {
	again, err := r.run(ctx, converted, partial)
	return err == nil && manifest.Equal(converted, again.Object)
}

func removeEmptied(input, result, pruned any) {
	switch result := result.(type) {
	case map[string]any:
		before, _ := input.(map[string]any)
		kept, _ := pruned.(map[string]any)
		for key, value := range result {
			was, had := before[key]
			if _, stays := kept[key]; stays {
				removeEmptied(was, value, kept[key])
			} else if had && isHollow(value) && !isHollow(was) {
				delete(result, key)
			}
		}
	case []any:
		before, _ := input.([]any)
		kept, _ := pruned.([]any)
		for i := range min(len(result), len(before), len(kept)) {
			removeEmptied(before[i], result[i], kept[i])
		}
	}
}

// isHollow is true of a map or a list that contains nothing but such.
func isHollow(value any) bool {
	var children []any
	switch value := value.(type) {
	case []any:
		children = value
	case map[string]any:
		for child := range maps.Values(value) {
			children = append(children, child)
		}
	default:
		return false
	}
	for _, child := range children {
		if !isHollow(child) {
			return false
		}
	}
	return true
}

var lastApplied = rules.Path{"metadata", "annotations", corev1.LastAppliedConfigAnnotation}

// convertLastApplied converts kubectl's copy of the manifest, by which its next apply tells the fields to remove. One that cannot be converted stays.
func (r route) convertLastApplied(ctx context.Context, object map[string]any, apiVersion string) {
	value, _ := lastApplied.In(object)
	text, _ := value.(string)
	var applied map[string]any
	if utiljson.Unmarshal([]byte(text), &applied) != nil || applied == nil || r.from != r.to && applied["apiVersion"] == apiVersion {
		return
	}
	// It gets no defaults, or an apply that lacks them would remove what others have set there.
	result, err := r.run(ctx, applied, true)
	if err != nil {
		return
	}
	result.Object["apiVersion"] = apiVersion
	if converted, err := json.Marshal(result.Object); err == nil {
		_, _ = lastApplied.Put(object, string(converted)+"\n") // It is there already.
	}
}

// removeOverridden takes out of a converted manifest what only the rules have given it, where the live object has another value, or with always any.
// stated is the manifest converted without such values.
func removeOverridden(converted, stated, live any, always bool) {
	switch converted := converted.(type) {
	case map[string]any:
		own, _ := stated.(map[string]any)
		present, _ := live.(map[string]any)
		for key, value := range converted {
			_, isMap := value.(map[string]any)
			if _, isOwn := own[key]; isOwn || isMap {
				removeOverridden(value, own[key], present[key], always)
			} else if present[key] != nil && (always || !manifest.Equal(value, present[key])) {
				delete(converted, key)
			}
		}
	case []any:
		own, _ := stated.([]any)
		present, _ := live.([]any)
		for i := range min(len(converted), len(own), len(present)) {
			removeOverridden(converted[i], own[i], present[i], always)
		}
	}
}
