// Package edit changes the values of a YAML or JSON document, and leaves every other byte as it is.
// It parses its own result, so it gives the values that were asked for, or an error.
package edit

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/manifest"
)

const byteOrderMark = "\ufeff"

// Document is one document's text, with whatever line ends it has.
type Document struct {
	mark, text string
	// root is nil if there are only comments.
	root *yaml.Node
	// original and originalRoot are the document as it was read.
	original     string
	originalRoot *yaml.Node
	// lines is the offset at which each line starts.
	lines []int
	// pending is the changes to text that root does not show yet.
	pending []splice
	// carried is the keys that Move has put into other mappings.
	carried []any
}

// splice replaces a range of the text.
type splice struct {
	start, end int
	with       string
}

// Split yields the documents of a file, each with the number of lines before it. Joined, they are the file.
func Split(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		start, first := 0, 0
		for number, at := range lineStarts(text) {
			rest, marked := strings.CutPrefix(strings.TrimPrefix(text[at:], byteOrderMark), "---")
			if at == 0 || !marked || rest != "" && !isSpace(rest[0]) {
				continue
			}
			if !yield(first, text[start:at]) {
				return
			}
			start, first = at, number
		}
		yield(first, text[start:])
	}
}

// Lines cuts a text after each line end.
func Lines(text string) []string {
	starts := append(lineStarts(text), len(text))
	lines := make([]string, len(starts)-1)
	for i := range lines {
		lines[i] = text[starts[i]:starts[i+1]]
	}
	return lines
}

// lineStarts counts line breaks as the YAML library does.
func lineStarts(text string) []int {
	starts := make([]int, 1, strings.Count(text, "\n")+1)
	for at, r := range text {
		if r == '\n' || r == '\r' && !strings.HasPrefix(text[at:], "\r\n") || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			starts = append(starts, at+utf8.RuneLen(r))
		}
	}
	return starts
}

// Parse reads one of the documents that Split gives. Its error is the library's, which may quote the text.
func Parse(text string) (*Document, error) {
	d := &Document{text: strings.TrimPrefix(text, byteOrderMark)}
	d.mark = text[:len(text)-len(d.text)]
	err := d.parse()
	d.original, d.originalRoot = d.text, d.root
	return d, err
}

var escapes = regexp.MustCompile(`\\.`)

// parseJSON is for the escapes that JSON has and the library lacks. It reads the text with all of them blanked out, and then gives each string its value.
func (d *Document) parseJSON() error {
	var document yaml.Node
	blanked := escapes.ReplaceAllString(d.text, "__")
	if err := yaml.Unmarshal([]byte(blanked), &document); err != nil {
		return err
	}
	d.root = document.Content[0]
	for nodes := []*yaml.Node{d.root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if node := nodes[0]; node.Style == yaml.DoubleQuotedStyle {
			if err := json.Unmarshal([]byte(d.text[d.start(node):d.end(node)]), &node.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Document) parse() error {
	d.root, d.lines = nil, lineStarts(d.text)
	decoder := yaml.NewDecoder(strings.NewReader(d.text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && json.Valid([]byte(d.text)):
			return d.parseJSON()
		case err != nil:
			return err
		case d.root != nil:
			return errors.New("it has several values")
		}
		d.root = document.Content[0]
	}
}

func (d *Document) String() string { return d.mark + d.text }

// Value returns what the document says, as package manifest reads it.
func (d *Document) Value() (any, error) {
	if d.root == nil {
		return nil, nil //nolint:nilnil // an empty document is null
	}
	return manifest.ValueOf(d.root)
}

// LineOf returns the line, counted from 1, of a path of keys and indexes, or of as much of it as there is.
func (d *Document) LineOf(path []any) int {
	found, _ := d.walk(path)
	return cmp.Or(found.key, found.node).Line
}

// slot is a value and where it stands. The root has no parent, and an item no key.
type slot struct {
	node, key, parent *yaml.Node
	// index is the place of its entry in parent.
	index int
}

func resolved(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func slotsOf(collection *yaml.Node) []slot {
	var slots []slot
	for i := 0; i < len(collection.Content); i++ {
		s := slot{parent: collection, index: len(slots)}
		if collection.Kind == yaml.MappingNode {
			s.key = collection.Content[i]
			i++
		}
		s.node = collection.Content[i]
		slots = append(slots, s)
	}
	return slots
}

// childOf follows aliases and merges to where a value is written.
func childOf(node *yaml.Node, step any) (slot, bool) {
	slots := slotsOf(resolved(node))
	if index, isIndex := step.(int); isIndex && index < len(slots) && slots[index].key == nil {
		return slots[index], true
	}
	var merged []*yaml.Node
	for _, s := range slices.Backward(slots) {
		switch {
		case s.key == nil:
		case s.key.Tag == "!!merge" && resolved(s.node).Kind == yaml.SequenceNode:
			merged = append(merged, resolved(s.node).Content...)
		case s.key.Tag == "!!merge":
			merged = append(merged, s.node)
		case resolved(s.key).Value == step:
			return s, true
		}
	}
	for _, source := range merged {
		if s, found := childOf(source, step); found {
			return s, true
		}
	}
	return slot{}, false
}

// walk goes as far along a path as it can, and returns the steps that are left.
func (d *Document) walk(path []any) (slot, []any) {
	at := slot{node: d.root}
	for i, step := range path {
		next, found := childOf(at.node, step)
		if !found {
			return at, path[i:]
		}
		at = next
	}
	return at, nil
}

// errUnsafe is for an edit whose result is not what was meant.
var errUnsafe = errors.New("its text cannot be edited in place; a value with an anchor may have to go, or to move below its alias")

// commit makes the pending changes that do not touch each other. The rest are left for the caller to find again.
func (d *Document) commit() error {
	slices.SortStableFunc(d.pending, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var text strings.Builder
	done := -1
	for _, s := range d.pending {
		if s.start > done {
			text.WriteString(d.text[max(done, 0):s.start])
			text.WriteString(s.with)
			done = s.end
		}
	}
	if d.pending = nil; done < 0 {
		return nil
	}
	if d.text = text.String() + d.text[done:]; d.parse() != nil || d.root == nil {
		return errUnsafe
	}
	return nil
}

func (d *Document) put(start, end int, with string) {
	d.pending = append(d.pending, splice{start, max(start, end), with})
}
