package edit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// remove takes an entry out of its collection, with its lines.
func (d *Document) remove(s slot) {
	siblings, start, end := slotsOf(s.parent), d.entryStart(s), d.end(s.node)
	last := s.index == len(siblings)-1
	switch {
	case isFlow(s.parent) && len(siblings) == 1:
		d.put(d.content(s.parent)+1, d.end(s.parent)-1, "")
	case isFlow(s.parent) && last:
		d.put(d.end(siblings[s.index-1].node), end, "")
	case isFlow(s.parent):
		comma := d.skip(end, "") + 1
		d.put(start, len(d.text)-len(strings.TrimLeft(d.text[comma:], " \t"+lineBreaks)), "")
	case len(siblings) == 1:
		d.empty(s)
	case d.beginsLine(start) && d.lineStart(start) > 0:
		d.put(d.breakBefore(d.lineStart(start)), d.after(s), "")
	default:
		// It is the first line, or shares its line with a dash, so what follows moves up.
		d.put(start, len(d.text)-len(strings.TrimLeft(d.text[d.after(s):], " \t"+lineBreaks)), "")
	}
}

// empty takes the only entry out of a block collection, which then needs brackets.
func (d *Document) empty(s slot) {
	start, brackets := d.entryStart(s), "{}"
	if s.key == nil {
		brackets = "[]"
	}
	before := len(strings.TrimRight(d.text[:start], " \t"+lineBreaks))
	switch {
	case s.parent == d.root:
		d.put(start, d.after(s), brackets)
	case strings.Contains(d.text[d.lineStart(before):before], "#"):
		d.put(start, d.after(s), " "+brackets)
	default:
		d.put(before, d.after(s), " "+brackets)
	}
}

// insert puts a new entry at an index of a collection. text gives it for the column, or in a flow collection the offset, of its siblings.
func (d *Document) insert(collection *yaml.Node, index int, text func(place int) string) {
	siblings := slotsOf(collection)
	if len(siblings) == 0 {
		at := d.content(collection) + 1
		d.put(at, at, text(0))
		return
	}
	first := d.entryStart(siblings[0])
	separator, place := d.indented(d.column(first)), d.column(first)
	if isFlow(collection) {
		if separator, place = ", ", first; d.beginsLine(first) {
			separator = "," + d.newline() + d.text[d.lineStart(first):first]
		}
	} else if previous := siblings[max(index-1, 0)]; index > 0 && isBlockScalar(lastLeaf(previous.node)) && d.after(previous) == len(d.text) && previous.key != nil {
		// A line end after the file's last line would join that value.
		index--
	}
	switch {
	case index == 0:
		d.put(first, first, text(place)+separator)
	case isFlow(collection):
		at := d.end(siblings[index-1].node)
		d.put(at, at, separator+text(place))
	default:
		at := d.after(siblings[index-1])
		d.put(at, at, separator+text(place))
	}
}

// add gives a mapping one more key.
func (d *Document) add(mapping *yaml.Node, key string, value any) {
	d.insert(mapping, len(mapping.Content)/2, func(place int) string {
		if isFlow(mapping) {
			return d.inline(key, place) + ": " + d.inline(value, place)
		}
		return d.block(map[string]any{key: value}, place)
	})
}

// addItems gives a list more items at an index.
func (d *Document) addItems(list *yaml.Node, index int, items []any) {
	d.insert(list, index, func(place int) string {
		if !isFlow(list) {
			return d.block(items, place)
		}
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i] = d.inline(item, place)
		}
		return strings.Join(texts, ", ")
	})
}

// replace puts another value in a slot. It keeps an anchor, and the comment on the line.
func (d *Document) replace(s slot, value any) {
	start, end := d.content(s.node), d.end(s.node)
	if s.node.Style&yaml.TaggedStyle != 0 && s.node.Anchor == "" {
		// The tag was the old value's.
		start = d.start(s.node)
	}
	text, isText := value.(string)
	switch {
	case isText && s.node.Style&yaml.LiteralStyle != 0 && fitsLiteral(s.node.Value, text):
		d.replaceLiteral(s.node, text)
	case s.key != nil && !isText && !isFlow(s.parent) && isBlockCollection(d.nodeOf(value, false)) && s.node.Anchor == "":
		colon, comment := d.afterIndicator(s), d.text[end:d.lineEnd(end)]
		lines := d.block(map[string]any{"k": value}, d.column(d.start(s.key)))
		d.put(colon, d.after(s), comment+strings.TrimPrefix(lines, "k:"))
	case isBlockCollection(s.node) && s.parent != nil:
		d.put(d.afterIndicator(s), d.after(s), " "+d.inline(value, start))
	case isBlockScalar(s.node):
		header := d.text[d.until(start, " \t"+lineBreaks):d.lineEnd(start)]
		d.put(start, end, d.inline(value, start)+header)
	case isEmpty(s.node):
		d.put(start, end, " "+d.inline(value, start))
	default:
		d.put(start, end, d.like(s.node, value))
	}
}

// replaceLiteral keeps the header and the indentation of a literal scalar.
func (d *Document) replaceLiteral(old *yaml.Node, text string) {
	header := d.lineEnd(d.content(old))
	first := len(d.text) - len(strings.TrimLeft(d.text[header:], " "+lineBreaks))
	leading := strings.TrimLeft(old.Value, "\n")
	column := d.column(first) - (len(leading) - len(strings.TrimLeft(leading, " ")))
	var body strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if line == "" {
			body.WriteString(d.newline())
		} else {
			body.WriteString(d.indented(column) + line)
		}
	}
	d.put(header, d.end(old), body.String())
}

// fitsLiteral reports whether a literal's header is right for another text.
func fitsLiteral(old, text string) bool {
	ending := func(text string) string { return text[len(strings.TrimRight(text, "\n")):] }
	return strings.TrimSpace(old) != "" && strings.TrimSpace(text) != "" && ending(old) == ending(text)
}
