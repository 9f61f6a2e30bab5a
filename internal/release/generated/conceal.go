package generated

import (
	"cmp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
)

// Exposed returns the generated values that some Releases have outside their Secrets, the longest first.
// Names and the annotations that roll pods are left out, since they open nothing.
func Exposed(releases ...*release.Release) []string {
	var texts []string
	for _, rel := range releases {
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
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(texts)
}

// Conceal returns a copy of a field's value with a mask in place of each of some texts, inside base64 too.
func Conceal(value any, texts []string, mask string) any {
	switch value := value.(type) {
	case string:
		replace := func(in string) string {
			for _, text := range texts {
				in = strings.ReplaceAll(in, text, mask)
			}
			return in
		}
		return Encode(replace(Decode(replace(value))))
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = Conceal(element, texts, mask)
		}
		return list
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = Conceal(field, texts, mask)
		}
		return fields
	}
	return value
}
