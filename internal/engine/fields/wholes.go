package fields

import (
	"reflect"
	"slices"
	"strings"
)

// wholes leaves alone a list or a map that is owned whole and inside which someone has set more, such as a rule's
// resourceNames or a selector's label. That lasts until the source changes it, since it cannot be applied in parts.
func (y *yielder) wholes(want, have map[string]any, at cursor) {
	for key, value := range want {
		child := at.field(key)
		switch value := value.(type) {
		case map[string]any:
			if live := mapAt(have, key); child.atomic() {
				y.whole(want, have, key, child)
			} else if live != nil {
				y.wholes(value, live, child)
			}
		case []any:
			live, _ := have[key].([]any)
			if keys, granular := child.keys(live); granular {
				y.items(value, live, keys, child)
			} else {
				y.whole(want, have, key, child)
			}
		}
	}
}

func (y *yielder) items(wanted, live []any, keys listKeys, at cursor) {
	for i, item := range wanted {
		object, isMap := item.(map[string]any)
		if j := keys.find(live, item); isMap && j >= 0 {
			existing, _ := live[j].(map[string]any)
			y.wholes(object, existing, at.item(keys, live[j], i))
		}
	}
}

func (y *yielder) whole(want, have map[string]any, key string, at cursor) {
	// An empty selector or list is a choice of all or of none, which anything more in it undoes.
	if reflect.ValueOf(want[key]).Len() > 0 && at.extended(have[key]) && at.isPrior(want[key]) && within(want[key], have[key]) && !lacksChoice(want[key], have[key]) && !y.fades(have[key]) {
		y.omit(want, have, key)
		// What an earlier installer has more is the server's defaults.
		if slices.ContainsFunc(at.nodes, func(n node) bool { return n.editor }) {
			y.Left = append(y.Left, Left{Field: at.path, Manager: "someone else"})
		}
	}
}

func (y *yielder) fades(selector any) bool {
	labels, _ := selector.(map[string]any)
	return slices.ContainsFunc(y.policy.Fading, func(label string) bool {
		key, value, _ := strings.Cut(label, "=")
		return labels[key] == value
	})
}

// extended reports whether someone else has taken a value whole, and kept all that an earlier manifest had in it.
func (at cursor) extended(live any) bool {
	switch live.(type) {
	case map[string]any, []any:
		return !at.ownedBy(applier) && at.ownedBy(other) && at.asPrior(live) && !at.isPrior(live)
	}
	return false
}

func (at cursor) isPrior(value any) bool {
	return slices.ContainsFunc(at.priors, func(prior any) bool { return reflect.DeepEqual(prior, value) })
}
