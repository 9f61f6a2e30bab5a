package fields

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Taken returns the fields that a manifest is the first of the install's to set, and in which someone else has another value.
func (o Owners) Taken(manifest *unstructured.Unstructured) []string {
	if len(o.Priors) == 0 || o.Exclusive() {
		return nil
	}
	paths := taken(manifest.Object, o.live.Object, o.root())
	slices.Sort(paths)
	return paths
}

func taken(want, have any, at cursor) (paths []string) {
	if want == nil || have == nil {
		return nil
	}
	live, _ := have.([]any)
	keys, granular := at.keys(live)
	switch wanted := want.(type) {
	case map[string]any:
		existing, _ := have.(map[string]any)
		for key, value := range wanted {
			paths = append(paths, taken(value, existing[key], at.field(key))...)
		}
		return paths
	case []any:
		for i := 0; granular && i < len(wanted); i++ {
			if j := keys.find(live, wanted[i]); j >= 0 {
				paths = append(paths, taken(wanted[i], live[j], at.item(keys, live[j], i))...)
			}
		}
	}
	if !granular && !at.wasSet() && at.ownedBy(other) && !within(want, have) {
		paths = append(paths, at.path)
	}
	return paths
}
