package fields

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// selectors puts into a manifest the keys that others have added to its node selectors and
// Service selectors. The server has one owner for each such map, so an apply would erase them.
func (y *yielder) selectors(want, have map[string]any, at cursor) {
	for key, value := range have {
		live, isMap := value.(map[string]any)
		wanted, _ := want[key].(map[string]any)
		switch {
		case !isMap:
		case key == "nodeSelector" || key == "selector":
			if added := y.addedKeys(wanted, live, at.field(key)); len(added) > 0 {
				maps.Copy(added, wanted)
				want[key], y.regrown = added, y.regrown || !reflect.DeepEqual(added, live)
			}
		case wanted != nil:
			y.selectors(wanted, live, at.field(key))
		}
	}
}

// addedKeys returns the texts of a map that is owned whole which no manifest has set.
func (y *yielder) addedKeys(want, live map[string]any, at cursor) map[string]any {
	// A patch of davit's own takes the map from whoever added to it, and is all that shows of them afterwards.
	if !at.atomic() || !at.ownedBy(other, neutral) {
		return nil
	}
	// With no manifest to go by, keys beside others than the source's may be an earlier form of them, and both together select nothing.
	theirs := want != nil && (y.knowsManifest() || within(want, live))
	if len(at.priors) == 0 && !theirs && (!at.ownedBy(applier) || !y.knowsManifest()) {
		return nil
	}
	added := map[string]any{}
	for key, value := range live {
		if text, isText := value.(string); isText && want[key] == nil && !at.field(key).asPrior(value) && !slices.Contains(y.policy.Fading, key+"="+text) {
			added[key] = value
			y.Left = append(y.Left, Left{Field: at.field(key).path, Manager: "someone else"})
		}
	}
	return added
}

// knowsManifest is false where the priors are only fragments, such as marks.
func (o Owners) knowsManifest() bool {
	return slices.ContainsFunc(o.Priors, func(prior *unstructured.Unstructured) bool { return prior.GetKind() != "" })
}
