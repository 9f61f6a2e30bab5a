package edit

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parking is the key under which a value waits while it moves into or out of its own place.
const parking = "davit-moving"

// Move takes a value's text from one path to another, with its comments. It is a hint ahead of Set, which
// sees to the values, so it does nothing where the text cannot go as it is.
func (d *Document) Move(from, to []any) error {
	_, isKey := from[len(from)-1].(string)
	_, toKey := to[len(to)-1].(string)
	parked := func(path []any) []any { return append(slices.Clip(path[:len(path)-1]), parking) }
	switch {
	case !isKey || slices.Equal(from, to):
		return nil
	case !toKey:
		// The key goes to the list, and Set then puts the value in it.
		return d.moveToList(from, to)
	case len(to) > len(from) && slices.Equal(to[:len(from)], from):
		return d.moveVia(from, parked(from), to)
	case len(from) > len(to) && slices.Equal(from[:len(to)], to):
		return d.moveVia(from, parked(to), to)
	}
	return d.move(from, to)
}

func (d *Document) moveToList(from, to []any) error {
	if err := d.commit(); err != nil {
		return err
	}
	if _, missing := d.walk(to[:len(to)-1]); len(missing) == 0 || len(to) == 1 {
		return nil
	}
	return d.Move(from, to[:len(to)-1])
}

func (d *Document) moveVia(from, via, to []any) error {
	if err := d.move(from, via); err != nil {
		return err
	}
	return d.move(via, to)
}

func (d *Document) move(from, to []any) error {
	renames := slices.Equal(from[:len(from)-1], to[:len(to)-1])
	source, missing := d.walk(from)
	// Renames wait for each other, so that a long list is parsed once, unless one may depend on another.
	if !renames || len(missing) > 0 || d.isPending(source.parent) {
		if err := d.commit(); err != nil {
			return err
		}
		if source, missing = d.walk(from); len(missing) > 0 {
			return nil
		}
	}
	if taken, missing := d.walk(to); len(missing) == 0 {
		// A rule has dropped what was there.
		d.remove(taken)
		if err := d.commit(); err != nil {
			return err
		}
		return d.move(from, to)
	}
	if renames {
		d.put(d.content(source.key), d.end(source.key), d.like(source.key, to[len(to)-1]))
		return nil
	}
	return d.carry(from, to)
}

func (d *Document) isPending(node *yaml.Node) bool {
	start, end := d.start(node), d.end(node)
	return slices.ContainsFunc(d.pending, func(s splice) bool { return s.start >= start && s.start <= end })
}

// carry copies an entry into another mapping, and then removes it.
func (d *Document) carry(from, to []any) error {
	source, _ := d.walk(from)
	target, missing := d.walk(to)
	mapping, value := resolved(target.node), d.text[d.start(source.node):d.end(source.node)]
	fitsFlow := !isBlockCollection(source.node) && !isBlockScalar(source.node) && (isFlow(source.parent) || source.node.Style != 0 || !strings.ContainsAny(value, ",[]{}?"+lineBreaks))
	if mapping.Kind != yaml.MappingNode || isFlow(mapping) && !fitsFlow || slices.ContainsFunc(missing, isIndex) {
		return nil
	}
	// It stays beside the entry that it was in.
	index := len(mapping.Content) / 2
	if beside, _ := d.walk(from[:min(len(to)-len(missing)+1, len(from))]); beside.parent == mapping {
		// Those that have left it before come first.
		for index = beside.index + 1; 2*index < len(mapping.Content) && slices.Contains(d.carried, any(mapping.Content[2*index].Value)); {
			index++
		}
	}
	d.carried = append(d.carried, missing[0])
	d.insert(mapping, index, func(place int) string {
		if !isFlow(mapping) {
			return d.nested(source, missing, place)
		}
		for _, key := range slices.Backward(missing) {
			value = "{" + d.inline(key, 0) + ": " + value + "}"
		}
		return value[1 : len(value)-1]
	})
	if err := d.commit(); err != nil {
		return err
	}
	source, _ = d.walk(from)
	if start := d.headComment(source); !isFlow(mapping) && start < d.entryStart(source) {
		d.put(start, d.entryStart(source), "")
		if err := d.commit(); err != nil {
			return err
		}
		source, _ = d.walk(from)
	}
	d.remove(source)
	return d.commit()
}

func isIndex(step any) bool {
	_, is := step.(int)
	return is
}

// headComment returns where the comment lines begin that stand just above an entry and in its column, or else where the entry does.
func (d *Document) headComment(s slot) int {
	start := d.entryStart(s)
	for column := d.column(start); !isFlow(s.parent) && d.beginsLine(start) && d.lineStart(start) > 0; {
		above := d.lineStart(d.breakBefore(d.lineStart(start)))
		if !strings.HasPrefix(d.text[above:], strings.Repeat(" ", column)+"#") {
			break
		}
		start = above + column
	}
	return start
}

// nested returns an entry's text under some keys, of which the first is at a column.
func (d *Document) nested(source slot, keys []any, column int) string {
	var text strings.Builder
	for _, key := range keys[:len(keys)-1] {
		column += d.step()
		text.WriteString(d.inline(key, 0) + ":" + d.indented(column))
	}
	key := d.inline(keys[len(keys)-1], 0)
	if isFlow(source.parent) {
		value := d.text[d.start(source.node):d.end(source.node)]
		return text.String() + key + ": " + shifted(value, 0, column+1)
	}
	start := d.entryStart(source)
	entry := d.text[d.headComment(source):start] + key + d.text[d.end(source.key):d.after(source)]
	return text.String() + shifted(entry, d.column(start), column)
}

// shifted moves all lines but the first from one column to another.
func shifted(text string, from, to int) string {
	lines := Lines(text)
	for i, line := range lines[1:] {
		if rest, indented := strings.CutPrefix(line, strings.Repeat(" ", from)); indented && strings.TrimRight(line, lineBreaks) != "" {
			lines[i+1] = strings.Repeat(" ", to) + rest
		}
	}
	return strings.Join(lines, "")
}
