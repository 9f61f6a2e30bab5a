package convert

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// ambiguous matches a bare word that kubectl reads as true or false, and kustomize as a text.
var ambiguous = regexp.MustCompile(`(?im)[:-] +(?:on|off|yes|no) *(?:#|\r?$)`)

// checkSpelling returns an error if an edit has changed what only a document's text says.
func checkSpelling(before, after string) error {
	booleans := func(text string) int { return strings.Count(text, "true") + strings.Count(text, "false") }
	switch {
	case marks(after) < marks(before):
		return errors.New("a comment that marks a value for another tool would no longer be beside that value")
	case booleans(after) > booleans(before) && len(ambiguous.FindAllString(after, -1)) < len(ambiguous.FindAllString(before, -1)):
		return errors.New("a rule computes from a bare on, off, yes or no, which tools read differently; quote it, or write true or false")
	}
	return nil
}

// marker matches the comment by which Flux's image automation or kpt finds a value.
var marker = regexp.MustCompile(`# *(\{ *"\$|kpt-set:)`)

// marks counts the markers that have a value before them on their line.
func marks(text string) (count int) {
	for _, at := range marker.FindAllStringIndex(text, -1) {
		if before := strings.TrimRight(text[:at[0]], " \t"); before != "" && !strings.HasSuffix(before, "\n") {
			count++
		}
	}
	return count
}

// imagesIn counts the fields that kustomize takes for containers' images.
func imagesIn(value any) (count int) {
	fields, _ := value.(map[string]any)
	items, _ := value.([]any)
	for _, child := range slices.AppendSeq(slices.Clone(items), maps.Values(fields)) {
		count += imagesIn(child)
	}
	if textAt(value, "image") != "" {
		count++
	}
	return count
}
