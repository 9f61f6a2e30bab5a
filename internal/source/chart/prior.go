package chart

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// priorValue is the value that a landing's place already has, where the render has just generated a new one.
type priorValue struct {
	landing
	// text is empty if the place is new.
	text string
	// record is what the record has for it, if anything.
	record *record
	// unclear means that the place has values, and there is no telling whether one of them is this.
	unclear bool
	// whole means that text is all of the field, although the chart now puts a few characters around the value.
	whole bool
	// given means that text is what the source gave before the chart generated a value here.
	given bool
}

// written returns a call's result as it is written at the landing, or "" if something is derived from it.
func (l landing) written(c *call) string {
	if l.form == nil {
		return ""
	}
	return l.form.write(partsOf(c.value)[l.part])
}

// edited reports whether someone has changed the value since it was applied.
func (h priorValue) edited() bool {
	return h.record != nil && h.text != string(h.record.Text) && !h.stale()
}

// stale reports whether a run that was to replace the value did not get that far.
func (h priorValue) stale() bool {
	return h.record != nil && h.record.Replaced == generated.Hash(h.text)
}

// anothers reports whether the value was generated for another subject, which had this place before.
func (h priorValue) anothers() bool {
	return h.record != nil && differ(h.record.gen.Subject, h.span.Subject)
}

func differ(subject, other string) bool { return subject != "" && other != "" && subject != other }

// siteOf returns a call's Site for the record.
func (p *past) siteOf(c *call) string { return fmt.Sprintf("%.8s:%.8s", p.chart, c.origin) }

// priorAt works out the value that a landing's place already has. The live value outranks the record, which only helps to find it.
func (p *past) priorAt(s *survey, c *call, l landing) priorValue {
	pattern, text, records := s.pattern(l), p.text(l.place), p.recorded[l.place]
	h := priorValue{landing: l, record: p.recordOf(s, c, l)}
	if h.record != nil && string(h.record.Text) == text && len(records) == 1 && (pattern.Affixed() || pattern.Tagged() && h.record.Label == pattern.Label()) {
		h.text, h.whole = text, true
		return h
	}
	if p.isNewAccount(s, c, h) {
		return priorValue{landing: l}
	}
	among := len(records) > 1 || !pattern.Whole()
	if r := h.record; r != nil && !h.anothers() && (text == "" || (among || text == p.appliedText(l.place)) && p.stillHas(l.place, string(r.Text))) {
		h.text = r.asAt(l, pattern.Label())
		return h
	}
	if text == "" {
		return priorValue{landing: l}
	}
	if span, found := pattern.Find(text); found {
		if h.text = span.In(text); h.record == nil && p.wasGiven(l.place, h.text) {
			return p.fromGiven(s, c, l, span)
		}
		if !among {
			return h
		}
		// Among several in one text, a value that was generated for another is not this one's, wherever it stands now.
		matching := slices.DeleteFunc(slices.Clone(records), func(r record) bool { return string(r.Text) != h.text })
		single := len(h.text) >= generated.Distinctive && strings.Count(text, h.text) == 1
		switch {
		case slices.ContainsFunc(matching, func(r record) bool { return differ(r.gen.Subject, c.subject) }):
		case !single || h.record != nil && string(h.record.Text) == h.text:
			return h
		case p.isRecordedFor(s, l, h.text):
			return priorValue{landing: l, unclear: p.mayHave(s, c, l)}
		case len(matching) > 0 && p.isForOther(s, c, l, matching[0]):
			// With no heading to tell them apart, the words around it say one thing and the record another.
			return priorValue{landing: l, unclear: matching[0].Section == pattern.Address().Section}
		default:
			return h
		}
		return priorValue{landing: l}
	}
	if (pattern.Affixed() || pattern.Tagged()) && len(records) == 0 && !strings.ContainsAny(strings.TrimRight(text, "="), ":=\n ") {
		return priorValue{landing: l, text: text, whole: true}
	}
	return priorValue{landing: l, unclear: p.mayHave(s, c, l)}
}

// asAt returns a record's text for a landing. It is encoded anew only if the words before it have changed too,
// as when they gain "base64:". Otherwise the application would be given another password.
func (r *record) asAt(l landing, label string) string {
	value := partsOf(r.gen.Value)[l.part]
	plain, encoded := string(r.Text) == value, string(r.Text) == toBase64(value)
	if value != "" && r.Label != label && (plain && l.form == forms[1] || encoded && l.form == forms[0]) {
		return l.form.write(value)
	}
	return string(r.Text)
}

