package chart

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// past is what places have held: in the cluster, in the manifests last applied, and in the record.
type past struct {
	lookups *lookups
	// applied is the last revision's objects and hooks, or those of the Helm release that is adopted.
	applied map[release.Ref]*unstructured.Unstructured
	draws   []release.Draw
	// sameChart means that only values can have changed, so a label that is new is no old one renamed.
	sameChart bool

	recorded                  map[place][]record
	liveFields, appliedFields map[release.Ref]generated.Fields
}

// record is one place of a recorded draw.
type record struct {
	draw *release.Draw
	release.Place
}

func newPast(in Install, asked *lookups) *past {
	p := &past{
		lookups: asked, draws: in.Draws, applied: map[release.Ref]*unstructured.Unstructured{}, recorded: map[place][]record{},
		liveFields: map[release.Ref]generated.Fields{}, appliedFields: map[release.Ref]generated.Fields{},
	}
	if in.Adopting != nil {
		for _, documents := range [][]Document{in.Adopting.hooks, in.Adopting.documents} {
			for _, document := range documents {
				p.applied[generated.RefOf(document.Object, in.Namespace)] = document.Object
			}
		}
	}
	for _, object := range in.Applied {
		p.applied[generated.RefOf(object, in.Namespace)] = object
	}
	p.learn(in.Draws)
	return p
}

func (p *past) learn(draws []release.Draw) {
	for i, draw := range draws {
		for _, at := range draw.Places {
			key := place{at.Object, at.Path}
			p.recorded[key] = append(p.recorded[key], record{draw: &draws[i], Place: at})
		}
	}
}

// holders returns the applied Secrets and ConfigMaps that have generated values.
func (p *past) holders() map[release.Ref]*unstructured.Unstructured {
	objects := map[release.Ref]*unstructured.Unstructured{}
	for _, ref := range generated.Holders(&release.Release{Draws: p.draws}) {
		objects[ref] = p.applied[ref]
	}
	return objects
}

// readSaved learns the values that an uninstall saved of an object that is new to this install. The object must have been read.
func (p *past) readSaved(ctx context.Context, ref release.Ref) error {
	q := Query{APIVersion: "v1", Kind: "Secret", Namespace: ref.Namespace, Name: generated.SavedName(ref)}
	left := len(p.liveFields[ref]) == 0
	if generated.HoldsKeys(ref) {
		live := p.lookups.known(ref)
		left = live != nil && release.MarkOf(live).LeftBy != ""
	}
	if _, done := p.lookups.answers[q]; done || !left || p.applied[ref] != nil || len(validation.IsDNS1123Subdomain(q.Name)) > 0 {
		return nil
	}
	secret, err := p.lookups.object(ctx, q)
	if err != nil {
		return err
	}
	draws, err := generated.Saved(secret)
	p.learn(draws)
	return err
}

