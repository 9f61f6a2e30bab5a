package chart

import (
	"maps"
	"strconv"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
)

// blockReader is a fast path for the YAML that generators write, of which a chart's CRDs hold megabytes.
// It reads indentation, words and literal blocks itself, and hands each entry of any other form to
// Helm's parser. Whenever it is in doubt it gives up, and that parser reads the whole document.
type blockReader struct {
	// rest starts at the current line.
	rest string
	// indent and content are of the current line, which is never blank or a comment. At the end, indent is -1.
	indent  int
	content string
	failed  bool
}

// maxBlockDepth leaves deeper documents to the parser, which has limits of its own.
const maxBlockDepth = 200

// readBlocks returns what decodeAny would, or false.
func readBlocks(text string) (map[string]any, bool) {
	if !manifest.IsOrdinary(text) {
		return nil, false
	}
	r := &blockReader{}
	if r.seek(text); r.indent != 0 {
		return nil, false
	}
	fields := r.mapping(0)
	return fields, !r.failed && r.indent < 0
}

// seek makes the first line of text that has content the current one.
func (r *blockReader) seek(text string) {
	for text != "" {
		line, after, _ := strings.Cut(text, "\n")
		if indent := indentOf(line); indent < len(line) && line[indent] != '#' {
			r.rest, r.indent, r.content = text, indent, strings.TrimRight(line[indent:], " ")
			return
		}
		text = after
	}
	r.rest, r.indent, r.content = "", -1, ""
}

func (r *blockReader) afterLine() string {
	_, after, _ := strings.Cut(r.rest, "\n")
	return after
}

func (r *blockReader) atItem() bool { return r.content == "-" || strings.HasPrefix(r.content, "- ") }

func indentOf(line string) int {
	indent := 0
	for indent < len(line) && line[indent] == ' ' {
		indent++
	}
	return indent
}

func (r *blockReader) mapping(depth int) map[string]any {
	fields, column := map[string]any{}, r.indent
	for r.failed = r.failed || depth > maxBlockDepth; !r.failed && r.indent == column; {
		start := *r
		if key, text, isEntry := cutKey(r.content); isEntry {
			if value, read := r.value(text, depth); read {
				fields[key] = value
				continue
			}
		}
		*r = start
		entry, isMap := r.delegate(depth).(map[string]any)
		maps.Copy(fields, entry)
		// A line such as {a: b} is a mapping by itself, and yet no entry of one.
		first := start.content[0]
		r.failed = r.failed || !isMap || !isLetter(first) && !strings.ContainsRune(`"'$0123456789`, rune(first))
	}
	r.failed = r.failed || r.indent > column
	return fields
}

// value reads what follows the current line's key. It is false for a form that it does not know.
func (r *blockReader) value(text string, depth int) (any, bool) {
	column := r.indent
	if text == "|" || text == "|-" {
		return r.literal(text == "|")
	}
	if text != "" {
		return r.scalar(text)
	}
	switch r.seek(r.afterLine()); {
	case r.indent >= column && r.atItem():
		return r.sequence(depth + 1), true
	case r.indent <= column:
		return nil, true
	}
	if _, _, isEntry := cutKey(r.content); isEntry {
		return r.mapping(depth + 1), true
	}
	return nil, false
}

func (r *blockReader) sequence(depth int) []any {
	var items []any
	for column := r.indent; !r.failed && r.indent == column && r.atItem(); {
		start, text := *r, strings.TrimLeft(r.content[1:], " ")
		if _, _, isEntry := cutKey(text); isEntry {
			r.indent, r.content = column+len(r.content)-len(text), text
			items = append(items, r.mapping(depth+1))
			r.failed = r.failed || r.indent > column
			continue
		}
		if value, read := r.scalar(text); read {
			items = append(items, value)
			continue
		}
		*r = start
		item, _ := r.delegate(depth).([]any)
		items, r.failed = append(items, item...), r.failed || len(item) != 1
	}
	return items
}

// literal reads the block that a | on the current line opens.
func (r *blockReader) literal(endsInBreak bool) (string, bool) {
	rest := r.afterLine()
	indent := indentOf(rest)
	if indent <= r.indent || indent == len(rest) || rest[indent] == '\n' || rest[indent] == '\t' {
		return "", false
	}
	size, end := 0, rest
	for end != "" {
		line, after, ended := strings.Cut(end, "\n")
		if own := indentOf(line); own < indent && own < len(line) {
			break
		}
		if !ended {
			return "", false
		}
		size, end = size+max(0, len(line)-indent)+1, after
	}
	var text strings.Builder
	text.Grow(size)
	for line := range strings.Lines(rest[:len(rest)-len(end)]) {
		text.WriteString(line[min(indent, len(line)-1):])
	}
	r.seek(end)
	length := len(strings.TrimRight(text.String(), "\n"))
	if endsInBreak {
		length++
	}
	return text.String()[:length], true
}

// delegate has the parser read the current entry or item, with all that is indented below it.
func (r *blockReader) delegate(depth int) any {
	from, column, isItem := r.rest, r.indent, r.atItem()
	for r.seek(r.afterLine()); r.indent > column || r.indent == column && !isItem && r.atItem(); {
		r.seek(r.afterLine())
	}
	// Spaces take the place of the dash before an item's first key.
	value, err := decodeAny(strings.Repeat(" ", column)+from[column:len(from)-len(r.rest)], depth)
	r.failed = r.failed || err != nil
	return value
}

// cutKey splits an entry whose key is a simple word.
func cutKey(content string) (key, text string, ok bool) {
	const maxKey = 256
	key, text, ok = strings.Cut(content, ":")
	if !ok || len(key) > maxKey || text != "" && text[0] != ' ' || !manifest.IsWord(key) {
		return "", "", false
	}
	for _, c := range []byte(key) {
		if !isLetter(c) && (c < '-' || c > '9') && c != '_' {
			return "", "", false
		}
	}
	return key, strings.TrimLeft(text, " "), true
}

// scalar reads the value that ends the current line, with the lines that continue it. It is false for a form that it does not know.
func (r *blockReader) scalar(text string) (any, bool) {
	column := r.indent
	for {
		next := r.afterLine()
		if r.seek(next); r.indent <= column {
			return simpleScalar(text)
		}
		// The bound keeps the joining cheap.
		if len(r.rest) != len(next) || len(text) > 4096 || !manifest.IsWord(text) {
			return nil, false
		}
		text += " " + r.content
	}
}

func simpleScalar(text string) (any, bool) {
	switch {
	case manifest.IsWord(text):
		return text, true
	case text == "true" || text == "false":
		return text == "true", true
	case text == `""`:
		return "", true
	case text == "{}":
		return map[string]any{}, true
	case strings.HasPrefix(text, "^"):
		return text, manifest.IsWord("a" + text)
	}
	number, err := strconv.ParseInt(text, 10, 64)
	return number, err == nil && strconv.FormatInt(number, 10) == text
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }
