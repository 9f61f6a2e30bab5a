package generated

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Repeats returns each group of Secrets' keys that should have values of their own and have one in common,
// the first to have had it first. History is an install's revisions, oldest first, and live its Secrets.
func Repeats(history []*release.Release, live map[release.Ref]*unstructured.Unstructured) [][]release.Place {
	latest, cluster := history[len(history)-1], indexOf(live)
	var groups [][]release.Place
	for _, gen := range ValuesOf(latest) {
		places := slices.DeleteFunc(slices.Clone(gen.Places), func(place release.Place) bool {
			now, exists := cluster.field(place)
			_, isKey := KeyOf(place.Path)
			return !exists || !isKey || !place.Object.IsCore("Secret") || len(place.Text) < Distinctive || !strings.Contains(now.Text, string(place.Text))
		})
		if len(places) == 0 || gen.Function == UnknownFunction || strings.HasPrefix(gen.Function, "gen") {
			continue
		}
		if len(latest.GeneratedValues) == 0 {
			places = separate(places, history)
		} else {
			places = places[:1]
		}
		if i := slices.IndexFunc(groups, func(group []release.Place) bool { return string(group[0].Text) == string(places[0].Text) }); i >= 0 {
			groups[i] = append(groups[i], places...)
		} else {
			groups = append(groups, places)
		}
	}
	groups = slices.DeleteFunc(groups, func(group []release.Place) bool { return len(group) < 2 })
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b release.Place) int { return firstWith(a, history) - firstWith(b, history) })
	}
	return groups
}

// separate picks the places of one value in a record of format 1 that are not just a generated value used twice. A chart
// looks each of those up to keep it, and it either came to the value later or is in a Secret of its own.
func separate(places []release.Place, history []*release.Release) []release.Place {
	latest := history[len(history)-1]
	slices.SortStableFunc(places, func(a, b release.Place) int { return firstWith(a, history) - firstWith(b, history) })
	kept := places[:1:1]
	for _, place := range places[1:] {
		since := firstWith(place, history)
		later := since > firstWith(places[0], history)
		// What the oldest revision that is still recorded had at its start may have come about earlier.
		untold := since == 0 && history[0].Generated["revision"] != "1" && place.Object != places[0].Object && lookedUp(latest, places[0].Object)
		if lookedUp(history[since], place.Object) && (later || untold) {
			kept = append(kept, place)
		}
	}
	return kept
}

// firstWith returns the index of the first revision in which a place has its value.
func firstWith(place release.Place, history []*release.Release) int {
	for i, rel := range history {
		if field, ok := newIndex(rel).field(place); ok && strings.Contains(field.Text, string(place.Text)) {
			return i
		}
	}
	return len(history) - 1
}
