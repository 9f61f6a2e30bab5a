package fields

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lists leaves alone a list that is owned whole and in whose items someone has set more, such as a rule's resourceNames.
// That lasts until the source changes the list, which cannot be applied in parts.
func (y *yielder) lists(want, have map[string]any, at cursor) {
	for key, value := range want {
		switch value := value.(type) {
		case map[string]any:
			if live := mapAt(have, key); live != nil {
				y.lists(value, live, at.field(key))
			}
		case []any:
			live, _ := have[key].([]any)
			y.list(want, have, key, value, live, at.field(key))
		}
	}
}

func (y *yielder) list(want, have map[string]any, key string, wanted, live []any, at cursor) {
	if keys, granular := at.keys(live); granular {
		for i, item := range wanted {
			object, isMap := item.(map[string]any)
			if j := keys.find(live, item); isMap && j >= 0 {
				existing, _ := live[j].(map[string]any)
				y.lists(object, existing, at.item(keys, live[j], i))
			}
		}
		return
	}
	is := func(value any) func(any) bool { return func(prior any) bool { return reflect.DeepEqual(prior, value) } }
	switch {
	case at.ownedBy(applier) || !at.ownedBy(other) || !at.asPrior(live) || slices.ContainsFunc(at.priors, is(live)):
	case slices.ContainsFunc(at.priors, is(wanted)) && within(wanted, live):
		y.omit(want, have, key)
	case slices.ContainsFunc(y.entries, func(entry metav1.ManagedFieldsEntry) bool { return byHand(entry.Manager) }):
		y.Overwritten = append(y.Overwritten, at.path)
	}
}
