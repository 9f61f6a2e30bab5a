package generated

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Restore changes an earlier Release, to which an install is rolled back, so that each place that
// is generated both there and in the latest keeps the value that it has now. Live has the objects
// that exist. If the latest has failed, the values that it replaced come back.
func Restore(earlier, latest *release.Release, failed bool, live map[release.Ref]*unstructured.Unstructured) {
	draws, current := slices.Clone(DrawsOf(earlier)), DrawsOf(latest)
	target, applied, cluster := newIndex(earlier), newIndex(latest), indexOf(live)
	changed := false
	for i, draw := range draws {
		draw.Places = slices.Clone(draw.Places)
		for n, place := range draw.Places {
			field, has := target.field(place)
			now, exists := cluster.field(place)
			if !exists {
				now, exists = applied.field(place)
			}
			if !has || !exists || now.Text == field.Text || !stays(draw, place, current, failed) {
				continue
			}
			pattern, ok := patternOf(field.Text, place, draw.Subject, draws)
			if !ok {
				continue
			}
			if span, found := pattern.Find(now.Text); found && span.In(now.Text) != string(place.Text) {
				field.Set(strings.ReplaceAll(field.Text, string(place.Text), span.In(now.Text)))
				delete(target.fields, place.Object)
				draw.Places[n].Text, draw.Value, changed = []byte(span.In(now.Text)), "", true
			}
		}
		draws[i] = draw
	}
	for i, draw := range draws {
		if j := slices.IndexFunc(current, func(other release.Draw) bool { return sameTexts(draw, other) }); j >= 0 && draw.Value == "" {
			draws[i].Value, draws[i].Args = current[j].Value, current[j].Args
		}
	}
	if changed {
		earlier.Draws = draws
	}
	if retired := Retired(latest, earlier); len(retired) > 0 {
		earlier.Draws = slices.Concat(retired, slices.DeleteFunc(draws, func(draw release.Draw) bool {
			return len(draw.Places) > 0 && slices.ContainsFunc(retired, func(newer release.Draw) bool { return lands(newer, draw.Places[0]) })
		}))
	}
	if !failed {
		Roll(earlier, latest, nil)
	}
}

// stays reports whether a place keeps its present value through a rollback.
func stays(draw release.Draw, place release.Place, current []release.Draw, failed bool) bool {
	return slices.ContainsFunc(current, func(other release.Draw) bool {
		replaced := slices.ContainsFunc(other.Places, func(p release.Place) bool { return p.Replaced != "" })
		switch {
		case !lands(other, place), other.Function == UnknownFunction, failed && replaced:
			return false
		case other.Args != "" && draw.Function != UnknownFunction:
			// A certificate for other names, or a hash of another of the user's passwords, goes back.
			return other.Args == draw.Args
		}
		return true
	})
}

func sameTexts(a, b release.Draw) bool {
	return a.Function == b.Function && len(a.Places) > 0 && slices.ContainsFunc(b.Places, func(place release.Place) bool {
		return place.Object == a.Places[0].Object && place.Path == a.Places[0].Path && string(place.Text) == string(a.Places[0].Text)
	})
}
