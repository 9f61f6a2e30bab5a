package values

import (
	"fmt"
	"math"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
)

// Read parses a values file into one layer for each of its documents. Integers
// are read as Floats gives them. Strict, for the user's own files, also KeepDigits.
func Read(layer, file string, data []byte, mode manifest.Mode) ([]Layer, error) {
	documents, err := (&manifest.Batch{MergeOverrides: true}).Parse(file, data, mode)
	if err != nil {
		return nil, err
	}
	layers := make([]Layer, len(documents))
	for i, document := range documents {
		if _, isMap := document.Value.(map[string]any); !isMap {
			return nil, document.Errorf(nil, "values must be a map").WithFix("Write them as KEY: VALUE.")
		}
		if mode == manifest.Strict {
			if err := KeepDigits(document); err != nil {
				return nil, err
			}
		}
		layers[i] = LayerOf(layer, document)
	}
	return layers, nil
}

// LayerOf returns a document as a layer that knows its lines.
func LayerOf(layer string, document *manifest.Document) Layer {
	fields, _ := Floats(document.Value).(map[string]any)
	keepLongTags(fields)
	return Layer{
		Origin: Origin{Layer: layer, File: document.File},
		Values: fields,
		Line:   func(path Path) int { return document.LineOf(path.parts()...) },
	}
}

// keepLongTags makes an integer of each tag that would print as 2.024e+07. Only a chart can tell whether it is text.
func keepLongTags(node any) {
	switch node := node.(type) {
	case map[string]any:
		if number, ok := node["tag"].(float64); ok && hasExponent(number) {
			node["tag"] = int64(number)
		}
		for _, child := range node {
			keepLongTags(child)
		}
	case []any:
		for _, child := range node {
			keepLongTags(child)
		}
	}
}

// hasExponent reports whether a number is whole and exact, and yet prints with an exponent.
func hasExponent(number float64) bool {
	size := math.Abs(number)
	return number == math.Trunc(number) && 1e6 <= size && size <= exactFloats
}

// KeepDigits guards the numbers that are names. A tag that would lose digits, such as 1.10
// or 007, becomes the text that was written, and a version like 1.10 is an error.
func KeepDigits(document *manifest.Document) (err error) {
	WalkLeaves(nil, document.Value, func(path Path, value any) {
		number, isNumber := Floats(value).(float64)
		if !isNumber || len(path) == 0 {
			return
		}
		key := path[len(path)-1].Name
		if key != "tag" && !strings.HasSuffix(strings.ToLower(key), "version") {
			return
		}
		switch text, ok := document.TextOf(path.parts()...); {
		case !ok || text == fmt.Sprint(number) || text == fmt.Sprint(value):
		case key == "tag":
			parent, _ := path[:len(path)-1].Find(document.Value)
			parent.(map[string]any)[key] = text
		case err == nil && number != float64(int64(number)):
			err = document.Errorf(path.parts(), "%s is read as a number, which loses its last zero", key).WithFix("Put it in quotes.")
		}
	})
	return err
}

// parts returns a path with no selectors as a Document takes it.
func (p Path) parts() []any {
	parts := make([]any, len(p))
	for i, step := range p {
		if parts[i] = step.Name; step.Kind != Key {
			parts[i] = step.Index
		}
	}
	return parts
}
