package chart

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// rendering is one render, with the calls that it made.
type rendering struct {
	*Output
	*callLog
	namespace string
	encoded   encodedPlaces
	fields    []generated.Fields
}

func (j *job) render(ctx context.Context, choose func(*call) (string, error)) (*rendering, error) {
	d := &callLog{choose: choose}
	out, err := j.run(ctx, d)
	if err != nil {
		return nil, err
	}
	return &rendering{Output: out, callLog: d, namespace: j.Namespace, encoded: j.encoded}, nil
}

func (r *rendering) fieldsOf(document int) generated.Fields {
	for len(r.fields) < len(r.Documents) {
		r.fields = append(r.fields, nil)
	}
	if r.fields[document] == nil {
		r.fields[document] = generated.FieldsOf(r.Documents[document].Object)
	}
	for at := range r.encoded {
		if field, has := r.fields[document][at.path]; has && at.object == r.ref(document) {
			field.Text = generated.Decode(field.Text)
			r.fields[document][at.path] = field
		}
	}
	return r.fields[document]
}

func (r *rendering) ref(document int) release.Ref {
	return generated.RefOf(r.Documents[document].Object, r.namespace)
}

// place is a field of an object.
type place struct {
	object release.Ref
	path   string
}

// landing is where a render has a call's result, or something made of it.
type landing struct {
	place
	document int
	span     generated.Span
	// exact is, for what is derived, just the characters that another value changes.
	exact generated.Span
	// form is how the result is written there. It is nil for what is derived from it, as a hash is.
	form *form
	// part is "Cert" or "Key" for a certificate.
	part string
}

// form is a way of writing a value that can be undone, as far as the place shows it.
type form struct {
	write func(string) string
	read  func(string) (string, bool)
}

func asWritten(text string) (string, bool) { return text, true }

func toBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func fromBase64(text string) (string, bool) {
	data, err := base64.StdEncoding.DecodeString(text)
	return string(data), err == nil
}

var forms = []*form{
	{write: func(text string) string { return text }, read: asWritten},
	{write: toBase64, read: fromBase64},
	{write: strings.ToLower, read: asWritten},
	{write: strings.ToUpper, read: asWritten},
	// The base64 that randBytes gives may go into a Secret as it is.
	{
		write: func(text string) string {
			if data, ok := fromBase64(text); ok {
				return data
			}
			return ""
		},
		read: func(data string) (string, bool) { return toBase64(data), true },
	},
}

// partsOf returns the texts of a result: the one that it is, or a certificate's two.
func partsOf(value string) map[string]string {
	var text string
	var parts map[string]string
	switch _, err := strconv.Atoi(value); {
	case err == nil:
		return map[string]string{"": value}
	case json.Unmarshal([]byte(value), &text) == nil:
		return map[string]string{"": text}
	}
	_ = json.Unmarshal([]byte(value), &parts) // Nothing else is generated.
	return parts
}

// survey is a render with fresh values, and where each of them landed.
type survey struct {
	*rendering
	job      *job
	landings map[*call][]landing
	// shaping is the calls whose results are part of a name or a key, and so decide which places there are.
	shaping  map[*call]bool
	patterns map[landing]generated.Pattern
}

// survey finds each result by its text. To find what is derived from them, it renders again with others.
// Times are sought only if asked for.
func (j *job) survey(ctx context.Context, choose func(*call) (string, error), withTimes bool) (*survey, error) {
	r, err := j.render(ctx, func(c *call) (string, error) {
		value, err := choose(c)
		if err == nil && c.hasSigns() {
			value = toJSON(strings.Map(withoutSign, partsOf(value)[""]))
		}
		return value, err
	})
	if err != nil {
		return nil, err
	}
	s := &survey{rendering: r, job: j, landings: map[*call][]landing{}, shaping: map[*call]bool{}, patterns: map[landing]generated.Pattern{}}
	var seen, unseen []*call
	for _, c := range r.calls {
		if !c.tellsTime() {
			s.seek(c)
		}
		if len(s.landings[c]) > 0 {
			seen = append(seen, c)
		} else if withTimes || !c.tellsTime() {
			unseen = append(unseen, c)
		}
	}
	if err := s.probe(ctx, unseen); err != nil {
		return nil, err
	}
	if err := s.probe(ctx, seen); err != nil || !s.noteEncoded() {
		return s, err
	}
	return j.survey(ctx, choose, withTimes)
}

