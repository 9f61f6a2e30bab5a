package manifest

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	yaml "go.yaml.in/yaml/v2"
)

// foldAfter is the column past which the library breaks a sentence.
const foldAfter = 80

// emitter is a fast path for the library's encoder, which keeps every event of a document in
// memory: a large CRD takes it tens of megabytes. It writes indentation, words and literal
// blocks itself, and has the library write each entry of any other form. The bytes are the same.
type emitter struct {
	out []byte
	// lineStart is where the current line starts in out.
	lineStart int
	// short holds the library's spelling of values that cannot take a second line.
	short map[any][]byte
	err   error
}

// errOpenEnded is for a text that ends in a blank line or an unusual line break. How it is written depends on what follows it.
var errOpenEnded = errors.New("a text ends in a blank line")

// emit writes a value of which isPlain is true.
func emit(value any) ([]byte, error) {
	if fields, _ := value.(map[string]any); len(fields) > 0 {
		e := emitter{short: map[any][]byte{}}
		if e.mapping(fields, 0); e.err == nil {
			return append(e.out, '\n'), nil
		}
	}
	return yaml.Marshal(sorted(value))
}

func (e *emitter) write(text string) { e.out = append(e.out, text...) }

func (e *emitter) newLine(indent int) {
	// append would grow a large document by only a quarter, and so copy it many times.
	if cap(e.out)-len(e.out) < 4*foldAfter {
		e.out = slices.Grow(e.out, len(e.out))
	}
	e.write("\n")
	e.lineStart = len(e.out)
	e.write(strings.Repeat(" ", indent))
}

// mapping starts at a column of the current line, as sequence does.
func (e *emitter) mapping(fields map[string]any, column int) {
	keys := slices.AppendSeq(make([]string, 0, len(fields)), maps.Keys(fields))
	slices.Sort(keys)
	for i, key := range keys {
		if i > 0 {
			e.newLine(column)
		}
		start := len(e.out)
		e.write(key)
		e.write(":")
		if len(key) > foldAfter || !IsWord(key) || !isASCII(key) || !e.value(fields[key], column) {
			e.out = e.out[:start]
			e.delegate(map[string]any{key: fields[key]}, column/2, column)
		}
	}
}

func (e *emitter) value(value any, column int) bool {
	if fields, _ := value.(map[string]any); len(fields) > 0 {
		e.newLine(column + 2)
		e.mapping(fields, column+2)
		return true
	}
	if items, _ := value.([]any); len(items) > 0 {
		e.newLine(column)
		e.sequence(items, column)
		return true
	}
	e.write(" ")
	return e.scalar(value, column+2)
}

func (e *emitter) sequence(items []any, column int) {
	for i, item := range items {
		if i > 0 {
			e.newLine(column)
		}
		start := len(e.out)
		e.write("- ")
		if fields, _ := item.(map[string]any); len(fields) > 0 {
			e.mapping(fields, column+2)
		} else if !e.scalar(item, column+2) {
			e.out = e.out[:start]
			e.delegate([]any{item}, column/2+1, column)
		}
	}
}

// scalar is false, and writes nothing, for a form that it does not know. Further lines get indent.
func (e *emitter) scalar(value any, indent int) bool {
	switch value := value.(type) {
	case int64:
		e.out = strconv.AppendInt(e.out, value, 10)
	case string:
		switch {
		case isLiteral(value):
			e.literal(value, indent)
		case IsWord(value) && isASCII(value):
			e.words(value, indent)
		case isASCII(value) && !strings.Contains(value, " "):
			e.writeShort(value)
		default:
			return false
		}
	case map[string]any:
		e.write("{}")
	case []any:
		if len(value) > 0 {
			return false
		}
		e.write("[]")
	default:
		e.writeShort(value)
	}
	return true
}

func (e *emitter) writeShort(value any) {
	if e.short[value] == nil {
		text, err := yaml.Marshal(value)
		e.short[value], e.err = bytes.TrimSuffix(text, []byte("\n")), errors.Join(e.err, err)
	}
	e.out = append(e.out, e.short[value]...)
}

// words breaks the line at a single space, once it is too long.
func (e *emitter) words(text string, indent int) {
	for i := range len(text) {
		if text[i] == ' ' && len(e.out)-e.lineStart > foldAfter && text[i-1] != ' ' && text[i+1] != ' ' {
			e.newLine(indent)
		} else {
			e.out = append(e.out, text[i])
		}
	}
}

func (e *emitter) literal(text string, indent int) {
	text, endsInBreak := strings.CutSuffix(text, "\n")
	if e.write("|"); !endsInBreak {
		e.write("-")
	}
	for line := range strings.SplitSeq(text, "\n") {
		if line == "" {
			e.newLine(0)
			continue
		}
		e.newLine(indent)
		e.write(line)
	}
}

// delegate has the library write one entry or item. Mappings around it bring it to its column, where its lines break.
func (e *emitter) delegate(value any, wrappers, column int) {
	value = sorted(value)
	for range wrappers {
		value = yaml.MapSlice{{Key: "a", Value: value}}
	}
	text, err := yaml.Marshal(value)
	if err == nil && (bytes.Contains(text, []byte("|+\n")) || bytes.Contains(text, []byte("2+\n")) || !bytes.HasSuffix(text, []byte("\n"))) {
		err = errOpenEnded
	}
	if err != nil {
		e.err = err
		return
	}
	text = bytes.SplitN(text, []byte("\n"), wrappers+1)[wrappers]
	e.out = append(e.out, bytes.TrimSuffix(text[column:], []byte("\n"))...)
}

// isLiteral reports whether a text has several lines, and none that a | block would have to mark.
func isLiteral(text string) bool {
	if !strings.Contains(text, "\n") || text[0] == ' ' || text[0] == '\n' || strings.HasSuffix(text, "\n\n") {
		return false
	}
	for line := range strings.SplitSeq(text, "\n") {
		if strings.HasSuffix(line, " ") {
			return false
		}
		if !isASCII(line) && (!IsOrdinary(line) || strings.ContainsFunc(line, func(c rune) bool { return c == '\t' || c > '\uffff' })) {
			return false
		}
	}
	return true
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}
