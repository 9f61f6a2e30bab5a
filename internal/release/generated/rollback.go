package generated

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Keys of a chart's Generated.
const (
	// DataKey has a hash of the data that its pods' checksums are of.
	DataKey = "data"
	// RevisionKey has the revision that its templates saw, and HighestKey a later one that was rolled back.
	RevisionKey = "revision"
	HighestKey  = "highest"
)

// Restore changes an earlier Release, to which an install is rolled back, so that each place that
// is generated both there and in the latest keeps the value that it has now. Live has the objects
// that exist. If the latest has failed, the values that it replaced come back.
func Restore(earlier, latest *release.Release, failed bool, live map[release.Ref]*unstructured.Unstructured) {
	r := restoration{
		values: slices.Clone(ValuesOf(earlier)), current: slices.Clone(ValuesOf(latest)),
		target: newIndex(earlier), applied: newIndex(latest), cluster: indexOf(live),
	}
	r.current = slices.DeleteFunc(r.current, func(gen release.GeneratedValue) bool {
		return gen.Function == UnknownFunction || failed && replaces(gen)
	})
	if len(earlier.GeneratedValues) == 0 && len(r.values) > 0 && len(latest.GeneratedValues) > 0 {
		r.values = r.borrowed()
	}
	changed, returning := false, r.certificatesForOtherNames()
	// A certificate or a hash goes with the generated values that it was made from, so those are settled first.
	for _, follows := range []bool{false, true} {
		moved := changed
		for i := range r.values {
			if r.values[i].Follows == follows && !returning[i] {
				changed = r.restore(&r.values[i], moved) || changed
			}
		}
	}
	if changed {
		r.keepChecksums()
		earlier.Generated = maps.Clone(earlier.Generated)
		maps.DeleteFunc(earlier.Generated, func(key, _ string) bool { return path.Base(key) == DataKey })
	}
	retired := Retired(latest, &release.Release{Info: earlier.Info, Components: earlier.Components})
	if changed || len(retired) > 0 {
		earlier.GeneratedValues = slices.Concat(retired, slices.DeleteFunc(r.values, func(gen release.GeneratedValue) bool {
			return len(gen.Places) > 0 && slices.ContainsFunc(retired, func(newer release.GeneratedValue) bool { return Lands(newer, gen.Places[0]) })
		}))
	}
	keepRevisions(earlier, latest)
	if !failed {
		Roll(earlier, latest, nil, nil)
	}
}

// keepRevisions notes the highest revision that each chart's templates have seen, so that none is used twice.
func keepRevisions(earlier, latest *release.Release) {
	state := maps.Clone(earlier.Generated)
	for key := range earlier.Generated {
		if prefix, isRevision := strings.CutSuffix(key, RevisionKey); isRevision && path.Base(key) == RevisionKey {
			if highest := HighestRevision(latest.Generated, prefix); highest > HighestRevision(state, prefix) {
				state[prefix+HighestKey] = strconv.Itoa(highest)
			}
		}
	}
	earlier.Generated = state
}

// HighestRevision returns the highest revision that a chart's templates have seen. In a stack, its keys have a prefix.
func HighestRevision(state map[string]string, prefix string) int {
	revision, _ := strconv.Atoi(state[prefix+RevisionKey]) // A key that is missing is 0.
	highest, _ := strconv.Atoi(state[prefix+HighestKey])
	return max(revision, highest)
}

// Departed returns the generated values of an earlier Release whose objects the latest lacks.
func Departed(earlier, latest *release.Release) []release.GeneratedValue {
	objects := Objects(latest)
	return slices.DeleteFunc(slices.Clone(ValuesOf(earlier)), func(gen release.GeneratedValue) bool {
		return !slices.ContainsFunc(gen.Places, func(place release.Place) bool { return objects[place.Object] == nil })
	})
}

// KeepEdits gives a Release what the cluster has at the places of some of its generated values. Recorded is another copy of it, with just those.
func KeepEdits(rel, recorded *release.Release, live map[release.Ref]*unstructured.Unstructured) {
	r := restoration{values: slices.Clone(ValuesOf(rel)), current: recorded.GeneratedValues, target: newIndex(rel), applied: newIndex(recorded), cluster: indexOf(live)}
	for i := range r.values {
		if r.cluster.hasEdited(r.values[i]) && r.restore(&r.values[i], false) {
			rel.GeneratedValues = r.values
		}
	}
}