// withoutSign makes a value one that no quoting or escaping changes, so that it can be found by its text.
func withoutSign(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return r
	}
	return 'a' + r%26
}

func (s *survey) seek(c *call) {
	parts := partsOf(c.value)
	for _, part := range slices.Sorted(maps.Keys(parts)) {
		var sought []string
		for _, f := range forms {
			if text := f.write(parts[part]); len(text) >= generated.Distinctive && !slices.Contains(sought, text) {
				sought = append(sought, text)
				s.seekText(c, text, landing{form: f, part: part})
			}
		}
	}
	slices.SortStableFunc(s.landings[c], compareLandings)
	s.deriveEncodedCopies(c)
}

func (s *survey) seekText(c *call, text string, l landing) {
	for i := range s.Documents {
		for path, field := range s.fieldsOf(i) {
			s.shaping[c] = s.shaping[c] || strings.Contains(path, text)
			for from := 0; ; from = l.span.End {
				at := strings.Index(field.Text[from:], text)
				if at < 0 {
					break
				}
				l.place, l.document = place{s.ref(i), path}, i
				l.span = generated.Span{Start: from + at, End: from + at + len(text), Subject: c.subject, Signs: c.hasSigns()}
				s.add(c, l)
			}
		}
	}
}

// compareLandings puts Secrets first: they are what a person edits, and what other objects copy.
func compareLandings(a, b landing) int {
	if aSecret, bSecret := a.object.IsCore("Secret"), b.object.IsCore("Secret"); aSecret && !bSecret {
		return -1
	} else if bSecret && !aSecret {
		return 1
	}
	if a.document != b.document {
		return a.document - b.document
	}
	return strings.Compare(a.path, b.path)
}

func (s *survey) add(c *call, l landing) {
	s.landings[c] = append(s.landings[c], l)
	s.shaping[c] = s.shaping[c] || l.path == generated.NamePath
}

// pattern returns the text of a landing's field, seen from that landing.
func (s *survey) pattern(l landing) generated.Pattern {
	if _, known := s.patterns[l]; !known {
		s.patterns[l] = s.newPattern(l)
	}
	return s.patterns[l]
}

func (s *survey) newPattern(l landing) generated.Pattern {
	if l.span.Start == 0 && l.span.End == len(s.text(l)) {
		return generated.NewPattern(s.text(l), l.span, nil)
	}
	var spans []generated.Span
	// What is derived may span several values, so those come first.
	for _, derived := range []bool{false, true} {
		for _, c := range s.calls {
			for _, other := range s.landings[c] {
				if other.place == l.place && (other.form == nil) == derived {
					spans = append(spans, other.span)
				}
			}
		}
	}
	return generated.NewPattern(s.text(l), l.span, spans)
}

// isTransient reports whether a call's result moves whenever the chart or its values do: a time, one
// that only rolls pods, or the name of a Job that is to run again.
func (s *survey) isTransient(c *call) bool {
	landings := s.landings[c]
	names := slices.DeleteFunc(slices.Clone(landings), func(l landing) bool { return l.path != generated.NamePath })
	runsOnce := func(l landing) bool {
		return l.object.Kind == "Job" || l.object.IsCore("Pod") || isHook(s.Documents[l.document].Object)
	}
	switch {
	case c.tellsTime(), c.readsClock() && !slices.ContainsFunc(landings, func(l landing) bool {
		_, isKey := generated.KeyOf(l.path)
		return isKey && l.object.IsCore("Secret")
	}):
		return true
	case len(names) > 0:
		return !slices.ContainsFunc(names, func(l landing) bool { return !runsOnce(l) })
	}
	return len(landings) > 0 && !slices.ContainsFunc(landings, func(l landing) bool { return !generated.IsPodAnnotation(l.path) })
}

// uses reports whether one call was given another's result.
func uses(c, other *call) bool {
	if !c.isBound() || c == other {
		return false
	}
	args := toJSON(c.args)
	for _, text := range partsOf(other.value) {
		if quoted := toJSON(text); len(text) >= generated.Distinctive && strings.Contains(args, quoted[1:len(quoted)-1]) {
			return true
		}
	}
	return false
}