// read fetches a rendered object from the cluster, once.
func (p *past) read(ctx context.Context, r *rendering, document int) error {
	ref := r.ref(document)
	if _, done := p.liveFields[ref]; done || ref.Name == "" {
		return nil
	}
	live, err := p.lookups.object(ctx, Query{APIVersion: r.Documents[document].Object.GetAPIVersion(), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
	p.liveFields[ref] = generated.FieldsOf(live)
	return err
}

func (p *past) appliedText(at place) string {
	if p.appliedFields[at.object] == nil {
		p.appliedFields[at.object] = generated.FieldsOf(p.applied[at.object])
	}
	return p.appliedFields[at.object][at.path].Text
}

// text returns what a place holds, or held before someone deleted it. The object must have been read.
func (p *past) text(at place) string {
	if text := p.liveFields[at.object][at.path].Text; text != "" {
		return text
	}
	return p.appliedText(at)
}

// holding is what a landing's place has had in the stead of the value that was just drawn.
type holding struct {
	landing
	// text is empty if the place is new.
	text string
	// record is what the record has for it, if anything.
	record *record
	// unclear means that the place has values, and there is no telling whether one of them is this.
	unclear bool
	// whole means that text is all of the field, although the chart now puts a few characters around the value.
	whole bool
}

// written returns a call's result as it is written at the landing, or "" if something is derived from it.
func (l landing) written(c *call) string {
	if l.form == nil {
		return ""
	}
	return l.form.write(partsOf(c.value)[l.part])
}

// edited reports whether someone has changed the value since it was applied.
func (h holding) edited() bool {
	return h.record != nil && h.text != string(h.record.Text) && !h.stale()
}

// stale reports whether a run that was to replace the value did not get that far.
func (h holding) stale() bool { return h.record != nil && h.record.Replaced == generated.Hash(h.text) }

// anothers reports whether the value was drawn for another subject, which had this place before.
func (h holding) anothers() bool {
	return h.record != nil && differ(h.record.draw.Subject, h.span.Subject)
}

func differ(subject, other string) bool { return subject != "" && other != "" && subject != other }

// holding works out what a landing's place has had. The live value outranks the record, which only helps to find it.
func (p *past) holding(s *survey, c *call, l landing) holding {
	pattern, text, records := s.pattern(l), p.text(l.place), p.recorded[l.place]
	h := holding{landing: l, record: s.recordOf(c, l, records)}
	if pattern.Affixed() && h.record != nil && string(h.record.Text) == text && len(records) == 1 {
		h.text, h.whole = text, true
		return h
	}
	among := len(records) > 1 || !pattern.Whole()
	if r := h.record; r != nil && !h.anothers() && (text == "" || among && len(r.Text) >= generated.Distinctive && strings.Contains(text, string(r.Text))) {
		h.text = string(r.Text)
		return h
	}
	if text == "" {
		return holding{landing: l}
	}
	span, found := pattern.Find(text)
	if found {
		// Among several in one text, a value that was drawn for another is not this one's, wherever it stands now.
		if among && slices.ContainsFunc(records, func(r record) bool { return differ(r.draw.Subject, c.subject) && string(r.Text) == span.In(text) }) {
			return holding{landing: l}
		}
		h.text = span.In(text)
		return h
	}
	if pattern.Affixed() && len(records) == 0 && !strings.ContainsAny(text, ":=\n ") {
		return holding{landing: l, text: text, whole: true}
	}
	mayBeIt := func(r record) bool {
		return (!p.sameChart || pattern.Label() == "") && r.draw.Function == c.function && !differ(r.draw.Subject, c.subject) &&
			(r.Label == pattern.Label() || !strings.Contains(s.text(l), r.Label)) && !s.finds(l.place, text, string(r.Text))
	}
	unlabelled := len(records) == 0 && pattern.Label() == "" && !pattern.Named()
	return holding{landing: l, unclear: unlabelled || slices.ContainsFunc(records, mayBeIt)}
}

// finds reports whether any landing in a field finds a value in what the field had.
func (s *survey) finds(at place, text, value string) bool {
	return slices.ContainsFunc(s.calls, func(c *call) bool {
		return slices.ContainsFunc(s.landings[c], func(l landing) bool {
			if l.place != at {
				return false
			}
			span, found := s.pattern(l).Find(text)
			return found && span.In(text) == value
		})
	})
}

// callsAt returns the calls from which the same text is derived as at a landing.
func (s *survey) callsAt(l landing) []*call {
	return slices.DeleteFunc(slices.Clone(s.calls), func(c *call) bool {
		return !slices.ContainsFunc(s.landings[c], func(o landing) bool { return o.form == nil && l.form == nil && o.place == l.place && o.span == l.span })
	})
}

// recordOf picks a landing's record among those of its field, if it is the only one like it on both sides.
func (s *survey) recordOf(c *call, l landing, records []record) *record {
	pattern := s.pattern(l)
	if len(records) == 1 && pattern.Whole() {
		return &records[0]
	}
	for _, key := range []func(subject, label string) string{
		func(subject, label string) string { return subject + "\n" + label },
		func(subject, _ string) string { return subject },
		func(string, string) string { return "" },
	} {
		wanted := key(c.subject, pattern.Label())
		var found []*record
		for i, r := range records {
			if r.draw.Function == c.function && r.Derived == (l.form == nil) && key(r.draw.Subject, r.Label) == wanted {
				found = append(found, &records[i])
			}
		}
		if parts := s.callsAt(l); len(parts) > 1 && len(found) == len(parts) && !slices.ContainsFunc(found, func(r *record) bool { return string(r.Text) != string(found[0].Text) }) {
			// One word is made of them all, in their order.
			return found[slices.Index(parts, c)]
		}
		if len(found) != 1 {
			continue
		}
		rival := slices.ContainsFunc(s.calls, func(other *call) bool {
			return other != c && other.function == c.function && key(other.subject, pattern.Label()) == wanted &&
				slices.ContainsFunc(s.landings[other], func(o landing) bool { return o.place == l.place && key(other.subject, s.pattern(o).Label()) == wanted })
		})
		if !rival {
			return found[0]
		}
	}
	return nil
}

// partOfName finds what a call gave to the name of an object that was applied, for a record that does not say.
func (p *past) partOfName(s *survey, c *call, taken map[release.Ref]bool) string {
	for _, l := range s.landings[c] {
		if l.path != generated.NamePath {
			continue
		}
		before, after := l.object.Name[:l.span.Start], l.object.Name[l.span.End:]
		for _, ref := range slices.SortedFunc(maps.Keys(p.applied), release.Ref.Compare) {
			if !taken[ref] && ref.GroupKind() == l.object.GroupKind() && len(ref.Name) == len(l.object.Name) &&
				strings.HasPrefix(ref.Name, before) && strings.HasSuffix(ref.Name, after) {
				taken[ref] = true
				return l.span.In(ref.Name)
			}
		}
	}
	return ""
}

// unplaced returns the value that a record of format 1 has for a part of the chart that was switched off. Such a record
// knows only the order of the calls, so this needs objects that are all new, no loop, and as many calls as there were.
func (p *past) unplaced(s *survey, c *call) string {
	exists := func(l landing) bool { return len(p.liveFields[l.object]) > 0 || p.applied[l.object] != nil }
	if c.inLoop || c.subject != "" || len(s.landings[c]) == 0 || slices.ContainsFunc(s.landings[c], exists) {
		return ""
	}
	name := generated.Format1Call(c.file, c.function, c.label)
	draws := slices.DeleteFunc(slices.Clone(p.draws), func(draw release.Draw) bool { return draw.Call != name })
	calls := slices.DeleteFunc(slices.Clone(s.calls), func(other *call) bool { return generated.Format1Call(other.file, other.function, other.label) != name })
	if len(draws) != len(calls) {
		return ""
	}
	return draws[slices.Index(calls, c)].Value
}
