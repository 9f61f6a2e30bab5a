package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// settler renders a chart so that each generated value stays in its place.
//
// It renders with fresh values and sees where they land, reads what those places contain,
// and renders again with that. So nothing depends on the order of the calls.
type settler struct {
	job  *job
	past *past
	// quiet means that nothing is known to have changed, so that not even a time may move.
	quiet bool
	// adopting means that Helm's values are being taken over, and no certificate is renewed.
	adopting   bool
	regenerate []Regenerate
	// fresh has each value that was generated, by call and arguments. A key takes long to make.
	fresh map[string]string
	// fixed has, by call, the results that are settled before any place is looked at.
	fixed map[string]string
}

// settled is a render whose generated values are those that their places already have.
type settled struct {
	*rendering
	survey    *survey
	generated []release.GeneratedValue
	// kept is the generated values that were there before the run.
	kept     []release.GeneratedValue
	findings finding.List
	// hasNewValue means that some value in it is new, so that another plan would have another.
	hasNewValue bool
	// found means that some place had a value.
	found bool
}

func (s *settler) freshValue(c *call) (value string, err error) {
	key := c.key()
	if value = cmp.Or(s.fixed[c.id], s.fresh[key]); value == "" {
		value, err = c.invoke()
		s.fresh[key] = value
	}
	return value, err
}

func (s *settler) settle(ctx context.Context) (*settled, error) {
	// With no record, a time on a pod template may be one to keep.
	withTimes := s.quiet || len(s.past.applied) == 0
	first, err := s.job.survey(ctx, s.freshValue, withTimes)
	if err == nil && s.fix(first) {
		first, err = s.job.survey(ctx, s.freshValue, withTimes)
	}
	if err != nil {
		return nil, err
	}
	choices, err := s.chooseAll(ctx, first)
	if err != nil {
		return nil, err
	}
	final, err := s.renderChosen(ctx, first, choices)
	if err != nil {
		return nil, err
	}
	result := &settled{rendering: final, survey: first, findings: slices.Concat(s.past.exchanged(first, choices), s.past.passedOn(first, choices), s.past.repeated(first, choices))}
	names := s.callNames(first)
	for _, c := range first.calls {
		ch, made := choices[c], cmp.Or(final.byID[c.id], c)
		gen := release.GeneratedValue{Function: c.function, Subject: c.subject, Site: s.past.siteOf(c), Value: made.value}
		if c.isBound() {
			gen.Args = made.argsHash()
			gen.Follows = slices.ContainsFunc(first.calls, func(other *call) bool { return uses(c, other) }) ||
				ch.recorded != nil && ch.recorded.Follows && ch.recorded.Args == gen.Args
		}
		result.findings = append(result.findings, ch.findings...)
		if i := slices.IndexFunc(ch.priors, func(h priorValue) bool { return h.whole || h.given && !c.isBound() }); i >= 0 && !s.quiet && len(ch.kept) > 0 {
			result.findings = append(result.findings, keptInstead(ch.priors[i]))
		}
		result.findings = append(result.findings, result.place(c, made, ch, &gen)...)
		if first.isTransient(c) || first.shaping[c] {
			gen.Call, gen.Places = names[c], nil
		}
		if gen.Call != "" || len(gen.Places) > 0 {
			result.generated = append(result.generated, gen)
		}
		result.found = result.found || slices.ContainsFunc(ch.priors, func(h priorValue) bool { return h.text != "" })
		result.hasNewValue = result.hasNewValue || made.value != ch.value && made.value != s.fixed[c.id] || len(first.landings[c]) > len(ch.priors)
	}
	result.findings = append(result.findings, s.past.vanished(result, choices, s.job.coalesced)...)
	return result, context.Cause(ctx)
}

// callNames identifies calls in a way that outlives most changes to a chart, for those that no place identifies.
func (s *settler) callNames(first *survey) map[*call]string {
	names, counts := map[*call]string{}, map[string]int{}
	for _, c := range first.calls {
		name := strings.Join([]string{s.job.Namespace, s.job.Name, c.file, c.function, c.label, c.subject}, "|")
		counts[name]++
		names[c] = fmt.Sprint(name, "#", counts[name])
	}
	return names
}

// fix settles the results that are parts of names, and on a quiet run the transient ones. It reports whether there were any.
func (s *settler) fix(first *survey) bool {
	names, taken := s.callNames(first), map[release.Ref]bool{}
	for i := range first.Documents {
		taken[first.ref(i)] = true
	}
	before := len(s.fixed)
	for _, c := range first.calls {
		if transient := first.isTransient(c); s.fixed[c.id] != "" || transient && !s.quiet || !transient && !first.shaping[c] {
			continue
		}
		if i := slices.IndexFunc(s.past.generatedValues, func(d release.GeneratedValue) bool { return d.Call == names[c] }); i >= 0 {
			s.fixed[c.id] = s.past.generatedValues[i].Value
		} else if part := s.past.partOfName(first, c, taken); part != "" && !c.readsClock() {
			s.fixed[c.id] = valueOf(c, map[string]string{"": part})
		}
	}
	return len(s.fixed) > before
}

