package generated

import (
	"regexp"
	"slices"
	"strings"
)

// Change is a part of a text that another version of it has otherwise: just those characters, and their whole words.
type Change struct{ Exact, Words Span }

// token is a word, with the signs that a hash or an encoded value may have in it.
var token = regexp.MustCompile(`[\w+/=%.$-]+`)

// Changes returns where another version of a text differs. What stands unchanged between two differences is in neither.
func Changes(text, other string) (changes []Change) {
	if text == other {
		return nil
	}
	for _, span := range repeated(text, other) {
		changes = append(changes, Change{span, span})
	}
	if len(changes) > 0 {
		return changes
	}
	ours, theirs := stretches(text, other)
	for i, stretch := range ours {
		exact, words := changed(stretch.In(text), theirs[i].In(other))
		changes = append(changes, Change{exact.shifted(stretch.Start), words.shifted(stretch.Start)})
	}
	return changes
}

func (s Span) shifted(by int) Span { return Span{Start: s.Start + by, End: s.End + by} }

// stretches pairs the runs of tokens in which two texts differ. Unless there are several, it gives the whole texts.
func stretches(text, other string) (ours, theirs []Span) {
	a, b := token.FindAllStringIndex(text, -1), token.FindAllStringIndex(other, -1)
	if slices.Equal(token.Split(text, -1), token.Split(other, -1)) {
		open := false
		for i := range a {
			own, their := Span{Start: a[i][0], End: a[i][1]}, Span{Start: b[i][0], End: b[i][1]}
			switch {
			case own.In(text) == their.In(other):
				open = open && strings.Trim(own.In(text), "+/=%.$-_") == ""
			case open:
				ours[len(ours)-1].End, theirs[len(theirs)-1].End = own.End, their.End
			default:
				ours, theirs, open = append(ours, own), append(theirs, their), true
			}
		}
	}
	if len(ours) < 2 {
		return []Span{{End: len(text)}}, []Span{{End: len(other)}}
	}
	return ours, theirs
}

// changed returns the part of a text that another version of it has otherwise, exactly and in whole words.
func changed(text, other string) (exact, span Span) {
	span = Span{End: len(text)}
	for span.Start < min(len(text), len(other)) && text[span.Start] == other[span.Start] {
		span.Start++
	}
	for rest := len(other); span.End > span.Start && rest > span.Start && text[span.End-1] == other[rest-1]; rest-- {
		span.End--
	}
	// Two random texts may begin or end alike by chance, and in base64 with a sign.
	exact = span
	isPart := isWord
	if strings.Trim(text, "+/=0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz") == "" && len(text)%4 == 0 && span.Start < 3 {
		isPart = func(byte) bool { return true }
	}
	for span.Start > 0 && isPart(text[span.Start-1]) {
		span.Start--
	}
	for span.End < len(text) && isPart(text[span.End]) {
		span.End++
	}
	return exact, span
}

// repeated returns the places where another version of a text differs, if they are several and each has the same short value, on a line of its own.
func repeated(text, other string) (spans []Span) {
	if len(text) != len(other) || text == other {
		return nil
	}
	for i := range len(text) {
		switch last := len(spans) - 1; {
		case text[i] == other[i]:
		case last >= 0 && spans[last].End == i:
			spans[last].End++
		case last >= 0 && !strings.Contains(text[spans[last].End:i], "\n"):
			return nil
		default:
			spans = append(spans, Span{Start: i, End: i + 1})
		}
	}
	if len(spans) < 2 || slices.ContainsFunc(spans, func(s Span) bool { return s.In(text) != spans[0].In(text) || s.End-s.Start >= Distinctive }) {
		return nil
	}
	return spans
}
