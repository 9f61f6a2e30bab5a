package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LineOf returns the line of the value at a path of keys (string) and indexes
// (int). Where the path leaves the document, it is the line of the last part found.
func (d *Document) LineOf(path ...any) int {
	_, line := d.find(path)
	return line
}

// Errorf returns an error at the line of a path, as LineOf takes it.
func (d *Document) Errorf(path []any, format string, args ...any) *Error {
	return &Error{File: d.File, Line: d.LineOf(path...), Path: slices.Clone(path), Cause: fmt.Sprintf(format, args...)}
}

// TextOf returns the scalar at a path as it is written: 1.10 where Value has
// 1.1. It is false if there is no scalar there, or the document has no text.
func (d *Document) TextOf(path ...any) (string, bool) {
	node, _ := d.find(path)
	if node == nil || node.Kind != yaml.ScalarNode {
		return "", false
	}
	return node.Value, true
}

// find returns the node at a path, or nil, and the line that LineOf describes.
func (d *Document) find(path []any) (*yaml.Node, int) {
	if d.tree == nil {
		return nil, d.Line
	}
	node, line := d.tree(), d.Line
	for _, step := range path {
		var start *yaml.Node
		if start, node = d.child(node, step); node == nil {
			return nil, line
		}
		line = start.Line
	}
	return resolved(node), line
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// child returns where an entry starts, which in a mapping is its key, and its value.
func (d *Document) child(node *yaml.Node, step any) (start, value *yaml.Node) {
	if node = resolved(node); node == nil {
		return nil, nil
	}
	if index, ok := step.(int); ok && node.Kind == yaml.SequenceNode && index >= 0 && index < len(node.Content) {
		return node.Content[index], node.Content[index]
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil
	}
	written := false
	for i := 0; i+1 < len(node.Content); i += 2 {
		switch key, entry := node.Content[i], node.Content[i+1]; {
		case !isMergeKey(key) && step == resolved(key).Value:
			start, value, written = key, entry, true
		case isMergeKey(key) && (!written || d.mergeOverrides):
			sources := []*yaml.Node{entry}
			if resolved(entry).Kind == yaml.SequenceNode {
				sources = resolved(entry).Content
			}
			for _, source := range slices.Backward(sources) {
				if at, inherited := d.child(source, step); inherited != nil {
					start, value = at, inherited
				}
			}
		}
	}
	return start, value
}

// pathText spells a path as spec.containers[0].name.
func pathText(path []any) string {
	if len(path) == 0 {
		return "the document"
	}
	var text strings.Builder
	for _, step := range path {
		switch key, isKey := step.(string); {
		case !isKey:
			fmt.Fprintf(&text, "[%v]", step)
		case strings.ContainsFunc(key, func(r rune) bool { return r <= '.' && r != '-' || r > 'z' }):
			fmt.Fprintf(&text, "[%q]", key)
		default:
			text.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}
