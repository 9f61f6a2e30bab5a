package chart

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/values"
)

// isAsRendered reports whether a field is as the last revision rendered it, and the record has all that was generated in it.
func (p *past) isAsRendered(at place) bool {
	return p.earlier != nil && p.text(at) == p.appliedText(at)
}

// wasGiven reports whether a value came from the chart or its values, and was neither generated nor edited in.
func (p *past) wasGiven(at place, value string) bool {
	return p.isAsRendered(at) && !slices.ContainsFunc(p.recorded[at], func(r record) bool {
		return strings.Contains(value, string(r.Text)) || strings.Contains(string(r.Text), value)
	})
}

// isPlaceholder reports whether a value that was given is a word of the template's own, such as "disabled", and so no secret to keep.
func (p *past) isPlaceholder(s *survey, c *call, value string) bool {
	given := false
	for _, tree := range []map[string]any{p.earlier.Values, p.earlier.Defaults} {
		values.WalkLeaves(nil, tree, func(_ values.Path, leaf any) { given = given || fmt.Sprint(leaf) == value })
	}
	definition, _, _ := strings.Cut(c.position, ":")
	return p.sameChart && !given && slices.ContainsFunc([]string{c.file, definition}, func(file string) bool {
		return bytes.Contains(s.job.outline.texts[file], []byte(value))
	})
}

// fromGiven decides on a value that the source gave where the chart now generates one. It stays,
// since an application may have stored it, unless it is a placeholder or stood in another section.
func (p *past) fromGiven(s *survey, c *call, l landing, span generated.Span) priorValue {
	text := p.text(l.place)
	was, now := generated.SectionAt(text, span.Start), s.pattern(l).Address().Section
	if p.isPlaceholder(s, c, span.In(text)) || was != now && was != "" && now != "" && p.sameChart {
		return priorValue{landing: l}
	}
	if was != now && was != "" && now != "" {
		return priorValue{landing: l, unclear: true}
	}
	return priorValue{landing: l, text: span.In(text), given: true}
}
