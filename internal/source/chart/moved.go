package chart

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

var containerName = regexp.MustCompile(`[cC]ontainers\[[^\]]*\]`)

// followContainer has a landing in a container that was renamed take over the past of the same field under the old name.
// The object must have been read.
func (p *past) followContainer(s *survey, l landing) {
	if p.text(l.place) != "" || !containerName.MatchString(l.path) {
		return
	}
	live := p.liveFields[l.object]
	former := slices.DeleteFunc(slices.Collect(maps.Keys(live)), func(path string) bool {
		return containerName.ReplaceAllString(path, "") != containerName.ReplaceAllString(l.path, "") || s.fieldsOf(l.document)[path].Text != ""
	})
	if len(former) == 1 {
		live[l.path], p.recorded[l.place] = live[former[0]], p.recorded[place{l.object, former[0]}]
	}
}

// exchanged warns when a chart loses a generated value and gains a new one. It may be one value
// that the chart has moved or renamed, and nothing shows that. Items of a list come and go by their names.
func (p *past) exchanged(s *survey, choices map[*call]choice) (found finding.List) {
	fresh, kept := freshPlaces(s, choices), map[string]bool{}
	for _, c := range s.calls {
		for _, h := range choices[c].priors {
			if kept[h.text] = true; h.record != nil {
				kept[string(h.record.Text)] = true
			}
		}
	}
	for _, gen := range p.generatedValues {
		for _, at := range gen.Places {
			if kept[string(at.Text)] || gen.Subject != "" || gen.Function == generated.UnknownFunction ||
				p.appliedText(place{at.Object, at.Path}) == "" || s.hasText(at) {
				continue
			}
			if len(fresh) > 0 {
				var f finding.Finding
				f, fresh = dropped(s, at, fresh)
				found = append(found, f)
			} else if s.isGiven(gen, at) {
				found = append(found, GeneratedValueDropped.On(at.Object.String(), "%s had a generated value, and the chart now gives another", describePlace(at.Path, at.Label)).
					WithFix("If the generated one is in use, set it in the chart's values."))
			}
		}
	}
	return found
}

// isGiven reports whether a value's only place stays, with nothing generated in it. The engine saves what a Secret or a ConfigMap loses so.
func (s *survey) isGiven(gen release.GeneratedValue, at release.Place) bool {
	i, rendered := s.documentsByRef()[at.Object]
	return rendered && len(gen.Places) == 1 && !generated.HasKeys(at.Object) && !generated.IsPodAnnotation(at.Path) && s.fieldsOf(i)[at.Path].Text != "" &&
		!s.lands(place{at.Object, at.Path}, func(*call, landing) bool { return true })
}

// freshPlaces returns the places that get a new value, apart from the items of a loop.
func freshPlaces(s *survey, choices map[*call]choice) (fresh []priorValue) {
	for _, c := range s.calls {
		for _, h := range choices[c].priors {
			if h.text == "" && h.record == nil && !h.unclear && c.subject == "" && !c.isBound() && choices[c].value == "" {
				fresh = append(fresh, h)
			}
		}
	}
	return fresh
}

// dropped pairs a place that is lost with the likeliest of some new ones, and returns those of other objects.
func dropped(s *survey, lost release.Place, fresh []priorValue) (finding.Finding, []priorValue) {
	gained := fresh[max(slices.IndexFunc(fresh, func(h priorValue) bool { return h.object == lost.Object }), 0)]
	where := describePlace(gained.path, s.pattern(gained.landing).Label())
	if gained.object != lost.Object {
		where += " of " + gained.object.Kind + "/" + gained.object.Name
	}
	f := GeneratedValueDropped.On(lost.Object.String(), "the chart no longer generates %s, and generates a new value for %s", describePlace(lost.Path, lost.Label), where).
		WithFix("If they are one and the same, copy the value to its new place first, or set it in the chart's values.")
	return f, slices.DeleteFunc(fresh, func(h priorValue) bool { return h.object == gained.object })
}

