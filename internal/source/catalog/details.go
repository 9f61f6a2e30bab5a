package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Details is what a ClusterServiceVersion says to people. It is spelt as the
// olm.csv.metadata property.
type Details struct {
	Annotations           map[string]string                  `json:"annotations,omitempty"`
	APIServiceDefinitions v1alpha1.APIServiceDefinitions     `json:"apiServiceDefinitions,omitzero"`
	CRDDescriptions       v1alpha1.CustomResourceDefinitions `json:"crdDescriptions,omitzero"`
	Description           string                             `json:"description,omitempty"`
	DisplayName           string                             `json:"displayName,omitempty"`
	InstallModes          []v1alpha1.InstallMode             `json:"installModes,omitempty"`
	Keywords              []string                           `json:"keywords,omitempty"`
	Labels                map[string]string                  `json:"labels,omitempty"`
	Links                 []v1alpha1.AppLink                 `json:"links,omitempty"`
	Maintainers           []v1alpha1.Maintainer              `json:"maintainers,omitempty"`
	Maturity              string                             `json:"maturity,omitempty"`
	MinKubeVersion        string                             `json:"minKubeVersion,omitempty"`
	NativeAPIs            []metav1.GroupVersionKind          `json:"nativeAPIs,omitempty"`
	Provider              v1alpha1.AppLink                   `json:"provider,omitzero"`
	// RelatedImages is kept beside the property, not in it.
	RelatedImages []v1alpha1.RelatedImage `json:"-"`
	// OperatorImages is what the Deployments run, if the catalog has the whole CSV.
	OperatorImages []string `json:"-"`
}

// Icon is a package's picture.
type Icon struct {
	Data      []byte `json:"base64data"`
	MediaType string `json:"mediatype"`
}

// Summary is a package in a few words, for lists.
type Summary struct {
	Name string `json:"name"`
	// Version is the newest in the default channel.
	Version        string   `json:"version"`
	DefaultChannel string   `json:"defaultChannel"`
	Channels       []string `json:"channels"`
	Blurb
	Deprecation string `json:"deprecation,omitempty"`
}

// Blurb is the part of Details that lists show and searches read.
type Blurb struct {
	DisplayName string   `json:"displayName,omitempty"`
	Description string   `json:"description,omitempty"`
	Provider    string   `json:"provider,omitempty"`
	Keywords    []string `json:"keywords,omitempty"`
}

const maxBlurb = 300

// Blurb shortens d.
func (d *Details) Blurb() Blurb {
	return Blurb{
		DisplayName: d.DisplayName,
		Description: cmp.Or(firstParagraph(d.Annotations["description"]), firstParagraph(d.Description)),
		Provider:    d.Provider.Name,
		Keywords:    d.Keywords,
	}
}

// firstParagraph returns the start of some Markdown on one line, passing over headings and pictures.
func firstParagraph(text string) string {
	var words []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") && !strings.HasPrefix(strings.TrimPrefix(line, "["), "![") {
			words = append(words, strings.Fields(line)...)
		} else if len(words) > 0 {
			break
		}
	}
	paragraph := []rune(strings.Join(words, " "))
	if len(paragraph) > maxBlurb {
		return string(paragraph[:maxBlurb-3]) + "..."
	}
	return string(paragraph)
}

// Search returns the summaries that contain every word of text, in any case.
// Those whose name is the text come first, then those whose name contains it.
func Search(summaries []Summary, text string) []Summary {
	words := strings.Fields(strings.ToLower(text))
	containsAll := func(s string) bool {
		s = strings.ToLower(s)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(s, word) })
	}
	var exact, byName, others []Summary
	for _, s := range summaries {
		switch {
		case strings.EqualFold(s.Name, text):
			exact = append(exact, s)
		case containsAll(s.Name):
			byName = append(byName, s)
		case containsAll(strings.Join(append([]string{s.Name, s.DisplayName, s.Description, s.Provider}, s.Keywords...), " ")):
			others = append(others, s)
		}
	}
	return slices.Concat(exact, byName, others)
}
