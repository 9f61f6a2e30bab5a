package manifest

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// IsUTF16 reports whether a file starts with a byte-order mark of UTF-16.
func IsUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// toUTF8 decodes text as its byte-order mark says, and drops the mark. Text
// without one passes unchanged, so that invalid UTF-8 is reported and not replaced.
func toUTF8() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Text returns a file as UTF-8 with LF line ends and no byte-order mark.
func Text(file string, data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(toUTF8(), data)
	if err != nil {
		return nil, &Error{File: file, Cause: "is not valid UTF-16", Fix: "Save it as UTF-8."}
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	// Files joined by cat bring their marks along.
	if joint := []byte("\n" + byteOrderMark); bytes.Contains(data, joint) {
		data = bytes.ReplaceAll(data, joint, []byte("\n"))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		cause := "contains a zero byte, so it is binary, UTF-32, or UTF-16 without a byte-order mark"
		return nil, &Error{File: file, Line: firstLine(data, containing("\x00")), Cause: cause, Fix: "Save the file as UTF-8."}
	}
	if !utf8.Valid(data) {
		line := firstLine(data, func(line []byte) bool { return !utf8.Valid(line) })
		return nil, &Error{File: file, Line: line, Cause: "is not UTF-8 text", Fix: "Save the file as UTF-8."}
	}
	return data, nil
}

// firstLine returns the number of the first line that matches, or 0.
func firstLine(text []byte, matches func(line []byte) bool) int {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; matches(line) {
			return number
		}
	}
	return 0
}

// section is the text of one YAML document, or of a run of JSON values.
type section struct {
	text []byte
	// line is the number, in the file, of the first line of text.
	line int
}

// startsDocument reports whether text begins with the marker "---".
func startsDocument(text []byte) bool {
	rest, ok := bytes.CutPrefix(text, []byte("---"))
	return ok && (len(rest) == 0 || isSpace(rest[0]))
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// splitDocuments cuts before each marker. YAML allows none inside a value.
func splitDocuments(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		start, line := 0, 1
		for at := 0; ; {
			next := bytes.Index(text[at:], []byte("\n---"))
			if next < 0 {
				yield(section{text[start:], line})
				return
			}
			if at += next + 1; !startsDocument(text[at:]) {
				continue
			}
			if !yield(section{text[start:at], line}) {
				return
			}
			start, line = at, line+countLines(text[start:at])
		}
	}
}

// content returns the section from its first value on, past the marker,
// directives, comments and blank lines.
func (s section) content() section {
	rest := s.text
	if startsDocument(rest) {
		rest = rest[len("---"):]
	}
	for {
		rest = bytes.TrimLeft(rest, " \t\n")
		if len(rest) == 0 || rest[0] != '#' && !bytes.HasPrefix(rest, []byte("%YAML")) {
			return section{rest, s.line + countLines(s.text[:len(s.text)-len(rest)])}
		}
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
}
