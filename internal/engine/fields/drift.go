package fields

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// Drift returns the fields of a manifest, applied earlier, that someone has since
// changed or removed. Such an edit takes the field from the applier, so a field
// that it still owns is intact, however the server has spelt or defaulted it.
func (o Owners) Drift(manifest *unstructured.Unstructured) []string {
	var owned map[string]any
	if i := slices.IndexFunc(o.entries, o.isApplier); i >= 0 && o.entries[i].FieldsV1 != nil {
		_ = json.Unmarshal(o.entries[i].FieldsV1.GetRawBytes(), &owned)
	}
	var drift drifted
	for key, want := range manifest.Object {
		switch key {
		case "apiVersion", "kind", "status":
		case "metadata":
			for _, part := range []string{"labels", "annotations"} {
				drift.eachKey("metadata."+part, mapAt(manifest.Object, key, part), mapAt(o.live.Object, key, part), mapAt(owned, "f:metadata", "f:"+part))
			}
		default:
			drift.walk(key, want, o.live.Object[key], mapAt(owned, "f:"+key))
		}
	}
	slices.Sort(drift)
	return drift
}

type drifted []string

// walk is given the applier's node for the path: nil if it owns nothing there,
// empty if it owns the value whole.
func (d *drifted) walk(path string, want, have any, owned map[string]any) {
	if owned != nil && len(owned) == 0 || want == nil {
		return
	}
	wantMap, isMap := want.(map[string]any)
	wantList, isList := want.([]any)
	haveMap, _ := have.(map[string]any)
	haveList, _ := have.([]any)
	switch {
	case isMap && owned != nil:
		d.eachKey(path, wantMap, haveMap, owned)
	case isMap:
		before := len(*d)
		d.eachKey(path, wantMap, haveMap, nil)
		// Adding a key to a map that is owned whole takes all of it.
		if len(*d) == before && len(wantMap) > 0 && len(haveMap) > len(wantMap) {
			*d = append(*d, path)
		}
	case isList && owned != nil:
		for i, item := range wantList {
			d.item(path+subscript(item, i), item, haveList, owned)
		}
	case isList && len(wantList) != len(haveList), !within(want, have):
		*d = append(*d, path)
	}
}

func (d *drifted) eachKey(path string, want, have, owned map[string]any) {
	for key, value := range want {
		d.walk(path+"."+key, value, have[key], mapAt(owned, "f:"+key))
	}
}

// item checks one element of a list whose elements are owned one by one.
func (d *drifted) item(path string, want any, have []any, owned map[string]any) {
	if slices.ContainsFunc(have, func(item any) bool { return exactlyWithin(want, item) }) {
		return
	}
	for element := range owned {
		var key map[string]any
		if text, keyed := strings.CutPrefix(element, "k:"); !keyed || json.Unmarshal([]byte(text), &key) != nil || !hasKey(want, key) {
			continue
		}
		if i := slices.IndexFunc(have, func(item any) bool { return hasKey(item, key) }); i >= 0 {
			d.walk(path, want, have[i], mapAt(owned, element))
			return
		}
	}
	*d = append(*d, path)
}

// hasKey allows for key fields that the server defaults, such as a port's protocol.
func hasKey(item any, key map[string]any) bool {
	object, ok := item.(map[string]any)
	for name, value := range key {
		if object[name] != nil && !within(value, object[name]) {
			return false
		}
	}
	return ok
}

// exactlyWithin is true of a flat element that is present as it is. Nested ones
// go by ownership, which also sees additions.
func exactlyWithin(want, have any) bool {
	object, _ := want.(map[string]any)
	for _, value := range object {
		if _, nested := value.(map[string]any); nested {
			return reflect.DeepEqual(want, have)
		}
	}
	return within(want, have)
}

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
