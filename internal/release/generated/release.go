package generated

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Stores returns the Secrets and ConfigMaps of a Release that store generated values.
func Stores(rel *release.Release) []release.Ref {
	var refs []release.Ref
	for _, gen := range ValuesOf(rel) {
		for _, place := range gen.Places {
			if HasKeys(place.Object) && !slices.Contains(refs, place.Object) {
				refs = append(refs, place.Object)
			}
		}
	}
	return refs
}

// Retired returns the generated values of an earlier Release whose places a later one lacks, if they must be
// kept for when those come back: a volume may still have the data that they open, or a component is only switched off.
func Retired(earlier, later *release.Release) []release.GeneratedValue {
	before, after := newIndex(earlier), newIndex(later)
	hadVolumes := sync.OnceValue(before.hasVolumes)
	off := switchedOff(earlier, later)
	var retired []release.GeneratedValue
	for _, gen := range ValuesOf(earlier) {
		gen.Places = slices.DeleteFunc(slices.Clone(gen.Places), func(place release.Place) bool {
			_, stays := after.field(place)
			_, was := before.field(place)
			return stays || was && !off[place.Object] && !hadVolumes() || slices.ContainsFunc(later.GeneratedValues, func(other release.GeneratedValue) bool { return Lands(other, place) })
		})
		unplaced := strings.HasPrefix(gen.Call, format1Value) && !slices.ContainsFunc(later.GeneratedValues, func(other release.GeneratedValue) bool { return other.Value == gen.Value })
		if len(gen.Places) > 0 || unplaced {
			retired = append(retired, gen)
		}
	}
	return retired
}

// switchedOff returns the objects of the components that a stack still lists, and that have none now.
func switchedOff(earlier, later *release.Release) map[release.Ref]bool {
	off := *earlier
	off.Components = slices.DeleteFunc(slices.Clone(off.Components), func(was release.Component) bool {
		return !slices.ContainsFunc(later.Components, func(c release.Component) bool {
			inside := func(other release.Component) bool { return strings.HasPrefix(other.Name, c.Name+"/") }
			return len(c.Objects) == 0 && (c.Name == was.Name || inside(was)) && !slices.ContainsFunc(later.Components, inside)
		})
	})
	refs := map[release.Ref]bool{}
	for ref := range Objects(&off) {
		refs[ref] = true
	}
	return refs
}

// Lands reports whether a generated value has a place in the same field as another place.
func Lands(gen release.GeneratedValue, at release.Place) bool {
	return slices.ContainsFunc(gen.Places, func(place release.Place) bool { return place.Object == at.Object && place.Path == at.Path })
}

// index gives the fields of a Release's objects.
type index struct {
	objects map[release.Ref]*unstructured.Unstructured
	fields  map[release.Ref]Fields
}

func newIndex(rel *release.Release) index { return indexOf(Objects(rel)) }

func indexOf(objects map[release.Ref]*unstructured.Unstructured) index {
	return index{objects: objects, fields: map[release.Ref]Fields{}}
}

func (x index) of(ref release.Ref) Fields {
	if x.fields[ref] == nil {
		x.fields[ref] = FieldsOf(x.objects[ref])
	}
	return x.fields[ref]
}

func (x index) field(place release.Place) (Field, bool) {
	field, ok := x.of(place.Object)[place.Path]
	if place.Encoded {
		field.Text = Decode(field.Text)
	}
	return field, ok
}

// Has reports whether an object has a place's text there.
func Has(object *unstructured.Unstructured, place release.Place) bool {
	field, _ := indexOf(map[release.Ref]*unstructured.Unstructured{place.Object: object}).field(place)
	return strings.Contains(field.Text, string(place.Text))
}

// hasVolumes counts any mention of a claim, since a chart may mount the user's or ask an operator for one.
func (x index) hasVolumes() bool {
	for ref := range x.objects {
		if ref.IsCore("PersistentVolumeClaim") || ref.IsCore("PersistentVolume") {
			return true
		}
		for path := range x.of(ref) {
			if strings.Contains(path, ".volumeClaimTemplate") || strings.Contains(path, ".persistentVolumeClaim.") || !ref.IsBuiltIn() && strings.Contains(path, ".storage") {
				return true
			}
		}
	}
	return false
}

// startOf returns where a place's text stands in that of its field, or -1.
func startOf(place release.Place, text string) int {
	if place.Start < len(text) && strings.HasPrefix(text[place.Start:], string(place.Text)) {
		return place.Start
	}
	return strings.Index(text, string(place.Text))
}

// Counterpart returns what another version of a field's text has where one has a place's value.
func Counterpart(text, other string, place release.Place, gen release.GeneratedValue, gens []release.GeneratedValue) (string, bool) {
	pattern, ok := patternOf(text, place, gen.Subject, gens)
	if !ok {
		return "", false
	}
	span, found := pattern.Find(other)
	return span.In(other), found
}

// patternOf returns a place's pattern in the text of its field, given all the generated values of the Release.
func patternOf(text string, place release.Place, subject string, gens []release.GeneratedValue) (Pattern, bool) {
	spanOf := func(place release.Place, subject string) (Span, bool) {
		start := startOf(place, text)
		return Span{Start: start, End: start + len(place.Text), Subject: subject}, start >= 0 && len(place.Text) > 0
	}
	var all []Span
	for _, gen := range gens {
		for _, other := range gen.Places {
			if other.Object != place.Object || other.Path != place.Path {
				continue
			}
			if span, ok := spanOf(other, gen.Subject); ok {
				all = append(all, span)
			}
		}
	}
	span, ok := spanOf(place, subject)
	if !ok {
		return Pattern{}, false
	}
	return NewPattern(text, span, all), true
}

// TextsAt returns the generated values in a field, but for hashes of them.
func TextsAt(gens []release.GeneratedValue, object release.Ref, path string) (texts []string) {
	for _, gen := range gens {
		for _, at := range gen.Places {
			if at.Object == object && at.Path == path && !at.Derived {
				texts = append(texts, string(at.Text))
			}
		}
	}
	return texts
}
