package chart

import (
	"net/url"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/remedy"
)

const setThem = "Set the values that are in use in the chart's values, or edit the object to where the chart now has them"

// choice is what one call gives in place of a fresh value, so that its places keep theirs.
type choice struct {
	// value is the result as JSON. With none, the call generates a new one.
	value string
	// standIn is the recorded result, for a value that cannot go through a template.
	standIn string
	// priors is the value that each of its landings already has, and kept is those that must stay.
	priors, kept []priorValue
	// recorded is the entry in the record that has this value, if there is one.
	recorded *release.GeneratedValue
	// edited means that someone put the value there.
	edited   bool
	findings finding.List
}

// choose decides one call's result. It does no I/O: the objects of its landings have been read.
func (p *past) choose(s *survey, c *call) choice {
	var ch choice
	// A test's copy is as old as its last run, so it has no say beside any other place.
	inTest := func(l landing) bool {
		return slices.Equal(words(s.Documents[l.document].Object, hookAnnotation), []string{string(release.Test)})
	}
	onlyTests := !slices.ContainsFunc(s.landings[c], func(l landing) bool { return !inTest(l) })
	for _, l := range s.landings[c] {
		if !generated.IsPodAnnotation(l.path) && (onlyTests || !inTest(l)) {
			ch.priors = append(ch.priors, p.priorAt(s, c, l))
		}
	}
	inText := slices.ContainsFunc(ch.priors, func(h priorValue) bool { return h.form != nil })
	if i := slices.IndexFunc(ch.priors, func(h priorValue) bool { return h.unclear && (h.form != nil || !inText) }); i >= 0 && !c.isBound() {
		ch.findings = finding.List{conflict(ch.priors[i], "has generated values, and davit cannot tell which of them the chart now wants where", setThem)}
		return ch
	}
	claiming := claims(ch.priors)
	written := slices.DeleteFunc(slices.Clone(claiming), func(h priorValue) bool { return h.form == nil })
	derived := slices.DeleteFunc(claiming, func(h priorValue) bool { return h.form != nil })
	if len(written) > 0 {
		p.fromText(c, written, &ch)
	} else {
		fromRecord(c, derived, &ch)
		s.copyKept(c, &ch)
	}
	for _, h := range derived {
		// What is derived follows a value that someone has changed. It does not follow the chart to another generated value.
		if len(written) > 0 && !ch.edited && !c.isBound() && h.record != nil && h.record.gen.Value != "" && ch.recorded != nil && h.record.gen != ch.recorded {
			ch.findings = append(ch.findings, disagreement(written[0], h))
		}
	}
	return ch
}

// claims returns the prior values that decide a call's result.
func claims(all []priorValue) []priorValue {
	claiming := slices.DeleteFunc(slices.Clone(all), func(h priorValue) bool { return h.text == "" })
	// A place that passes from one subject to another keeps its value, unless that would carry it into the other's own places.
	if slices.ContainsFunc(all, func(h priorValue) bool { return !h.anothers() }) {
		claiming = slices.DeleteFunc(claiming, priorValue.anothers)
	}
	// A Job's copy is as old as its last run, and cannot be edited.
	if ran := func(h priorValue) bool { return h.object.RunsToCompletion() }; slices.ContainsFunc(claiming, func(h priorValue) bool { return !ran(h) && h.form != nil }) {
		claiming = slices.DeleteFunc(claiming, ran)
	}
	if slices.ContainsFunc(claiming, func(h priorValue) bool { return !h.stale() }) {
		claiming = slices.DeleteFunc(claiming, priorValue.stale)
	}
	return claiming
}

// fromText takes the value from places that have it as it is.
func (p *past) fromText(c *call, written []priorValue, ch *choice) {
	parts := map[string]string{}
	for _, part := range []string{"", "Cert", "Key"} {
		all := slices.DeleteFunc(slices.Clone(written), func(h priorValue) bool { return h.part != part })
		if c.isBound() && len(all) > 0 && all[0].object.IsCore("Secret") {
			// A controller may have put a CA bundle of its own elsewhere.
			all = slices.DeleteFunc(all, func(h priorValue) bool { return !h.object.IsCore("Secret") })
		}
		if len(all) == 0 {
			continue
		}
		text, against := agreed(all)
		if r := all[0].record; c.hasSigns() && r != nil && r.gen.Value != "" && !slices.ContainsFunc(all, func(h priorValue) bool {
			return h.record == nil || h.record.gen != r.gen || h.text != string(h.record.Text)
		}) {
			// However each place escapes it, they have the recorded value.
			text, against = partsOf(r.gen.Value)[""], nil
		} else if c.hasSigns() {
			text = unescaped(text, len(partsOf(c.value)[""]))
		}
		if against != nil {
			ch.findings = append(ch.findings, disagreement(all[0], *against))
		}
		parts[part] = text
	}
	ch.edited = slices.ContainsFunc(written, priorValue.edited)
	for i, gen := range p.generatedValues {
		if known := partsOf(gen.Value); gen.Function == c.function && gen.Value != "" && includes(known, parts) &&
			(ch.recorded == nil || written[0].record != nil && written[0].record.gen == &p.generatedValues[i]) {
			ch.recorded, ch.value = &p.generatedValues[i], gen.Value
		}
	}
	if !c.isBound() {
		ch.kept = written
		if r := written[0].record; r != nil && r.gen.Function == c.function {
			ch.standIn = r.gen.Value
		}
	}
	// A text that the chart's encoding cannot give has no value behind it, and is put back after the render.
	undecodable := !c.isBound() && parts[""] == ""
	if undecodable {
		ch.recorded, ch.value = nil, ""
	}
	if _, err := strconv.Atoi(parts[""]); ch.value == "" && !undecodable && (c.function != "randInt" || err == nil) && utf8.ValidString(parts[""]) {
		ch.value = valueOf(c, parts)
	} else if ch.value == "" {
		ch.value, ch.standIn = ch.standIn, ""
	}
}

