package generated

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
)

// Format 1 of the record keeps generated values in Generated, under keys that number the calls, and beside them the answers to lookups.
const (
	format1Value  = "draw|"
	format1Lookup = "lookup|v1|Secret|"
	format1Pins   = "pins"
)

// ValuesOf returns a Release's generated values. For one of format 1 it works their places out from the objects.
func ValuesOf(rel *release.Release) []release.GeneratedValue {
	if len(rel.GeneratedValues) > 0 || !slices.ContainsFunc(slices.Collect(maps.Keys(rel.Generated)), isFormat1) {
		return rel.GeneratedValues
	}
	x := newIndex(rel)
	var gens []release.GeneratedValue
	placed := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(rel.Generated)) {
		call, isValue := cutComponent(key, format1Value)
		// A call is its function, its label, its arguments with its number, and its file.
		parts := strings.SplitN(call, "|", 4)
		if !isValue || len(parts) < 4 || parts[0] == "now" || parts[0] == "ago" || placed[rel.Generated[key]] {
			continue
		}
		gen := release.GeneratedValue{Function: parts[0], Value: rel.Generated[key], Places: x.placesOf(rel.Generated[key])}
		if len(gen.Places) == 0 && strings.HasPrefix(gen.Function, "rand") && !strings.Contains(parts[3], ">") {
			gen.Call = Format1Call(parts[3], parts[0], parts[1])
		}
		if len(gen.Places) > 0 || gen.Call != "" {
			gens, placed[gen.Value] = append(gens, gen), true
		}
	}
	return append(gens, x.unexplained(gens)...)
}

// Format1Call is the Call of a generated value that a record of format 1 kept for a part of a chart that was switched off.
func Format1Call(file, function, label string) string {
	return format1Value + strings.Join([]string{function, label, file}, "|")
}

// WithoutFormat1 returns a Release's Generated without what ValuesOf has taken from it.
func WithoutFormat1(state map[string]string) map[string]string {
	state = maps.Clone(state)
	maps.DeleteFunc(state, func(key, _ string) bool { return isFormat1(key) })
	return state
}

func isFormat1(key string) bool {
	return slices.ContainsFunc([]string{format1Value, format1Lookup, format1Pins}, func(prefix string) bool {
		_, has := cutComponent(key, prefix)
		return has
	})
}

// cutComponent cuts a prefix from a key, and in a stack the component's name before it.
func cutComponent(key, prefix string) (string, bool) {
	before, rest, found := strings.Cut(key, prefix)
	return rest, found && (before == "" || strings.HasSuffix(before, "/") && !strings.Contains(before, "|"))
}

func (x index) placesOf(value string) []release.Place {
	var pair struct{ Cert, Key string }
	var text string
	if json.Unmarshal([]byte(value), &text) != nil && json.Unmarshal([]byte(value), &pair) != nil {
		return nil
	}
	var places []release.Place
	for _, ref := range slices.SortedFunc(maps.Keys(x.objects), release.Ref.Compare) {
		fields := x.of(ref)
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			for _, part := range []string{text, pair.Cert, pair.Key} {
				if at := strings.Index(fields[path].Text, part); len(part) >= Distinctive && !IsPodAnnotation(path) && at >= 0 {
					places = append(places, release.Place{Object: ref, Path: path, Section: SectionAt(fields[path].Text, at), Text: []byte(part)})
				}
			}
		}
	}
	return places
}

// UnknownFunction is that of an entry of a Secret that may have been generated, though no record says how.
// In format 1 it may be a hash of a generated value, or have been looked up.
const UnknownFunction = "unknown"

func (x index) unexplained(gens []release.GeneratedValue) []release.GeneratedValue {
	var unknown []release.GeneratedValue
	for _, ref := range slices.SortedFunc(maps.Keys(x.objects), release.Ref.Compare) {
		if !ref.IsCore("Secret") {
			continue
		}
		fields := x.of(ref)
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			place := release.Place{Object: ref, Path: path, Text: []byte(fields[path].Text)}
			if _, isKey := KeyOf(path); isKey && len(place.Text) >= Distinctive && !slices.ContainsFunc(gens, func(d release.GeneratedValue) bool { return Lands(d, place) }) {
				unknown = append(unknown, release.GeneratedValue{Function: UnknownFunction, Places: []release.Place{place}})
			}
		}
	}
	return unknown
}

// lookedUp reports whether the chart of a Release of format 1 looked a Secret up.
func lookedUp(rel *release.Release, secret release.Ref) bool {
	for key := range rel.Generated {
		if query, ok := cutComponent(key, format1Lookup); ok && query == secret.Namespace+"|"+secret.Name {
			return true
		}
	}
	return false
}