// passedOn warns of what a change to a list of users does unseen: a key that an index names goes to another user
// with its value, or a user gets a new value while a value that was given leaves the same list.
func (p *past) passedOn(s *survey, choices map[*call]choice) (found finding.List) {
	for _, c := range s.calls {
		for _, h := range choices[c].priors {
			if h.anothers() && slices.Contains(choices[c].kept, h) {
				f := GeneratedValueKept.On(h.object.String(), "%s was generated for %s, and stays although it is now for %s", h.path, h.record.gen.Subject, c.subject)
				found = append(found, withRegenerate(f, h))
			} else if p.isRelabelled(s, c, h) && slices.Contains(choices[c].kept, h) {
				f := GeneratedValueKept.On(h.object.String(), "%s keeps a generated value, although the name before it changes", h.path)
				found = append(found, withRegenerate(f, h))
			} else if user := p.renamedUser(s, h); user != "" && !c.isBound() && slices.Contains(choices[c].kept, h) {
				found = append(found, withRegenerate(GeneratedValueKept.On(h.object.String(), "%s keeps its generated value, although %s changes", h.path, user), h))
			} else if c.function == "genPrivateKey" && h.form == forms[0] && firstLine(h.text) != firstLine(h.written(c)) && slices.Contains(choices[c].kept, h) {
				found = append(found, withRegenerate(GeneratedValueKept.On(h.object.String(), "%s keeps its key, although the chart now generates another type", h.path), h))
			} else if h.text == "" && !h.unclear && h.form != nil && c.subject != "" && p.losesGivenItem(s, h.landing) {
				found = append(found, GeneratedValueDropped.On(h.object.String(), "%s loses an item that was given, and gets a new value for %s", h.path, c.subject).
					WithFix("If that was the value of %s, keep it in the chart's values.", c.subject))
			}
		}
	}
	return found
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// isRelabelled reports whether the chart's values have changed the word before a value or its heading, which is likely a user's name.
func (p *past) isRelabelled(s *survey, c *call, h priorValue) bool {
	if h.record == nil || h.record.gen.Site != p.siteOf(c) {
		return false
	}
	was, now := lastWord.FindString(h.record.Label), lastWord.FindString(s.pattern(h.landing).Label())
	return was != now && was != "" && now != "" || differ(h.record.Section, s.pattern(h.landing).Address().Section)
}

// renamedUser returns the key beside a value that says whose it is, if the run changes that.
func (p *past) renamedUser(s *survey, h priorValue) string {
	fields := s.fieldsOf(h.document)
	user := place{h.object, generated.UserBeside(fields, h.path)}
	if was := p.text(user); was == "" || was == fields[user.path].Text || s.lands(user, func(*call, landing) bool { return true }) {
		return ""
	}
	return user.path
}

// repeated blocks where two calls would take one value that a text had once. Whose it is, is then a guess.
func (p *past) repeated(s *survey, choices map[*call]choice) (found finding.List) {
	type claim struct {
		place
		text string
	}
	taken := map[claim]priorValue{}
	for _, c := range s.calls {
		for _, h := range choices[c].kept {
			if h.form == nil || len(h.text) < generated.Distinctive || strings.Count(p.text(h.place), h.text) != 1 {
				continue
			}
			if first, has := taken[claim{h.place, h.text}]; has && !slices.Contains(choices[c].kept, first) {
				found = append(found, conflict(h, "has one generated value where the chart now wants two, and davit cannot tell whose it is", setThem))
			}
			taken[claim{h.place, h.text}] = h
		}
	}
	return found
}

func (p *past) losesGivenItem(s *survey, l landing) bool {
	return s.pattern(l).Label() == "" && !s.pattern(l).Named() && p.isAsRendered(l.place) && slices.ContainsFunc(generated.Items(p.text(l.place)), func(item string) bool {
		return !strings.Contains(s.text(l), item) && p.wasGiven(l.place, item)
	})
}

// hasText reports whether a recorded value is in its object still, as when the chart looks it up or is given it.
func (s *survey) hasText(at release.Place) bool {
	i, rendered := s.documentsByRef()[at.Object]
	return rendered && slices.ContainsFunc(slices.Collect(maps.Values(s.fieldsOf(i))), func(field generated.Field) bool {
		return strings.Contains(field.Text, string(at.Text))
	})
}

// describePlace gives only a label's last word, since the rest of its line may be secret.
func describePlace(path, label string) string {
	if word := lastWord.FindString(label); word != "" {
		return path + " (" + word + ")"
	}
	return path
}

var lastWord = regexp.MustCompile(`[\w.-]+$`)