// isNewAccount reports whether a loop's only item has given way to another, in a key that neither an index nor the item names.
func (p *past) isNewAccount(s *survey, c *call, h priorValue) bool {
	named := c.item != "" && c.item != c.subject && strings.Contains(h.object.Name+"/"+h.path, c.item)
	return c.inLoop && h.anothers() && !named && !strings.ContainsAny(h.path, "0123456789") &&
		!slices.ContainsFunc(p.generatedValues, func(gen release.GeneratedValue) bool { return gen.Subject == c.subject }) &&
		!slices.ContainsFunc(s.calls, func(other *call) bool { return other.subject == h.record.gen.Subject })
}

// stillHas reports whether a field has a recorded value yet. A short one may be there by chance if the field was edited.
func (p *past) stillHas(at place, value string) bool {
	text := p.text(at)
	return value != "" && strings.Contains(text, value) && (len(value) >= generated.Distinctive || text == p.appliedText(at))
}

// mayHave reports whether a field may have a landing's value although it was not found there.
func (p *past) mayHave(s *survey, c *call, l landing) bool {
	pattern, text, records := s.pattern(l), p.text(l.place), p.recorded[l.place]
	if !slices.ContainsFunc(records, func(r record) bool { return r.gen.Function != generated.UnknownFunction }) {
		return !pattern.Named() && (pattern.Label() == "" || !p.isAsRendered(l.place) && (p.hasUnfound(s, l) || pattern.Resembles(text)))
	}
	return slices.ContainsFunc(records, func(r record) bool {
		was := p.addressOf(r)
		renamed := was.Label == "" && c.subject == "" || (!p.sameChart || pattern.Label() == "" || r.gen.Site == p.siteOf(c)) && !strings.Contains(s.text(l), was.Label)
		renamed = renamed && (r.gen.Site != "" || !pattern.Named())
		return r.gen.Function == c.function && !differ(r.gen.Subject, c.subject) && (r.Label == pattern.Label() || renamed || was.Label == pattern.Label() && c.subject == "") &&
			!p.isForOther(s, c, l, r) && !p.isClaimed(s, l, text, string(r.Text))
	})
}

// hasUnfound reports whether a field of which nothing is recorded has a line with a landing's label that is gone, and whose value no landing finds.
func (p *past) hasUnfound(s *survey, l landing) bool {
	text, label, at := p.text(l.place), s.pattern(l).Label(), 0
	for line := range strings.Lines(text) {
		span, own := generated.Span{Start: at, End: at + len(line)}, generated.Address{Section: generated.SectionAt(text, at), Label: label}
		at = span.End
		if !strings.Contains(line, label) || strings.Contains(s.text(l), line) || own.Section != s.pattern(l).Address().Section && own.In(s.text(l)) {
			continue
		}
		if !s.lands(l.place, func(_ *call, other landing) bool {
			found, ok := s.pattern(other).Find(text)
			return ok && found.Overlaps(span)
		}) {
			return true
		}
	}
	return false
}

// addressOf returns where a record's value stood. One of format 1 does not say, but its text does.
func (p *past) addressOf(r record) generated.Address {
	text := p.appliedText(place{r.Object, r.Path})
	if at := strings.Index(text, string(r.Text)); r.gen.Site == "" && r.Label == "" && len(r.Text) >= generated.Distinctive && at > 0 && len(p.recorded[place{r.Object, r.Path}]) == 1 {
		return generated.NewPattern(text, generated.Span{Start: at, End: at + len(r.Text)}, nil).Address()
	}
	return generated.AddressOf(r.Place)
}

// isForOther reports whether a record of a landing's field is surely of something else in the same text.
func (p *past) isForOther(s *survey, c *call, l landing, r record) bool {
	was, now := p.addressOf(r), s.pattern(l).Address()
	if c.subject != "" && c.subject == r.gen.Subject || was == now {
		return false
	}
	return generated.Apart(was, p.text(l.place), now, s.text(l)) || !was.HasLabelLike(now) && was.In(s.text(l)) && !strings.Contains(now.Label, was.Label) ||
		generated.OtherSite(r.gen.Site, p.siteOf(c)) && !was.Like(now)
}