// Edited reports whether someone has changed a generated value since a Release was applied.
func Edited(rel *release.Release, live map[release.Ref]*unstructured.Unstructured) bool {
	return slices.ContainsFunc(ValuesOf(rel), indexOf(live).hasEdited)
}

func (x index) hasEdited(gen release.GeneratedValue) bool {
	return slices.ContainsFunc(gen.Places, func(place release.Place) bool {
		field, has := x.field(place)
		return has && !place.Derived && !strings.Contains(field.Text, string(place.Text))
	})
}

// Outdated returns the keys that are made from a value which someone has edited since a Release was applied. Only a render can fix them.
func Outdated(latest *release.Release, live map[release.Ref]*unstructured.Unstructured) []release.Place {
	cluster := indexOf(live)
	edited := cluster.hasEdited
	var outdated []release.Place
	for _, gen := range latest.GeneratedValues {
		follows := gen.Follows && !edited(gen) && slices.ContainsFunc(latest.GeneratedValues, edited)
		for _, place := range gen.Places {
			if field, _ := cluster.field(place); (follows || edited(gen)) && strings.Contains(field.Text, string(place.Text)) {
				outdated = append(outdated, place)
			}
		}
	}
	return outdated
}

// restoration is the generated values and the objects of both revisions, and the cluster's objects.
type restoration struct {
	values, current          []release.GeneratedValue
	target, applied, cluster index
}

// borrowed returns the generated values of an earlier revision of format 1, as far as the latest's show where its values stand.
func (r restoration) borrowed() []release.GeneratedValue {
	var gens []release.GeneratedValue
	for _, gen := range r.current {
		var places []release.Place
		for _, place := range gen.Places {
			now, _ := r.applied.field(place)
			was, _ := r.target.field(place)
			if entry, isEntry := entryLike(string(place.Text), was.Text); isEntry {
				if place.Text, place.Replaced = []byte(entry), ""; entry != "" {
					places = append(places, place)
				}
			} else if pattern, ok := patternOf(now.Text, place, gen.Subject, r.current); ok && (pattern.Named() || pattern.Label() != "" || pattern.Whole()) {
				if span, found := pattern.Find(was.Text); found && !r.isNeighbours(gen, span.In(was.Text)) {
					place.Text, place.Start, place.Replaced = []byte(span.In(was.Text)), span.Start, ""
					places = append(places, place)
				}
			}
		}
		if gen.Places, gen.Value = places, ""; len(places) > 0 {
			gens = append(gens, gen)
		}
	}
	for _, gen := range r.values {
		if len(gen.Places) == 0 || !slices.ContainsFunc(gens, func(other release.GeneratedValue) bool { return Lands(other, gen.Places[0]) }) {
			gens = append(gens, gen)
		}
	}
	return gens
}

// isNeighbours reports whether a value belongs to another item of the list that gen is in, so that a place which had it was that item's.
func (r restoration) isNeighbours(gen release.GeneratedValue, value string) bool {
	return len(gen.Places) > 1 && slices.ContainsFunc(r.current, func(other release.GeneratedValue) bool {
		return other.Subject != gen.Subject && slices.ContainsFunc(other.Places, func(at release.Place) bool { return string(at.Text) == value && Lands(gen, at) })
	})
}

