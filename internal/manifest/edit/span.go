package edit

import (
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The library says only where a node starts. This file finds the rest of its place in the text.

const lineBreaks = "\r\n"

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isBlockScalar(node *yaml.Node) bool { return node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

func isBlockCollection(node *yaml.Node) bool { return len(node.Content) > 0 && !isFlow(node) }

func isEmpty(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Value == "" && node.Style&^yaml.TaggedStyle == 0
}

// start is where a node begins, with its anchor and its tag.
func (d *Document) start(node *yaml.Node) int {
	at := d.lines[min(node.Line, len(d.lines))-1]
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[at:])
		at += size
	}
	return at
}

// content is where a node begins, after its anchor and its tag.
func (d *Document) content(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode && isBlockCollection(node) {
		return d.start(node.Content[0])
	}
	at := d.start(node)
	for (node.Anchor != "" || node.Style&yaml.TaggedStyle != 0) && at < len(d.text) && (d.text[at] == '&' || d.text[at] == '!') {
		if at = d.until(at, " \t,]}"+lineBreaks); !isEmpty(node) {
			at = d.skip(at, "")
		}
	}
	return at
}

// until returns the next offset of one of some characters, or the end of the text.
func (d *Document) until(at int, characters string) int {
	if i := strings.IndexAny(d.text[at:], characters); i >= 0 {
		return at + i
	}
	return len(d.text)
}

// skip passes over white space, comments and some more characters.
func (d *Document) skip(at int, more string) int {
	for at < len(d.text) {
		switch c := d.text[at]; {
		case c == '#':
			at = d.lineEnd(at)
		case isSpace(c) || strings.IndexByte(more, c) >= 0:
			at++
		default:
			return at
		}
	}
	return at
}

func (d *Document) lineStart(at int) int { return strings.LastIndexAny(d.text[:at], lineBreaks) + 1 }

// lineEnd is the offset of the line's break.
func (d *Document) lineEnd(at int) int { return d.until(at, lineBreaks) }

// breakBefore is the offset of the line break that comes before a line's start.
func (d *Document) breakBefore(lineStart int) int {
	return len(strings.TrimSuffix(strings.TrimSuffix(d.text[:lineStart], "\n"), "\r"))
}

func (d *Document) column(at int) int { return at - d.lineStart(at) }

// beginsLine reports whether only indentation comes before an offset on its line.
func (d *Document) beginsLine(at int) bool {
	return strings.TrimLeft(d.text[d.lineStart(at):at], " \t") == ""
}

// end is the offset after a node's last character.
func (d *Document) end(node *yaml.Node) int {
	at := d.content(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return at + len("*"+node.Value)
	case isFlow(node) && len(node.Content) == 0:
		return d.skip(at+1, "") + 1
	case isFlow(node) && strings.IndexByte("[{", d.text[at]) >= 0:
		return d.skip(d.end(node.Content[len(node.Content)-1]), ",:") + 1
	case len(node.Content) > 0:
		return d.end(node.Content[len(node.Content)-1])
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return d.closingQuote(at) + 1
	case isBlockScalar(node):
		at = d.lineEnd(at)
	}
	// With no quotes, only white space differs between a value and its text.
	for word := range strings.FieldsSeq(node.Value) {
		if i := strings.Index(d.text[at:], word); i >= 0 {
			at += i + len(word)
		}
	}
	if isBlockScalar(node) {
		return d.lineEnd(at)
	}
	return at
}

func (d *Document) closingQuote(open int) int {
	quote := d.text[open]
	for at := open + 1; at < len(d.text); at++ {
		switch c := d.text[at]; {
		case c == '\\' && quote == '"', c == '\'' && quote == '\'' && strings.HasPrefix(d.text[at:], "''"):
			at++
		case c == quote:
			return at
		}
	}
	return len(d.text) - 1
}

// entryStart is where a slot's key, dash or item begins.
func (d *Document) entryStart(s slot) int {
	switch {
	case s.key != nil:
		return d.start(s.key)
	case isFlow(s.parent):
		return d.start(s.node)
	case s.index == 0:
		return d.content(s.parent)
	}
	return d.skip(d.end(s.parent.Content[s.index-1]), "")
}

// afterIndicator is the offset after the colon or the dash of a slot in a block collection.
func (d *Document) afterIndicator(s slot) int {
	if s.key == nil {
		return d.entryStart(s) + 1
	}
	return min(d.skip(d.end(s.key), "")+1, len(d.text))
}

// after returns the line end at which a new entry can follow one of a block collection.
func (d *Document) after(s slot) int {
	at := d.lineEnd(d.end(s.node))
	if leaf := lastLeaf(s.node); isBlockScalar(leaf) && strings.HasSuffix(leaf.Value, "\n\n") {
		// It keeps its blank lines.
		return d.skipBlankLines(at)
	}
	return at
}

func lastLeaf(node *yaml.Node) *yaml.Node {
	for len(node.Content) > 0 {
		node = node.Content[len(node.Content)-1]
	}
	return node
}

// skipBlankLines returns the end of the last of the blank lines that follow a line end.
func (d *Document) skipBlankLines(lineEnd int) int {
	next := len(d.text) - len(strings.TrimLeft(d.text[lineEnd:], " \t"+lineBreaks))
	return max(lineEnd, d.breakBefore(d.lineStart(next)))
}
