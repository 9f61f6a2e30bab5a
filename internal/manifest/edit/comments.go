package edit

import (
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"go.yaml.in/yaml/v3"

	"github.com/davit-k8s/davit/internal/manifest"
)

// comment is a comment's text, the index of its line, and that line's indentation.
type comment struct {
	text         string
	line, column int
}

// comments finds them between the scalars, since the library does not say where they are.
func (d *Document) comments() []comment {
	var found []comment
	scan := func(from, to int) {
		for at := d.until(from, "#"); at < to; at = d.until(d.lineEnd(at), "#") {
			start := d.lineStart(at)
			line, _ := slices.BinarySearch(d.lines, start)
			found = append(found, comment{d.text[at:d.lineEnd(at)], line, len(d.text[start:at]) - len(strings.TrimLeft(d.text[start:at], " "))})
		}
	}
	done := 0
	var visit func(node *yaml.Node)
	visit = func(node *yaml.Node) {
		if node.Kind == yaml.ScalarNode {
			start := d.content(node)
			if isBlockScalar(node) {
				start = d.lineEnd(start)
			}
			scan(done, start)
			done = max(done, d.end(node))
		}
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(d.root)
	scan(done, len(d.text))
	return found
}

// keepComments puts back, each on a line of its own, the comments that went with a value or a key. They are people's words, and no rule names them.
func (d *Document) keepComments(value any) error {
	if !strings.Contains(d.original, "#") || d.original == d.text {
		return nil
	}
	was := &Document{text: d.original, root: d.originalRoot, lines: lineStarts(d.original)}
	lost, left := was.comments(), d.comments()
	var edits []difflib.OpCode
	if len(lost) > len(left) {
		edits = difflib.NewMatcher(Lines(was.text), Lines(d.text)).GetOpCodes()
	}
	// Of several that read the same, those on lines that stayed are not the ones to have gone.
	for _, onLinesThatStayed := range []bool{true, false} {
		lost = slices.DeleteFunc(lost, func(c comment) bool {
			at := slices.IndexFunc(left, func(kept comment) bool { return kept.text == c.text })
			if at < 0 || onLinesThatStayed && editOf(edits, c.line).Tag != 'e' {
				return false
			}
			left = slices.Delete(left, at, at+1)
			return true
		})
	}
	if len(lost) == 0 {
		return nil
	}
	// Its place may now be within a literal, or its indentation make it part of one.
	text := d.text
	for up := range len(d.lines) {
		for _, indented := range []bool{true, false} {
			if d.text = d.withComments(text, lost, edits, up, indented); d.parse() == nil {
				if have, _ := d.Value(); manifest.Equal(have, value) {
					return nil
				}
			}
		}
	}
	return errUnsafe
}

func editOf(edits []difflib.OpCode, line int) difflib.OpCode {
	for _, edit := range edits {
		if line >= edit.I1 && line < edit.I2 {
			return edit
		}
	}
	return difflib.OpCode{}
}

// withComments puts each comment some lines up from where it was.
func (d *Document) withComments(text string, lost []comment, edits []difflib.OpCode, up int, indented bool) string {
	lines := Lines(text)
	for _, c := range slices.Backward(lost) {
		at, line := max(editOf(edits, c.line).J1-up, 0), c.text+d.newline()
		if indented {
			line = strings.Repeat(" ", c.column) + line
		}
		if at == len(lines) && lines[at-1] != "" {
			lines[at-1] += d.newline()
		}
		lines = slices.Insert(lines, at, line)
	}
	return strings.Join(lines, "")
}
