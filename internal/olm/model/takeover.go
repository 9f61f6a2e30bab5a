package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// MayOverwrite reports whether OLM v0 may take over, unasked, an object that is in an operator's way. It may not if that is
// a workload or a Service which selects other pods than the operator's does: that one is someone else's, and would stop.
func MayOverwrite(live *unstructured.Unstructured, releases ...*release.Release) bool {
	ref := release.RefOf(live)
	if !ref.IsWorkload() && !ref.IsCore("Service") || release.MadeByOLM(live) {
		return true
	}
	return slices.ContainsFunc(releases, func(rel *release.Release) bool {
		return slices.ContainsFunc(rel.Components[0].Objects, func(o release.Object) bool {
			return release.RefOf(o.Manifest) == ref && equality.Semantic.DeepEqual(selectorOf(o.Manifest), selectorOf(live))
		})
	})
}

func selectorOf(u *unstructured.Unstructured) map[string]any {
	selector, _, _ := unstructured.NestedMap(u.Object, "spec", "selector")
	return selector
}
