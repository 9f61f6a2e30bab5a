package fields

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
)

// Difference is one changed field. From is nil for an added one, To for a removed one.
type Difference struct {
	Path string `json:"path"`
	From any    `json:"from,omitempty"`
	To   any    `json:"to,omitempty"`
}

// Diff returns what differs between two states of an object, apart from its
// status, marks and the server's bookkeeping. A Secret's values are hidden.
func Diff(before, after *unstructured.Unstructured) []Difference {
	var d differences
	d.walk("", essence(before), essence(after))
	if isSecret(after) {
		for i, difference := range d {
			d[i].From, d[i].To = hide(difference.From), hide(difference.To)
		}
	}
	return d
}

func isSecret(u *unstructured.Unstructured) bool {
	return u.GetKind() == "Secret" && u.GetAPIVersion() == "v1"
}

func hide(value any) any {
	if value == nil {
		return nil
	}
	return redact.Hidden
}

func essence(u *unstructured.Unstructured) map[string]any {
	meta := &unstructured.Unstructured{}
	meta.SetLabels(u.GetLabels())
	annotations := u.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	meta.SetAnnotations(annotations)
	meta.SetOwnerReferences(u.GetOwnerReferences())
	meta.SetFinalizers(u.GetFinalizers())
	release.Mark{}.Stamp(meta)

	object := maps.Clone(u.Object)
	delete(object, "status")
	object["metadata"] = meta.Object["metadata"]
	return object
}

type differences []Difference

func (d *differences) walk(path string, before, after any) {
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	switch {
	case (wasMap || before == nil) && (isMap || after == nil) && (wasMap && isMap || isMetadata(path)):
		if path != "" {
			path += "."
		}
		for _, key := range keysOf(beforeMap, afterMap) {
			d.walk(path+key, beforeMap[key], afterMap[key])
		}
	case wasList && isList:
		d.lists(path, beforeList, afterList)
	case !reflect.DeepEqual(before, after):
		*d = append(*d, Difference{Path: path, From: before, To: after})
	}
}

func isMetadata(path string) bool {
	return path == "metadata" || path == "metadata.labels" || path == "metadata.annotations"
}

// lists pairs elements by name where they have one, else by position.
func (d *differences) lists(path string, before, after []any) {
	count := len(*d)
	beforeBy, afterBy := bySubscript(before), bySubscript(after)
	for _, key := range keysOf(beforeBy, afterBy) {
		d.walk(path+key, beforeBy[key], afterBy[key])
	}
	if len(*d) == count && !reflect.DeepEqual(before, after) {
		*d = append(*d, Difference{Path: path, From: before, To: after})
	}
}

func bySubscript(list []any) map[string]any {
	items := make(map[string]any, len(list))
	for i, item := range list {
		items[subscript(item, i)] = item
	}
	return items
}

func keysOf(a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
