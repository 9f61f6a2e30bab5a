package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Drift returns the fields of a manifest, applied earlier, that someone has since
// changed or removed. Such an edit takes the field from the applier, so a field
// that it still owns is intact, however the server has spelt or defaulted it.
func (o Owners) Drift(manifest *unstructured.Unstructured) []string {
	root := o.root()
	drift := drifted{applied: root.ownedBy(applier)}
	for key, want := range manifest.Object {
		switch key {
		case "apiVersion", "kind", "status":
		case "metadata":
			for _, part := range []string{"labels", "annotations"} {
				drift.eachKey(mapAt(manifest.Object, key, part), mapAt(o.live.Object, key, part), root.field(key).field(part))
			}
		default:
			drift.walk(want, o.live.Object[key], root.field(key))
		}
	}
	slices.Sort(drift.paths)
	return drift.paths
}

type drifted struct {
	paths []string
	// applied means that the object still says what the last apply set.
	applied bool
}

func (d *drifted) walk(want, have any, at cursor) {
	if want == nil || at.ownedBy(applier) && at.atomic() {
		return
	}
	wantMap, isMap := want.(map[string]any)
	wantList, isList := want.([]any)
	haveMap, _ := have.(map[string]any)
	haveList, _ := have.([]any)
	switch keys, granular := at.keys(haveList); {
	case have == nil && d.applied && !at.ownedBy(applier) && isZero(want):
		// False may differ from the default, and an empty map choose between alternatives. The applier still owns one that the server does not store.
		d.paths = append(d.paths, at.path)
	case isMap:
		before := len(d.paths)
		d.eachKey(wantMap, haveMap, at)
		// Adding a key to a map that is owned whole takes all of it.
		if len(d.paths) == before && at.atomic() && at.grown(have) && len(haveMap) > len(wantMap) {
			d.paths = append(d.paths, at.path)
		}
	case isList && granular:
		d.eachItem(wantList, haveList, keys, at)
	case !within(want, have) || lacksChoice(want, have):
		d.paths = append(d.paths, at.path)
	}
}

func (d *drifted) eachKey(want, have map[string]any, at cursor) {
	for key, value := range want {
		d.walk(value, have[key], at.field(key))
	}
}

func (d *drifted) eachItem(want, have []any, keys listKeys, at cursor) {
	var order []int
	for i, item := range want {
		j := slices.IndexFunc(have, func(live any) bool { return keys.same(item, live) })
		if j < 0 {
			d.paths = append(d.paths, at.path+subscript(item, i))
			continue
		}
		// Of two variables with one name, the later counts.
		repeated := slices.ContainsFunc(have[j+1:], func(live any) bool { return keys.same(item, live) })
		if repeated && !within(item, lastLike(have, item, keys)) || emptiesReference(item, have[j]) {
			d.paths = append(d.paths, at.path+subscript(item, i))
		} else if order = append(order, j); !reflect.DeepEqual(item, have[j]) {
			d.walk(item, have[j], at.item(keys, have[j], i))
		}
	}
	// Init containers run in their order, and a variable can refer only to those before it.
	if !slices.IsSorted(order) && (strings.HasSuffix(at.path, ".initContainers") || strings.HasSuffix(at.path, ".env")) {
		d.paths = append(d.paths, at.path)
	}
}

// emptiesReference reports whether a manifest gives the empty value to a variable that has a valueFrom. The server accepts both, and ignores the value.
func emptiesReference(want, have any) bool {
	wanted, _ := want.(map[string]any)
	variable, _ := have.(map[string]any)
	return wanted["value"] == "" && wanted["valueFrom"] == nil && variable["valueFrom"] != nil
}

func lastLike(list []any, item any, keys listKeys) (last any) {
	for _, other := range list {
		if keys.same(item, other) {
			last = other
		}
	}
	return last
}

func isZero(value any) bool {
	object, isMap := value.(map[string]any)
	return isMap && len(object) == 0 || value == false || value == int64(0) || value == ""
}

// choices is the fields whose empty value the server stores, and that mean something else when they are absent.
var choices = []string{"podSelector", "namespaceSelector", "objectSelector", "labelSelector", "status", "emptyDir"}

// lacksChoice reports whether a value that is owned whole has lost such a field.
func lacksChoice(want, have any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if isZero(value) && have[key] == nil && slices.Contains(choices, key) || lacksChoice(value, have[key]) {
				return true
			}
		}
	case []any:
		have, _ := have.([]any)
		return len(want) == len(have) && !slices.EqualFunc(want, have, func(want, have any) bool { return !lacksChoice(want, have) })
	}
	return false
}

// Has reports whether a live value has everything that a wanted one sets.
func Has(live, want any) bool { return within(want, live) }

// within reports whether have has everything that want sets.
func within(want, have any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !within(value, have[key]) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(want, have, within)
	default:
		// The server leaves out zero values, and 1.0 is read back as 1.
		return want == have || have == nil && reflect.ValueOf(want).IsZero() || fmt.Sprint(want) == fmt.Sprint(have) || respelt(want, have)
	}
}

// respelt reports whether have is a quantity as the server writes want: 500m for 0.5.
func respelt(want, have any) bool {
	quantity, ok := Quantity(want)
	return ok && quantity.String() == have
}

// Quantity reads an amount such as 1Gi, which YAML may have made a number.
func Quantity(value any) (resource.Quantity, bool) {
	quantity, err := resource.ParseQuantity(fmt.Sprint(value))
	return quantity, err == nil
}

func subscript(item any, index int) string {
	if name := nameOf(item); name != "" {
		return "[" + name + "]"
	}
	return fmt.Sprintf("[%d]", index)
}
