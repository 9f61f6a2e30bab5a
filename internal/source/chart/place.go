package chart

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// place makes sure that a call's places have the texts that they are to keep, and notes them in gen.
func (r *settled) place(c, made *call, ch choice, gen *release.GeneratedValue) (found finding.List) {
	for _, h := range ch.priors {
		field, has := r.fieldsOf(h.document)[h.path]
		if !has {
			continue
		}
		address := r.survey.pattern(h.landing).Address()
		at := release.Place{Object: h.object, Path: h.path, Label: address.Label, Section: address.Section, Derived: h.form == nil, Encoded: r.encoded[h.place]}
		text := r.textAt(h, made, field.Text)
		// A certificate or a hash that stands there has been kept or made again by its own call.
		keeps := slices.ContainsFunc(ch.kept, func(k priorValue) bool { return k.landing == h.landing }) &&
			!slices.ContainsFunc(r.survey.calls, func(other *call) bool { return other.isBound() && r.survey.covers(other, h.landing) })
		if keeps && text != h.text && h.form == nil {
			at.Rendered = generated.Hash(text)
			if h.record != nil && h.record.Rendered != "" && h.record.Rendered != at.Rendered && !h.edited() && ch.recorded != nil && !c.readsClock() {
				found = append(found, conflict(h, "was made from a generated value that is recorded nowhere, and the chart now makes it otherwise", setThem))
			}
		}
		if keeps {
			field = field.AsNumber(r.survey.fieldsOf(h.document)[h.path].Number)
			field.Set(r.survey.pattern(h.landing).Replace(field.Text, text, h.text))
			r.fields[h.document], text = nil, h.text
			if !strings.Contains(r.fieldsOf(h.document)[h.path].Text, text) {
				found = append(found, conflict(h, "has a generated value that the chart's text has no room for", setThem))
			}
		} else if h.text != "" && h.text != text {
			at.Replaced = generated.Hash(h.text)
		}
		if at.Text = []byte(text); len(text) < generated.Distinctive {
			span, _ := r.survey.pattern(h.landing).Find(r.fieldsOf(h.document)[h.path].Text)
			at.Start = span.Start
		}
		gen.Places = append(gen.Places, at)
	}
	return found
}

// textAt returns what a call has put at a landing, in the final text of its field.
func (r *settled) textAt(h priorValue, made *call, text string) string {
	written := h.written(made)
	intact := written != "" && strings.Contains(text, written)
	if h.whole {
		return text
	} else if intact && !made.hasSigns() {
		return written
	}
	// A value with signs may have been quoted.
	switch span, found := r.survey.pattern(h.landing).Find(text); {
	case found && (!intact || strings.Contains(span.In(text), written) || isEscaped(span.In(text), written)):
		return span.In(text)
	case intact:
		return written
	}
	return h.span.In(r.survey.text(h.landing))
}
