package iop

import (
	"maps"
	"reflect"

	"github.com/davit-k8s/davit/internal/source/values"
)

// Difference is a path at which two specs differ. Nil stands for unset.
type Difference struct {
	Path string `json:"path"`
	From any    `json:"from"`
	To   any    `json:"to"`
}

// Diff compares the specs of two Configs, value by value.
func Diff(from, to *Config) []Difference {
	return diff(nil, from.spec.Map(), to.spec.Map())
}

func diff(at values.Path, from, to any) []Difference {
	if reflect.DeepEqual(from, to) {
		return nil
	}
	var all []Difference
	fromMap, _ := from.(map[string]any)
	toMap, _ := to.(map[string]any)
	if (fromMap != nil || from == nil) && (toMap != nil || to == nil) {
		keys := map[string]any{}
		maps.Copy(keys, fromMap)
		maps.Copy(keys, toMap)
		for _, key := range sortedKeys(keys) {
			all = append(all, diff(at.Join(values.Step{Name: key}), fromMap[key], toMap[key])...)
		}
	}
	fromList, _ := from.([]any)
	if toList, _ := to.([]any); len(fromList) == len(toList) {
		for i := range fromList {
			all = append(all, diff(at.Join(values.Step{Kind: values.Index, Index: i}), fromList[i], toList[i])...)
		}
	}
	if len(all) == 0 {
		return []Difference{{Path: at.String(), From: from, To: to}}
	}
	return all
}