func (s *settler) chooseAll(ctx context.Context, first *survey) (map[*call]choice, error) {
	if err := s.past.learnLists(ctx, first); err != nil {
		return nil, err
	}
	choices := map[*call]choice{}
	for _, c := range first.calls {
		if first.shaping[c] && !c.readsClock() || first.isTransient(c) && !s.quiet {
			continue
		}
		ch, err := s.choose(ctx, first, c)
		if err != nil {
			return nil, err
		}
		if ch.value == "" && len(ch.kept) == 0 {
			ch.value = s.past.unplaced(first, c)
		}
		if slices.ContainsFunc(ch.priors, func(h priorValue) bool { return asked(s.regenerate, h.place) }) {
			ch = choice{priors: ch.priors}
		}
		choices[c] = ch
	}
	return choices, nil
}

func (s *settler) choose(ctx context.Context, first *survey, c *call) (choice, error) {
	for _, l := range first.landings[c] {
		if generated.IsPodAnnotation(l.path) {
			continue
		}
		if err := s.past.read(ctx, first.rendering, l.document); err != nil {
			return choice{}, fmt.Errorf("read the generated values in %s: %w", l.object, err)
		}
		s.past.followContainer(first, l)
		if !c.isBound() && !isHook(first.Documents[l.document].Object) {
			if err := s.past.readSaved(ctx, l.object); err != nil {
				return choice{}, err
			}
		}
	}
	return s.past.choose(first, c), nil
}

var errNoKey = errors.New("the CA's key is not known")

// renderChosen renders with the chosen results. One that cannot be used is generated afresh in another try.
func (s *settler) renderChosen(ctx context.Context, first *survey, choices map[*call]choice) (*rendering, error) {
	for {
		if !slices.ContainsFunc(first.calls, func(c *call) bool { return choices[c].value != "" }) {
			// The survey's values have no signs, and texts that are put back would change its render under it.
			if slices.ContainsFunc(first.calls, func(c *call) bool { return c.hasSigns() || len(choices[c].kept) > 0 }) {
				return s.job.render(ctx, s.freshValue)
			}
			return first.rendering, nil
		}
		keyless := ""
		final, err := s.job.render(ctx, func(c *call) (string, error) {
			if same := first.byID[c.id]; same != nil && s.stands(first, same, c, choices) {
				return choices[same].value, nil
			}
			if authority := authorityOf(c); authority != nil && authority["Key"] == "" {
				keyless = authority["Cert"]
				return "", errNoKey
			}
			return s.freshValue(c)
		})
		// Someone's edit goes into a template only if it leaves the output's shape alone.
		unfit := func(c *call) bool { return !c.isBound() && !isPlain(choices[c].value) }
		if keyless != "" {
			unfit = func(c *call) bool { return partsOf(choices[c].value)["Cert"] == keyless }
		} else if err == nil {
			if _, reshaped := first.differences(final); !reshaped {
				return final, nil
			}
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		giveUp(choices, first.calls, unfit)
	}
}

// giveUp takes back the choices of the calls that are unfit, or of all if none is.
func giveUp(choices map[*call]choice, calls []*call, unfit func(*call) bool) {
	some := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return !unfit(c) })
	if len(some) == 0 {
		some = calls
	}
	for _, c := range some {
		ch := choices[c]
		ch.value, ch.standIn = ch.standIn, ""
		choices[c] = ch
	}
}

func isPlain(value string) bool {
	return strings.Trim(value, `"+/=_.-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz`) == ""
}

// stands reports whether the result chosen for a surveyed call is right for that call as it is made now.
func (s *settler) stands(first *survey, surveyed, now *call, choices map[*call]choice) bool {
	ch := choices[surveyed]
	if ch.value == "" || !now.isBound() {
		return ch.value != ""
	}
	parts := partsOf(ch.value)
	if slices.ContainsFunc(first.landings[surveyed], func(l landing) bool { return l.form != nil && parts[l.part] == "" }) ||
		!s.adopting && dueForRenewal(ch.value, surveyed.value, time.Now()) {
		return false
	}
	// What it was made from lands nowhere else, and the record does not have it.
	lost := slices.ContainsFunc(first.calls, func(parent *call) bool {
		return choices[parent].value == "" && slices.ContainsFunc(choices[parent].kept, func(h priorValue) bool { return first.covers(surveyed, h.landing) })
	})
	// An edited hash stays until the source has another password to hash.
	overtaken := !strings.HasPrefix(now.function, "gen") && slices.ContainsFunc(ch.priors, func(h priorValue) bool {
		return h.record != nil && h.record.gen.Args != "" && !h.record.gen.Follows && h.record.gen.Args != now.argsHash()
	})
	return ch.edited && !overtaken || ch.recorded != nil && ch.recorded.Args == now.argsHash() ||
		fits(now, ch.value, surveyed.value, lost) && (s.quiet || sameLifetime(ch.value, surveyed.value))
}

// covers reports whether a call's own result stands at a landing that is derived from another.
func (s *survey) covers(c *call, derived landing) bool {
	return derived.form == nil && slices.ContainsFunc(s.landings[c], func(l landing) bool {
		return l.form != nil && l.place == derived.place && l.span.Overlaps(derived.span)
	})
}
