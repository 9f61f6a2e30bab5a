package fields

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Ignored returns the fields of a manifest that the server accepted and then dropped, or left
// as they were. live is nil for a new object. A value that admission rewrites to a third is not among them.
func Ignored(manifest, live, result *unstructured.Unstructured) []string {
	if manifest.GetKind() == "CustomResourceDefinition" {
		// The server spells schemas its own way.
		return nil
	}
	var before map[string]any
	if live != nil {
		before = essence(live)
	}
	var paths ignored
	paths.walk("", essence(manifest), before, essence(result))
	return paths
}

type ignored []string

func (g *ignored) walk(path string, want, before, after any) {
	switch want := want.(type) {
	case nil:
	case map[string]any:
		beforeMap, _ := before.(map[string]any)
		afterMap, _ := after.(map[string]any)
		for _, key := range keysOf(want, nil) {
			// An embedded object's type and status are the server's to set.
			if !slices.Contains([]string{"apiVersion", "kind", "status"}, key) {
				g.walk(path+"."+key, want[key], beforeMap[key], afterMap[key])
			}
		}
	case []any:
		beforeList, _ := before.([]any)
		afterList, _ := after.([]any)
		for i, item := range want {
			if nameOf(item) != "" || len(afterList) == len(want) || len(afterList) == 0 {
				g.walk(path+subscript(item, i), item, counterpart(beforeList, item, i), counterpartOf(afterList, want, i))
			}
		}
	default:
		// An empty text asks for the server's default.
		if want != "" && !within(want, after) && (after == nil || reflect.DeepEqual(before, after)) && !sameButForSpace(want, after) {
			*g = append(*g, strings.TrimPrefix(path, "."))
		}
	}
}

// counterpartOf prefers an element that contains all of want[i], because a volume that is mounted twice gives two one name.
func counterpartOf(list, want []any, i int) any {
	if j := slices.IndexFunc(list, func(item any) bool { return within(want[i], item) }); j >= 0 {
		return list[j]
	}
	return counterpart(list, want[i], i)
}

// sameButForSpace allows for base64 that was wrapped.
func sameButForSpace(a, b any) bool {
	left, _ := a.(string)
	right, isText := b.(string)
	return isText && strings.Join(strings.Fields(left), "") == right
}