// restore gives a generated value's places their present texts, and reports whether any changed.
// moved means that a value from which it may be derived has changed.
func (r restoration) restore(gen *release.GeneratedValue, moved bool) bool {
	current, found := r.successor(*gen)
	if !found || r.isAnothers(*gen, current) {
		return false
	}
	// A certificate for other names, or a hash of another of the user's passwords, goes back.
	unknown := (gen.Args == "" || gen.Value == "") && !current.Follows && !strings.HasPrefix(current.Function, "gen")
	if current.Args != "" && (gen.Args != "" && current.Args != gen.Args && !moved || unknown) {
		return false
	}
	texts, renamed := make([]string, len(gen.Places)), map[string]string{}
	for n, place := range gen.Places {
		if texts[n] = withUserOf(string(place.Text), r.present(*gen, place, current)); !place.Derived && texts[n] != "" && texts[n] != string(place.Text) {
			renamed[string(place.Text)] = texts[n]
		}
	}
	places, changed := slices.Clone(gen.Places), false
	for n, place := range places {
		field, has := r.target.field(place)
		if texts[n] == "" && !place.Derived {
			// The place is gone from the cluster, and comes back as a copy of the others.
			texts[n] = renamed[string(place.Text)]
		}
		// What is derived may differ for another reason, such as a user's name that was hashed with it.
		same := place.Derived && !place.Stale && len(renamed) == 0 && current.Value == gen.Value && slices.ContainsFunc(current.Places, func(p release.Place) bool { return string(p.Text) == texts[n] && p.Rendered == "" })
		if !has || same || texts[n] == "" || texts[n] == string(place.Text) {
			continue
		}
		field.Set(replace(field.Text, place, texts[n]))
		delete(r.target.fields, place.Object)
		places[n].Text, changed = []byte(texts[n]), true
		places[n].Stale = place.Recipe != "" && slices.ContainsFunc(current.Places, func(p release.Place) bool {
			return p.Object == place.Object && p.Path == place.Path && p.Recipe != "" && p.Recipe != place.Recipe
		})
	}
	r.renameCopies(renamed)
	if changed {
		gen.Places, gen.Value, gen.Args = places, current.Value, current.Args
	}
	return changed
}

// isAnothers reports whether a place has got a new password and a new user since gen was generated. The earlier user then gets gen back.
func (r restoration) isAnothers(gen, current release.GeneratedValue) bool {
	return slices.ContainsFunc(gen.Places, func(place release.Place) bool {
		earlier, now := r.target.of(place.Object), r.applied.of(place.Object)
		user := release.Place{Object: place.Object, Path: UserBeside(earlier, place.Path)}
		return user.Path != "" && now[user.Path].Text != "" && now[user.Path].Text != earlier[user.Path].Text && Lands(current, place) &&
			now[place.Path].Text != earlier[place.Path].Text && !slices.ContainsFunc(r.values, func(other release.GeneratedValue) bool { return Lands(other, user) })
	})
}

// renameCopies gives the present values to the fields that no generated value has, and that got them by a lookup.
func (r restoration) renameCopies(renamed map[string]string) {
	for old, now := range renamed {
		for ref := range r.target.objects {
			for path, field := range r.target.of(ref) {
				if len(old) >= Distinctive && strings.Contains(field.Text, old) &&
					!slices.ContainsFunc(r.values, func(gen release.GeneratedValue) bool { return Lands(gen, release.Place{Object: ref, Path: path}) }) {
					field.Set(strings.ReplaceAll(field.Text, old, now))
					delete(r.target.fields, ref)
				}
			}
		}
	}
}

// successor returns the latest revision's generated value in an earlier one's places. Among several in one text, it goes by the value or the label.
func (r restoration) successor(gen release.GeneratedValue) (release.GeneratedValue, bool) {
	sharing := func(all []release.GeneratedValue, alike func(a, b release.Place) bool) []release.GeneratedValue {
		return slices.DeleteFunc(slices.Clone(all), func(other release.GeneratedValue) bool {
			return !slices.ContainsFunc(gen.Places, func(place release.Place) bool {
				return continues(other, gen, place) && slices.ContainsFunc(other.Places, func(p release.Place) bool {
					return p.Object == place.Object && p.Path == place.Path && alike(p, place)
				})
			})
		})
	}
	for _, alike := range []func(a, b release.Place) bool{
		// Two short texts may be equal by chance.
		func(a, b release.Place) bool {
			return string(a.Text) == string(b.Text) && (len(a.Text) >= Distinctive || a.Start == b.Start && a.Label == b.Label)
		},
		func(a, b release.Place) bool { return AddressOf(a) == AddressOf(b) },
		func(a, b release.Place) bool {
			return AddressOf(a) == AddressOf(b) && len(a.Text) < Distinctive && a.Start == b.Start
		},
		func(a, b release.Place) bool { return a.Label == b.Label },
		func(release.Place, release.Place) bool { return true },
	} {
		if later := sharing(r.current, alike); len(later) == 1 && len(sharing(r.values, alike)) <= 1 {
			return later[0], !r.apart(gen, later[0])
		}
	}
	return release.GeneratedValue{}, false
}

