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
	r := restoration{
		draws: slices.Clone(DrawsOf(earlier)), current: slices.Clone(DrawsOf(latest)),
		target: newIndex(earlier), applied: newIndex(latest), cluster: indexOf(live),
	}
	r.current = slices.DeleteFunc(r.current, func(draw release.Draw) bool {
		return draw.Function == UnknownFunction || failed && slices.ContainsFunc(draw.Places, func(p release.Place) bool { return p.Replaced != "" })
	})
	changed := false
	// A certificate or a hash goes with the generated values that it was made from, so those are settled first.
	for _, follows := range []bool{false, true} {
		moved := changed
		for i := range r.draws {
			if r.draws[i].Follows == follows {
				changed = r.restore(&r.draws[i], moved) || changed
			}
		}
	}
	retired := Retired(latest, &release.Release{Info: earlier.Info, Components: earlier.Components})
	if changed || len(retired) > 0 {
		earlier.Draws = slices.Concat(retired, slices.DeleteFunc(r.draws, func(draw release.Draw) bool {
			return len(draw.Places) > 0 && slices.ContainsFunc(retired, func(newer release.Draw) bool { return lands(newer, draw.Places[0]) })
		}))
	}
	if !failed {
		Roll(earlier, latest, nil)
	}
}

// restoration is the draws and the objects of both revisions, and the cluster's objects.
type restoration struct {
	draws, current           []release.Draw
	target, applied, cluster index
}

// restore gives a draw's places their present texts, and reports whether any has another. Moved means that a draw which it may follow has.
func (r restoration) restore(draw *release.Draw, moved bool) bool {
	i := slices.IndexFunc(r.current, func(other release.Draw) bool {
		return slices.ContainsFunc(draw.Places, func(place release.Place) bool { return continues(other, *draw, place) })
	})
	if i < 0 {
		return false
	}
	current := r.current[i]
	// A certificate for other names, or a hash of another of the user's passwords, goes back.
	if current.Args != "" && draw.Args != "" && current.Args != draw.Args && !moved {
		return false
	}
	texts, renamed := make([]string, len(draw.Places)), map[string]string{}
	for n, place := range draw.Places {
		if texts[n] = r.present(place, draw.Subject); !place.Derived && texts[n] != "" && texts[n] != string(place.Text) {
			renamed[string(place.Text)] = texts[n]
		}
	}
	places, changed := slices.Clone(draw.Places), false
	for n, place := range places {
		field, has := r.target.field(place)
		if texts[n] == "" && !place.Derived {
			// The place is gone from the cluster, and comes back as a copy of the others.
			texts[n] = renamed[string(place.Text)]
		}
		// What is derived may differ for another reason, such as a user's name that was hashed with it.
		same := place.Derived && len(renamed) == 0 && current.Value == draw.Value && slices.ContainsFunc(current.Places, func(p release.Place) bool { return string(p.Text) == texts[n] && p.Rendered == "" })
		if !has || same || texts[n] == "" || texts[n] == string(place.Text) {
			continue
		}
		field.Set(strings.ReplaceAll(field.Text, string(place.Text), texts[n]))
		delete(r.target.fields, place.Object)
		places[n].Text, changed = []byte(texts[n]), true
	}
	if changed {
		draw.Places, draw.Value, draw.Args = places, current.Value, current.Args
	}
	return changed
}

// continues reports whether a later draw is the one that has an earlier one's place now.
func continues(later, earlier release.Draw, at release.Place) bool {
	return slices.ContainsFunc(later.Places, func(place release.Place) bool {
		if place.Object != at.Object || place.Path != at.Path {
			return false
		}
		// A record of format 1 says nothing more of a draw.
		told := earlier.Function != UnknownFunction && (earlier.Subject != "" || at.Label != "" || at.Derived)
		return !told || place.Derived == at.Derived && later.Subject == earlier.Subject
	})
}

// present returns what stands for a place's text in the cluster, or else in the latest revision. It is empty if nothing does.
func (r restoration) present(place release.Place, subject string) string {
	field, _ := r.target.field(place)
	now, exists := r.cluster.field(place)
	if !exists {
		now, _ = r.applied.field(place)
	}
	if now.Text == field.Text {
		return string(place.Text)
	}
	if pattern, ok := patternOf(field.Text, place, subject, r.draws); ok {
		if span, found := pattern.Find(now.Text); found {
			return span.In(now.Text)
		}
	}
	return ""
}
