package chart

import (
	"crypto/rand"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

// deferFunc stands in for toYaml where the result goes straight to a file's output.
const deferFunc = "toYAML"

// deferredCRDs spares a CRD that a template builds from being printed as YAML and
// parsed again, which is most of the cost of such a chart. The template prints
// a token, and the parser swaps the object back in.
type deferredCRDs struct {
	prefix  string
	objects map[string]any
}

func newDeferredCRDs() *deferredCRDs {
	return &deferredCRDs{prefix: "held-" + rand.Text(), objects: map[string]any{}}
}

func (h *deferredCRDs) tokenFor(value any) string {
	if fields, _ := value.(map[string]any); fields["kind"] != "CustomResourceDefinition" {
		return toYAML(value)
	}
	object, err := plain(value, 0)
	if err != nil {
		return toYAML(value)
	}
	token := fmt.Sprintf("%s-%d-", h.prefix, len(h.objects))
	h.objects[token] = object
	return token
}

// whole returns the object of a document that is one token among comments.
func (h *deferredCRDs) whole(document string) (any, bool) {
	var object any
	for line := range strings.Lines(document) {
		line = strings.TrimRight(line, "\r\n")
		if line == "" || line[0] == '#' {
			continue
		}
		if object != nil || h.objects[line] == nil {
			return nil, false
		}
		object = h.objects[line]
	}
	return object, object != nil
}

// expand returns the text that toYaml would have given.
func (h *deferredCRDs) expand(text string) string {
	for token, object := range h.objects {
		if strings.Contains(text, token) {
			text = strings.ReplaceAll(text, token, toYAML(object))
		}
	}
	return text
}

func toYAML(value any) string {
	data, err := yaml.Marshal(value)
	if err != nil {
		return "" // As Helm's does.
	}
	return strings.TrimSuffix(string(data), "\n")
}