func includes(all, some map[string]string) bool {
	for part, text := range some {
		if all[part] != text {
			return false
		}
	}
	return true
}

// agreed returns the value that gives each place its text, or else the first place's and one that it fails.
func agreed(all []priorValue) (first string, against *priorValue) {
	for n, source := range all {
		value, ok := source.form.read(source.text)
		i := slices.IndexFunc(all, func(h priorValue) bool { return h.text != source.text && !isEscaped(h.text, h.form.write(value)) })
		if ok && i < 0 {
			return value, nil
		}
		if n == 0 && i >= 0 {
			first, against = value, &all[i]
		}
	}
	return first, against
}

// isEscaped reports whether a text is a value as it is, or as a template function quotes it.
func isEscaped(text, value string) bool {
	for _, quoted := range []string{strconv.Quote(value), toJSON(value)} {
		if quoted == text || quoted[1:len(quoted)-1] == text {
			return true
		}
	}
	return slices.Contains([]string{value, url.QueryEscape(value), toYAML(value)}, text)
}

// unescaped returns the value of a given length that a text is a quoted form of, or else the text.
func unescaped(text string, length int) string {
	query, _ := url.QueryUnescape(text) // An error gives no value of that length.
	for _, value := range []string{text, query, partsOf(text)[""], partsOf(`"` + text + `"`)[""]} {
		if len(value) == length && isEscaped(text, value) {
			return value
		}
	}
	return text
}

// fromRecord is for a value that only the record can give again. Where that fails, its places get their texts back.
func fromRecord(c *call, derived []priorValue, ch *choice) {
	for _, h := range derived {
		switch {
		case h.record == nil || h.record.gen.Function != c.function || h.record.gen.Value == "":
		case ch.recorded == nil:
			ch.recorded, ch.value = h.record.gen, h.record.gen.Value
		case ch.recorded != h.record.gen:
			// It is rendered from the first, so the text of this one is put back.
			ch.kept = append(ch.kept, h)
			continue
		}
		if h.record == nil || h.record.gen != ch.recorded || h.text != string(h.record.Text) || h.record.Rendered != "" {
			ch.kept = append(ch.kept, h)
		}
	}
}

// copyKept gives the new places of a value that is known only by what was made of it the same text as the old have.
// One that would have something else made of it cannot agree with them.
func (s *survey) copyKept(c *call, ch *choice) {
	if len(ch.kept) == 0 || c.isBound() || c.readsClock() {
		return
	}
	first := ch.kept[0]
	unknown := ch.value == "" || first.record != nil && first.record.Rendered != ""
	for i, h := range ch.priors {
		if h.text != "" {
			continue
		}
		same := slices.IndexFunc(ch.kept, func(k priorValue) bool { return k.span.In(s.text(k.landing)) == h.span.In(s.text(h.landing)) })
		if same >= 0 {
			ch.priors[i].text = ch.kept[same].text
			ch.kept = append(ch.kept, ch.priors[i])
		} else if unknown && generated.HasKeys(h.object) && generated.HasKeys(first.object) && s.pattern(first.landing).Whole() {
			ch.findings = append(ch.findings, conflict(first, "was made from a generated value that is recorded nowhere, and "+h.name()+" now needs it too", setThem))
		}
	}
}

// name is how a place is given to --regenerate, or else shown.
func (at place) name() string {
	if key, isKey := generated.KeyOf(at.path); isKey && generated.HasKeys(at.object) {
		return at.object.Kind + "/" + at.object.Name + ":" + key
	}
	return at.object.Kind + "/" + at.object.Name + " (" + at.path + ")"
}

func disagreement(first, other priorValue) finding.Finding {
	return conflict(first, "and "+other.name()+" differ, and the chart generates one value for both", "Edit both to have the value that is in use")
}

func conflict(h priorValue, cause, fix string) finding.Finding {
	f := GeneratedValueConflict.On(h.object.String(), "%s %s", h.path, cause)
	if _, isKey := generated.KeyOf(h.path); isKey && generated.HasKeys(h.object) {
		return f.WithFix("%s, or generate it again with %s", fix, remedy.Regenerate.Is(h.name()))
	}
	return f.WithFix("%s", fix)
}

func keptInstead(h priorValue) finding.Finding {
	f := GeneratedValueKept.On(h.object.String(), "%s stays as it is, without the characters that the chart now puts around it", h.path)
	if h.given {
		f = GeneratedValueKept.On(h.object.String(), "%s keeps the value that it was given, although the chart now generates one", h.path)
	}
	return withRegenerate(f, h)
}

func withRegenerate(f finding.Finding, h priorValue) finding.Finding {
	if key, isKey := generated.KeyOf(h.path); isKey && generated.HasKeys(h.object) {
		return f.WithFix("To generate a new one: %s", remedy.Regenerate.Is(Regenerate{Object: h.object, Key: key}.String()))
	}
	return f
}
