package fields

import (
	"encoding/json"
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
func (o Owners) HiddenIn(view *unstructured.Unstructured) []string {
	gone := o.lacking(view.GetAPIVersion(), view)
	return slices.DeleteFunc(o.lacking(view.GetAPIVersion(), o.live), func(path string) bool { return slices.Contains(gone, path) })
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

// Annotated returns the annotations in which autoscaling/v1 shows what the install has set through a later version.
func (o Owners) Annotated() map[string]string {
	shown := map[string]string{}
	for _, field := range []string{"metrics", "behavior"} {
		key := "autoscaling.alpha.kubernetes.io/" + field
		if value := o.live.GetAnnotations()[key]; value != "" && o.root().field("spec").field(field).ownedBy(applier, inherited) {
			shown[key] = value
		}
	}
	return shown
}
