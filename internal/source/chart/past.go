package chart

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// past is the values that places already have: in the cluster, in the manifests last applied, and in the record.
type past struct {
	lookups *lookups
	// applied is the last revision's objects and hooks, or those of the Helm release that is adopted.
	applied         map[release.Ref]*unstructured.Unstructured
	generatedValues []release.GeneratedValue
	// earlier is set if the generated values are of a format that has every generated place.
	earlier *release.Chart
	// sameChart means that only values can have changed, so a label that is new is no old one renamed.
	sameChart bool
	// chart is a hash of the one that is being rendered.
	chart   string
	encoded encodedPlaces

	recorded                  map[place][]record
	liveFields, appliedFields map[release.Ref]generated.Fields
	// doubts is the lists whose items are taken in their order for want of anything better.
	doubts map[place]finding.Finding
}

// record is one place of a generated value in the record.
type record struct {
	gen *release.GeneratedValue
	release.Place
}

func newPast(in Install, asked *lookups, encoded encodedPlaces) *past {
	p := &past{
		lookups: asked, encoded: encoded, generatedValues: in.GeneratedValues, earlier: in.Earlier, applied: map[release.Ref]*unstructured.Unstructured{}, recorded: map[place][]record{},
		liveFields: map[release.Ref]generated.Fields{}, appliedFields: map[release.Ref]generated.Fields{}, doubts: map[place]finding.Finding{},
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
	p.learn(in.GeneratedValues)
	return p
}

func (p *past) learn(gens []release.GeneratedValue) {
	for i, gen := range gens {
		for _, at := range gen.Places {
			key := place{at.Object, at.Path}
			p.recorded[key] = append(p.recorded[key], record{gen: &gens[i], Place: at})
			if at.Encoded {
				p.encoded[key] = true
			}
		}
	}
}

// valueStores returns the applied Secrets and ConfigMaps that have generated values.
func (p *past) valueStores() map[release.Ref]*unstructured.Unstructured {
	objects := map[release.Ref]*unstructured.Unstructured{}
	for _, ref := range generated.Stores(&release.Release{GeneratedValues: p.generatedValues}) {
		objects[ref] = p.applied[ref]
	}
	return objects
}

// readSaved learns the values that an uninstall saved of an object that is new to this install. The object must have been read.
func (p *past) readSaved(ctx context.Context, ref release.Ref) error {
	q := Query{APIVersion: "v1", Kind: "Secret", Namespace: ref.Namespace, Name: generated.SavedName(ref)}
	left := len(p.liveFields[ref]) == 0
	if generated.HasKeys(ref) {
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
	gens, err := generated.Saved(secret)
	p.learn(gens)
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
	return p.encoded.text(at, p.appliedFields[at.object][at.path].Text)
}

// text returns what a place contains, or contained before someone deleted it. The object must have been read.
func (p *past) text(at place) string {
	if text := p.liveFields[at.object][at.path].Text; text != "" {
		return p.encoded.text(at, text)
	}
	return p.appliedText(at)
}

// lookedUp returns what a place contained when a template looked it up.
func (p *past) lookedUp(at place) string {
	return p.encoded.text(at, generated.FieldsOf(p.lookups.seen[at.object])[at.path].Text)
}

// having returns those places of some generated values that have their texts already.
func (p *past) having(gens []release.GeneratedValue) (kept []release.GeneratedValue) {
	for _, gen := range gens {
		gen.Places = slices.DeleteFunc(slices.Clone(gen.Places), func(at release.Place) bool {
			here := place{at.Object, at.Path}
			return at.Replaced != "" || !strings.Contains(p.text(here), string(at.Text)) && !strings.Contains(p.lookedUp(here), string(at.Text))
		})
		if len(gen.Places) > 0 {
			kept = append(kept, gen)
		}
	}
	return kept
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
	gens := slices.DeleteFunc(slices.Clone(p.generatedValues), func(gen release.GeneratedValue) bool { return gen.Call != name })
	calls := slices.DeleteFunc(slices.Clone(s.calls), func(other *call) bool { return generated.Format1Call(other.file, other.function, other.label) != name })
	if len(gens) != len(calls) {
		return ""
	}
	return gens[slices.Index(calls, c)].Value
}
