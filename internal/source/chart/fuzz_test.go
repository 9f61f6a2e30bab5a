package chart

import (
	"encoding/json"
	"testing"
)

func FuzzOutput(f *testing.F) {
	f.Add(object("Secret", "a", "data: {1: &a b, on: *a}") + "--- # next\n" + widgetCRD)
	f.Add("{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: A, n: .inf}]}")
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := parser{deferred: newDeferredCRDs()}.parse([]stream{{file: "a.yaml", text: text}})
		for _, d := range documents {
			if _, err := json.Marshal(d.Object.DeepCopy().Object); err != nil || d.Object.GetKind() == "" {
				t.Errorf("%q gave %v, %v", text, d.Object, err)
			}
		}
	})
}
