package generated

import (
	"encoding/base64"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These stand around a part of a text that Decode has decoded. No text has them by chance.
const (
	decodedStart = "\x02\x01\x02\x01\x02\x01"
	decodedEnd   = "\x03\x01\x03\x01\x03\x01"
)

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{10,}={0,2}`)

// Decode opens each part of a text that is a structured text in base64, such as a user and a password in
// a header. A generated value in it can then be told from the settings beside it. Encode is the reverse.
func Decode(text string) string {
	return base64Run.ReplaceAllStringFunc(text, func(run string) string {
		if inner, ok := structured(run); ok {
			return decodedStart + Decode(inner) + decodedEnd
		}
		return run
	})
}

// Encode returns a text as it is stored, whether or not it was decoded.
func Encode(text string) string {
	for {
		before, rest, found := cutLast(text, decodedStart)
		inner, after, closed := strings.Cut(rest, decodedEnd)
		if !found || !closed {
			return text
		}
		text = before + base64.StdEncoding.EncodeToString([]byte(inner)) + after
	}
}

func cutLast(text, separator string) (before, after string, found bool) {
	if at := strings.LastIndex(text, separator); at >= 0 {
		return text[:at], text[at+len(separator):], true
	}
	return text, "", false
}

// structured decodes base64 that is of a printable text with more than one word.
func structured(run string) (string, bool) {
	data, err := base64.StdEncoding.Strict().DecodeString(run)
	text := string(data)
	return text, err == nil && utf8.ValidString(text) && strings.ContainsAny(strings.TrimRight(text, "=\n"), ":=\",;@ \n") &&
		!strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) })
}

// EncodedAround returns the structured text in base64 that a span of a text is a part of, or "".
func EncodedAround(text string, span Span) string {
	for _, run := range base64Run.FindAllStringIndex(text, -1) {
		if span.Overlaps(Span{Start: run[0], End: run[1]}) {
			if inner, ok := structured(text[run[0]:run[1]]); ok {
				return inner
			}
		}
	}
	return ""
}

// IsDecoded reports whether a span lies in a part of a text that Decode has opened.
func IsDecoded(text string, span Span) bool {
	return strings.Count(text[:span.Start], decodedStart) > strings.Count(text[:span.Start], decodedEnd)
}
