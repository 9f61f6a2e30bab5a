package generated

import (
	"slices"

	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
)

// Exposed returns the passwords that some Releases were given, and the generated values that they have outside their Secrets.
// Names and the annotations that roll pods are left out, since they open nothing.
func Exposed(releases ...*release.Release) []string {
	var texts []string
	for _, rel := range releases {
		for _, c := range rel.Components {
			if c.Chart != nil {
				texts = append(texts, redact.InValues(c.Chart.Values)...)
			}
		}
		for _, gen := range ValuesOf(rel) {
			if slices.ContainsFunc(gen.Places, func(at release.Place) bool { return at.Path == NamePath }) {
				continue
			}
			for _, at := range gen.Places {
				if !at.Object.IsCore("Secret") && !IsPodAnnotation(at.Path) && len(at.Text) >= Distinctive {
					texts = append(texts, string(at.Text))
				}
			}
		}
	}
	return texts
}