// isRecordedFor reports whether the record has a value for another landing in the same field.
func (p *past) isRecordedFor(s *survey, l landing, value string) bool {
	return s.lands(l.place, func(other *call, at landing) bool {
		r := p.recordOf(s, other, at)
		return !at.span.Overlaps(l.span) && r != nil && string(r.Text) == value
	})
}

// isClaimed reports whether any landing in a field has a value for its own, by the record or in what the field had.
func (p *past) isClaimed(s *survey, l landing, text, value string) bool {
	return p.isRecordedFor(s, l, value) || s.lands(l.place, func(_ *call, at landing) bool {
		span, found := s.pattern(at).Find(text)
		return found && span.In(text) == value
	})
}

// isSpokenFor reports whether the field has a value yet at each address like a record's, as when its user has moved to another line.
func (p *past) isSpokenFor(s *survey, r record) bool {
	at, was, open := place{r.Object, r.Path}, p.addressOf(r), 0
	for _, other := range p.recorded[at] {
		if p.addressOf(other) == was && other.gen.Subject == r.gen.Subject {
			open++
		}
	}
	return was != generated.Address{} && s.lands(at, func(c *call, l landing) bool {
		if s.pattern(l).Address() == was && c.subject == r.gen.Subject {
			open--
		}
		return open == 0
	})
}

// lands reports whether any landing in a field passes a test.
func (s *survey) lands(at place, test func(*call, landing) bool) bool {
	return slices.ContainsFunc(s.calls, func(c *call) bool {
		return slices.ContainsFunc(s.landings[c], func(l landing) bool { return l.place == at && test(c, l) })
	})
}

// callsAt returns the calls from which the same text is derived as at a landing.
func (s *survey) callsAt(l landing) []*call {
	return slices.DeleteFunc(slices.Clone(s.calls), func(c *call) bool {
		return !slices.ContainsFunc(s.landings[c], func(o landing) bool { return o.form == nil && l.form == nil && o.place == l.place && o.span == l.span })
	})
}

// identity is what may tell one value in a text from the others.
type identity struct {
	generated.Address
	subject, site string
}

// identities lists the parts of an identity to go by, the most telling first.
var identities = []func(identity) identity{
	func(i identity) identity { return identity{Address: i.Address, subject: i.subject} },
	func(i identity) identity { return identity{subject: i.subject, site: i.site} },
	func(i identity) identity {
		return identity{Address: generated.Address{Label: i.Label}, subject: i.subject}
	},
	func(i identity) identity { return identity{subject: i.subject} },
	func(identity) identity { return identity{} },
}

// recordOf picks a landing's record among those of its field, if it is the only one like it on both sides.
func (p *past) recordOf(s *survey, c *call, l landing) *record {
	records := p.recorded[l.place]
	if len(records) == 0 {
		return nil
	} else if len(records) == 1 && s.pattern(l).Whole() {
		return &records[0]
	}
	identify := func(c *call, l landing) identity { return identity{s.pattern(l).Address(), c.subject, p.siteOf(c)} }
	own := identify(c, l)
	parts := s.callsAt(l)
	for _, key := range identities {
		var found []*record
		for i, r := range records {
			was := identity{p.addressOf(r), r.gen.Subject, r.gen.Site}
			if r.gen.Function != c.function || r.Derived != (l.form == nil) || key(was) != key(own) || was.Address != own.Address && p.isSpokenFor(s, r) {
				continue
			}
			// One helper may generate values for several settings. A label that the template does not spell out comes from the values.
			relabelled := was.site == own.site && !bytes.Contains(s.job.outline.texts[c.file], []byte(was.Label))
			if key(own).site != "" && !c.inDefinition || (c.subject != "" || relabelled || was.HasLabelLike(own.Address)) && !p.isForOther(s, c, l, r) {
				found = append(found, &records[i])
			}
		}
		if len(parts) > 1 && len(found) == len(parts) && !slices.ContainsFunc(found, func(r *record) bool { return string(r.Text) != string(found[0].Text) }) {
			// One word is made of them all, in their order.
			return found[slices.Index(parts, c)]
		}
		if len(found) == 1 && !s.lands(l.place, func(other *call, at landing) bool {
			return other != c && other.function == c.function && key(identify(other, at)) == key(own)
		}) {
			return found[0]
		}
	}
	return nil
}
