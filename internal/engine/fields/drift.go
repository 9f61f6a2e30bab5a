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
	var drift drifted
	root := o.root()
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
	slices.Sort(drift)
	return drift
}

type drifted []string

func (d *drifted) walk(want, have any, at cursor) {
	if want == nil || slices.ContainsFunc(at.nodes, func(n node) bool { return n.role == applier && len(n.children) == 0 }) {
		return
	}
	wantMap, isMap := want.(map[string]any)
	wantList, isList := want.([]any)
	haveMap, _ := have.(map[string]any)
	haveList, _ := have.([]any)
	switch keys, granular := at.keys(haveList); {
	case isMap:
		before := len(*d)
		d.eachKey(wantMap, haveMap, at)
		// Adding a key to a map that is owned whole takes all of it.
		if len(*d) == before && at.atomic() && at.grown(have) && len(haveMap) > len(wantMap) {
			*d = append(*d, at.path)
		}
	case isList && granular:
		d.eachItem(wantList, haveList, keys, at)
	case !within(want, have):
		*d = append(*d, at.path)
	}
}

func (d *drifted) eachKey(want, have map[string]any, at cursor) {
	for key, value := range want {
		child := at.field(key)
		// An empty map may choose between alternatives, as emptyDir does. The applier still owns one that the server does not store.
		if object, isMap := value.(map[string]any); isMap && len(object) == 0 && have[key] == nil && at.ownedBy(applier) && !child.ownedBy(applier) {
			*d = append(*d, child.path)
		}
		d.walk(value, have[key], child)
	}
}

func (d *drifted) eachItem(want, have []any, keys listKeys, at cursor) {
	var order []int
	for i, item := range want {
		j := slices.IndexFunc(have, func(live any) bool { return keys.same(item, live) })
		if j < 0 {
			*d = append(*d, at.path+subscript(item, i))
			continue
		}
		if order = append(order, j); !reflect.DeepEqual(item, have[j]) {
			d.walk(item, have[j], at.item(keys, have[j], i))
		}
	}
	// Init containers run in their order, and a variable can refer only to those before it.
	if !slices.IsSorted(order) && (strings.HasSuffix(at.path, ".initContainers") || strings.HasSuffix(at.path, ".env")) {
		*d = append(*d, at.path)
	}
}

// Has reports whether a live value has everything that a wanted one sets.
func Has(live, want any) bool { return within(want, live) }

// within reports whether have holds everything that want sets.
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
