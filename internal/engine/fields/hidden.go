package fields

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// OtherVersions returns the API versions in which others have set fields that live, as it was read, lacks.
func (o Owners) OtherVersions() []string {
	var versions []string
	for _, entry := range o.entries {
		if entry.APIVersion != o.live.GetAPIVersion() && !slices.Contains(versions, entry.APIVersion) && len(o.lacking(entry.APIVersion, o.live)) > 0 {
			versions = append(versions, entry.APIVersion)
		}
	}
	return versions
}

// HiddenIn returns the fields that others have set, that live lacks, and that another version of it has.
// Unless a webhook converts them, any write in live's version erases them.
// fill adds that version's defaults to an object, since those come back by themselves.
func (o Owners) HiddenIn(view *unstructured.Unstructured, fill func(map[string]any)) []string {
	if o.Untracked() {
		return o.onlyIn(view, fill)
	}
	gone := o.lacking(view.GetAPIVersion(), view)
	return slices.DeleteFunc(o.lacking(view.GetAPIVersion(), o.live), func(path string) bool { return slices.Contains(gone, path) })
}

// Untracked reports whether the server has dropped the object's managers. It does so when a write sets a field that a manager's version lacks.
func (o Owners) Untracked() bool { return len(o.entries) == 0 }

// onlyIn returns the values of another version that no manifest of the install's has set.
func (o Owners) onlyIn(view *unstructured.Unstructured, fill func(map[string]any)) []string {
	kept := o.live.DeepCopy().Object
	fill(kept)
	var paths []string
	for _, key := range keysOf(view.Object, nil) {
		if key != "metadata" && key != "status" {
			paths = append(paths, beyond(view.Object[key], kept[key], o.root().field(key))...)
		}
	}
	return paths
}

func beyond(value, kept any, at cursor) (paths []string) {
	fields, isMap := value.(map[string]any)
	items, _ := value.([]any)
	keptFields, _ := kept.(map[string]any)
	keptItems, _ := kept.([]any)
	switch {
	case value == nil, at.path == "apiVersion", at.isPrior(value), reflect.DeepEqual(value, kept):
	case isMap:
		for _, key := range keysOf(fields, nil) {
			paths = append(paths, beyond(fields[key], keptFields[key], at.field(key))...)
		}
	case len(items) > 0 && len(items) == len(keptItems):
		for i, item := range items {
			element := cursor{path: at.path + subscript(item, i)}
			for _, prior := range at.priors {
				list, _ := prior.([]any)
				element.priors = append(element.priors, counterpart(list, item, i))
			}
			paths = append(paths, beyond(item, keptItems[i], element)...)
		}
	default:
		paths = []string{at.path}
	}
	return paths
}

// lacking returns the fields that others own in a version, and that an object does not have.
func (o Owners) lacking(apiVersion string, object *unstructured.Unstructured) []string {
	var paths []string
	for _, entry := range o.entries {
		var owned map[string]any
		if o.roleOf(entry) == other && entry.APIVersion == apiVersion && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil {
			paths = append(paths, absent("", owned, object.Object)...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func absent(path string, owned map[string]any, value any) []string {
	if value == nil {
		return []string{strings.TrimPrefix(path, ".")}
	}
	var paths []string
	object, _ := value.(map[string]any)
	list, _ := value.([]any)
	for name, child := range owned {
		children, _ := child.(map[string]any)
		if field, isField := strings.CutPrefix(name, "f:"); isField {
			paths = append(paths, absent(path+"."+field, children, object[field])...)
		} else if key, isElement := elementOf(name); isElement {
			if i := slices.IndexFunc(list, func(item any) bool { return within(key, item) }); i >= 0 {
				paths = append(paths, absent(path+subscript(list[i], i), children, list[i])...)
			}
		}
	}
	return paths
}

// Converted returns what the install has set on an autoscaler through another API version, as live's version shows it.
// The server does not remove that when it leaves the manifest.
func (o Owners) Converted() (annotations map[string]string, spec map[string]any) {
	annotations, spec = map[string]string{}, map[string]any{}
	owned := func(field string) bool { return o.root().field("spec").field(field).ownedBy(applier, inherited) }
	for _, field := range []string{"metrics", "behavior"} {
		key := "autoscaling.alpha.kubernetes.io/" + field
		if value := o.live.GetAnnotations()[key]; value != "" && owned(field) {
			annotations[key] = value
		}
	}
	const target = "targetCPUUtilizationPercentage"
	for shown, set := range map[string]string{"metrics": target, target: "metrics"} {
		value := mapAt(o.live.Object, "spec")[shown]
		// A second metric is someone else's.
		if list, _ := value.([]any); value != nil && owned(set) && len(list) < 2 {
			spec[shown] = value
		}
	}
	return annotations, spec
}
