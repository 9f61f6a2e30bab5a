package chart

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// rosterAnnotation has, as JSON, the subjects of each field that is a bare list of generated values, with "" for an item that was given. It is stored.
const rosterAnnotation = "davit.dev/generated-for"

// learnLists works out whom the items of a bare list of values were generated for, where no record says.
// The object may say. If not, the application must be given the names too, in some field, and what that field had gives their order.
func (p *past) learnLists(ctx context.Context, s *survey) error {
	lists := map[place][]*call{}
	var places []landing
	for _, c := range s.calls {
		for _, l := range s.landings[c] {
			told := slices.ContainsFunc(p.recorded[l.place], func(r record) bool { return r.gen.Subject != "" })
			if pattern := s.pattern(l); c.subject == "" || l.form == nil || told || pattern.Label() != "" || pattern.Named() {
				continue
			}
			if lists[l.place] = append(lists[l.place], c); len(lists[l.place]) == 1 {
				places = append(places, l)
			}
		}
	}
	for _, l := range places {
		if err := p.learnList(ctx, s, l, lists[l.place]); err != nil {
			return err
		}
	}
	return nil
}

func (p *past) learnList(ctx context.Context, s *survey, l landing, calls []*call) error {
	if err := p.read(ctx, s.rendering, l.document); err != nil {
		return err
	}
	if err := p.readSaved(ctx, l.object); err != nil {
		return err
	}
	if slices.ContainsFunc(p.recorded[l.place], func(r record) bool { return r.gen.Subject != "" }) {
		return nil
	}
	items := generated.Items(p.text(l.place))
	names, err := p.namesOf(ctx, s, l, calls, items)
	if err != nil {
		return err
	}
	for i, name := range names {
		if name == "" {
			continue
		}
		gen := &release.GeneratedValue{Function: calls[0].function, Subject: name}
		for _, at := range s.placesOf(calls) {
			if at == l.place || p.text(at) == items[i] || p.appliedText(at) == items[i] {
				others := slices.DeleteFunc(p.recorded[at], func(r record) bool { return r.gen.Subject == "" })
				p.recorded[at] = append(others, record{gen: gen, Place: release.Place{Object: at.object, Path: at.path, Text: []byte(items[i])}})
			}
		}
	}
	return nil
}

// namesOf returns whom the items of a list were generated for, or nil.
func (p *past) namesOf(ctx context.Context, s *survey, l landing, calls []*call, items []string) ([]string, error) {
	var noted map[string][]string
	_ = json.Unmarshal([]byte(p.liveFields[l.object]["metadata.annotations."+rosterAnnotation].Text), &noted) // Most objects have none.
	if len(noted[l.path]) == len(items) {
		return noted[l.path], nil
	}
	if len(items) == 1 && len(calls) == 1 || len(calls) == 1 && len(items[0]) != l.span.End-l.span.Start {
		return nil, nil
	}
	names, err := p.formerSubjects(ctx, s, calls, len(items))
	if names == nil && len(p.applied) == 0 && len(items) == len(generated.Items(s.text(l))) {
		p.doubts[l.place] = GeneratedValueConflict.On(l.object.String(), "%s is a list of generated values, and nothing says whom each was generated for", l.path).
			WithFix("If it was for %s, in that order, add %s. Otherwise set the values that are in use in the chart's values.",
				prose.Some(subjectsOf(calls), 5), GeneratedValueConflict.Allow(l.object.String()))
	}
	return names, err
}

func subjectsOf(calls []*call) (subjects []string) {
	for _, c := range calls {
		subjects = append(subjects, c.subject)
	}
	return subjects
}