// apart reports whether an earlier generated value and a later one in the same text are for different things.
func (r restoration) apart(earlier, later release.GeneratedValue) bool {
	return earlier.Value != later.Value && earlier.Subject == "" && slices.ContainsFunc(earlier.Places, func(was release.Place) bool {
		return slices.ContainsFunc(later.Places, func(now release.Place) bool {
			if now.Object != was.Object || now.Path != was.Path {
				return false
			}
			before, _ := r.target.field(was)
			after, _ := r.applied.field(now)
			return Apart(AddressOf(was), before.Text, AddressOf(now), after.Text) ||
				OtherSite(earlier.Site, later.Site) && !AddressOf(was).Like(AddressOf(now))
		})
	})
}

// continues reports whether a later generated value is the one that has an earlier one's place now.
func continues(later, earlier release.GeneratedValue, at release.Place) bool {
	return slices.ContainsFunc(later.Places, func(place release.Place) bool {
		if place.Object != at.Object || place.Path != at.Path {
			return false
		}
		// A record of format 1 says nothing more of a generated value.
		if earlier.Function == UnknownFunction {
			return true
		}
		told := earlier.Subject != "" || at.Label != "" || at.Derived
		return later.Function == earlier.Function && (!told || place.Derived == at.Derived && later.Subject == earlier.Subject)
	})
}

// present returns the text of gen's place in the cluster, or else in the latest revision, given the value that is there now. It is empty if that is not there.
func (r restoration) present(gen release.GeneratedValue, place release.Place, current release.GeneratedValue) string {
	i := slices.IndexFunc(current.Places, func(p release.Place) bool { return p.Object == place.Object && p.Path == place.Path })
	if i < 0 {
		return ""
	}
	applied, _ := r.applied.field(place)
	now, exists := r.cluster.field(place)
	if !exists {
		now = applied
	}
	text := string(current.Places[i].Text)
	switch {
	case gen.Function == UnknownFunction && text != applied.Text:
		// All of the earlier text stands for its value, and only a part of this one does.
		return ""
	case now.Text == applied.Text:
		return asEarlier(gen, place, current, current.Places[i])
	}
	if edited, found := Counterpart(applied.Text, now.Text, current.Places[i], current, r.current); found {
		return edited
	}
	return text
}

// asEarlier returns the text of a later place, encoded as an earlier one is. That follows the words before it, such as "base64:".
func asEarlier(earlier release.GeneratedValue, was release.Place, later release.GeneratedValue, now release.Place) string {
	var before, after string
	if was.Label == now.Label || json.Unmarshal([]byte(earlier.Value), &before) != nil || json.Unmarshal([]byte(later.Value), &after) != nil {
		return string(now.Text)
	}
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	switch {
	case string(was.Text) == before && string(now.Text) == encoded(after):
		return after
	case string(was.Text) == encoded(before) && string(now.Text) == after:
		return encoded(after)
	}
	return string(now.Text)
}

// replace changes a place's text in that of its field.
func replace(text string, place release.Place, with string) string {
	if len(place.Text) >= Distinctive {
		return strings.ReplaceAll(text, string(place.Text), with)
	}
	from := max(startOf(place, text), 0)
	return text[:from] + strings.Replace(text[from:], string(place.Text), with, 1)
}

// keepChecksums spares pods a restart if what they read stays as it is: the earlier checksums are of values that do not come back.
func (r restoration) keepChecksums() {
	for ref := range r.target.objects {
		for path, field := range r.target.of(ref) {
			if _, isKey := KeyOf(path); isKey && HasKeys(ref) && r.applied.of(ref)[path].Text != field.Text {
				return
			}
		}
	}
	for ref := range r.target.objects {
		for path, field := range r.target.of(ref) {
			if now := r.applied.of(ref)[path].Text; now != "" && IsPodAnnotation(path) && IsChecksum(path, field.Text) {
				field.Set(now)
			}
		}
	}
}

func replaces(gen release.GeneratedValue) bool {
	return slices.ContainsFunc(gen.Places, func(place release.Place) bool { return place.Replaced != "" })
}
