package chart

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/release/generated"
)

// encodedPlaces is the fields that have a generated value in base64 together with other text. A run reads
// them decoded, wherever it reads them, so that the value stays while the rest follows the chart's values.
type encodedPlaces map[place]bool

func (e encodedPlaces) text(at place, text string) string {
	if e[at] {
		return generated.Decode(text)
	}
	return text
}

// noteEncoded adds the fields that the survey shows to be such, and reports whether any is new.
func (s *survey) noteEncoded() bool {
	var results []string
	for _, c := range s.calls {
		results = slices.AppendSeq(results, maps.Values(partsOf(c.value)))
	}
	known := len(s.encoded)
	for _, c := range s.calls {
		for _, l := range s.landings[c] {
			if c.tellsTime() || generated.IsPodAnnotation(l.path) || l.form == forms[0] {
				continue
			}
			if inner := generated.EncodedAround(s.text(l), l.span); inner != "" && !slices.Contains(results, inner) {
				s.encoded[l.place] = true
			}
		}
	}
	return len(s.encoded) > known
}

// deriveEncodedCopies has the encoded copies of a value follow the one that stands as it is, which is what a person edits.
func (s *survey) deriveEncodedCopies(c *call) {
	isCopy := func(l landing) bool { return generated.IsDecoded(s.text(l), l.span) }
	if len(s.encoded) == 0 || c.isBound() || !slices.ContainsFunc(s.landings[c], func(l landing) bool { return !isCopy(l) }) {
		return
	}
	for i, l := range s.landings[c] {
		if isCopy(l) {
			s.landings[c][i].form = nil
		}
	}
}
