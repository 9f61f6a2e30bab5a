package manifest

import (
	"maps"
	"slices"
)

// Equal reports whether two decoded values are the same. Unlike reflect.DeepEqual it allocates nothing.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, isMap := b.(map[string]any)
		return isMap && maps.EqualFunc(a, b, Equal)
	case []any:
		b, isList := b.([]any)
		return isList && slices.EqualFunc(a, b, Equal)
	}
	return a == b
}