// noteRosters writes on each object whom the items of its bare lists are for, so that this outlives the record.
// A rerun adds none, since it must write nothing.
func (g *generation) noteRosters(result *settled) {
	rosters, rendered := map[release.Ref]map[string][]string{}, result.documentsByRef()
	for _, gen := range result.generated {
		for _, at := range gen.Places {
			if gen.Subject == "" || at.Label != "" || at.Derived || gen.Args != "" {
				continue
			}
			items := generated.Items(result.fieldsOf(rendered[at.Object])[at.Path].Text)
			i := slices.Index(items, string(at.Text))
			if i < 0 || len(items) == 1 && namesSubject(at, gen.Subject) {
				continue
			}
			if rosters[at.Object] == nil {
				rosters[at.Object] = map[string][]string{}
			}
			if rosters[at.Object][at.Path] == nil {
				rosters[at.Object][at.Path] = make([]string, len(items))
			}
			rosters[at.Object][at.Path][i] = gen.Subject
		}
	}
	for ref, i := range rendered {
		applied := g.past.applied[ref]
		if rosters[ref] == nil || g.rerun && applied != nil && applied.GetAnnotations()[rosterAnnotation] == "" {
			continue
		}
		object := result.Documents[i].Object
		if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); annotations == nil {
			object.SetAnnotations(map[string]string{})
		}
		_ = unstructured.SetNestedField(object.Object, toJSON(rosters[ref]), "metadata", "annotations", rosterAnnotation) // Malformed metadata is reported later.
	}
}

// namesSubject reports whether a place has a subject as a word in its key or in its object's name.
func namesSubject(at release.Place, subject string) bool {
	return regexp.MustCompile(`(?:^|[^[:alnum:]])` + regexp.QuoteMeta(strings.ToValidUTF8(subject, "")) + `(?:$|[^[:lower:][:digit:]])`).MatchString(at.Object.Name + "/" + at.Path)
}

// placesOf returns the places that have the results of some calls as they are, each once.
func (s *survey) placesOf(calls []*call) []place {
	var places []place
	for _, c := range calls {
		for _, l := range s.landings[c] {
			if l.form != nil && !slices.Contains(places, l.place) {
				places = append(places, l.place)
			}
		}
	}
	return places
}

// formerSubjects finds a field that lists the calls' subjects, and returns what it listed before if those were count many.
func (p *past) formerSubjects(ctx context.Context, s *survey, calls []*call, count int) ([]string, error) {
	subjects := subjectsOf(calls)
	for i := range s.Documents {
		for path, field := range s.fieldsOf(i) {
			if !strings.Contains(field.Text, subjects[0]) || !slices.Equal(generated.Items(field.Text), subjects) {
				continue
			}
			if err := p.read(ctx, s.rendering, i); err != nil {
				return nil, err
			}
			if before := generated.Items(p.text(place{s.ref(i), path})); len(before) == count {
				return before, nil
			}
		}
	}
	return nil, nil
}

// reassigned returns the texts that put right a list which the chart keeps by looking it up, while its subjects have changed places.
func (g *generation) reassigned(ctx context.Context, anew *survey, filled map[place]bool) (map[place]string, error) {
	if err := g.past.learnLists(ctx, anew); err != nil {
		return nil, err
	}
	var lists []place
	for _, c := range anew.calls {
		// A copy of an item may be kept by its index too.
		listed := slices.ContainsFunc(anew.landings[c], func(l landing) bool {
			return len(g.past.recorded[l.place]) > 1 || !anew.pattern(l).Alone() || g.past.isNewAccount(anew, c, priorValue{landing: l, record: g.past.recordOf(anew, c, l)})
		})
		for _, l := range anew.landings[c] {
			if c.subject == "" || !listed || filled[l.place] || !g.own[l.object] {
				continue
			}
			text := generated.FieldsOf(g.past.lookups.seen[l.object])[l.path].Text
			if span, found := anew.pattern(l).Find(text); found && slices.ContainsFunc(g.past.recorded[l.place], func(r record) bool {
				return differ(r.gen.Subject, c.subject) && (string(r.Text) == span.In(text) || slices.Contains(generated.Items(span.In(text)), string(r.Text)))
			}) {
				lists = append(lists, l.place)
			}
		}
	}
	texts := map[place]string{}
	if len(lists) == 0 {
		return texts, nil
	}
	again := g.settler
	again.job, again.regenerate = anew.job, nil
	right, err := again.settle(ctx)
	if err != nil {
		return nil, err
	}
	for _, landings := range right.survey.landings {
		if !slices.ContainsFunc(landings, func(l landing) bool { return slices.Contains(lists, l.place) }) {
			continue
		}
		for _, l := range landings {
			if generated.HasKeys(l.object) && !filled[l.place] {
				texts[l.place] = right.fieldsOf(l.document)[l.path].Text
			}
		}
	}
	return texts, nil
}
