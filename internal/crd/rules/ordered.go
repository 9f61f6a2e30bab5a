package rules

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// ordered gives CEL maps whose keys come in order, so that a list made from one is the same in every run.
type ordered struct{}

// NativeToValue wraps a value that was decoded from JSON.
func (o ordered) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case map[string]any:
		return orderedMap{types.NewStringInterfaceMap(o, value), value}
	case []any:
		return types.NewDynamicList(o, value)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

type orderedMap struct {
	traits.Mapper
	fields map[string]any
}

// Iterator yields the keys.
func (m orderedMap) Iterator() traits.Iterator {
	return types.NewStringList(types.DefaultTypeAdapter, slices.Sorted(maps.Keys(m.fields))).Iterator()
}
