package chart

import (
	"cmp"

	"github.com/davit-k8s/davit/internal/release"
)

// describe returns what Helm would record of a render, besides its objects.
func (j *job) describe(out *Output) *release.Chart {
	described := &release.Chart{
		Release: release.ID{Namespace: j.Namespace, Name: j.Name}, Revision: cmp.Or(j.Revision, 1),
		Metadata: j.chart.Metadata, Defaults: j.chart.Values, Values: j.Values,
		Templates: make(map[string]string, len(out.Documents)), Notes: out.Notes,
	}
	for _, document := range withoutRepeatedCRDs(out.Documents) {
		ref := release.RefOf(document.Object)
		if document.Static {
			described.Static = append(described.Static, ref)
			continue
		}
		described.Templates[ref.String()] = document.File
		if isHook(document.Object) {
			described.Hooks = append(described.Hooks, document.Object)
		}
	}
	return described
}
