package chart

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/davit-k8s/davit/internal/release/generated"
)

// probe finds what is derived from some calls. Most change nothing but a checksum, which one render shows for all.
func (s *survey) probe(ctx context.Context, calls []*call) error {
	if len(calls) == 0 {
		return nil
	}
	other, err := s.job.render(ctx, s.varying(calls, false))
	if err != nil && len(calls) == 1 {
		// The chart parses the value, so no stand-in will do.
		other, err = s.job.render(ctx, s.varying(calls, true))
	}
	if err != nil && len(calls) == 1 || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err == nil {
		changed, reshaped := s.differences(other)
		changed = slices.DeleteFunc(changed, func(l landing) bool {
			return slices.ContainsFunc(calls, func(c *call) bool {
				return slices.ContainsFunc(s.landings[c], func(known landing) bool { return known.place == l.place })
			})
		})
		if len(calls) == 1 || !reshaped && s.isOneWord(calls, changed) {
			for _, c := range calls {
				s.addDerived(c, changed, reshaped)
			}
			return nil
		}
	}
	if err := s.probe(ctx, calls[:len(calls)/2]); err != nil {
		return err
	}
	return s.probe(ctx, calls[len(calls)/2:])
}

// isOneWord reports whether several calls need not be told apart: they change only pods' annotations, or
// they are a loop that builds one word a few characters at a time.
func (s *survey) isOneWord(calls []*call, changed []landing) bool {
	var words []string
	for _, l := range changed {
		if !generated.IsPodAnnotation(l.path) {
			words = append(words, l.span.In(s.text(l)))
		}
	}
	return len(words) == 0 || len(slices.Compact(words)) == 1 && isPlain(words[0]) && !slices.ContainsFunc(calls, func(c *call) bool {
		return !c.inLoop || c.site != calls[0].site || c.subject != calls[0].subject || len(partsOf(c.value)[""]) >= generated.Distinctive
	})
}

func (s *survey) addDerived(c *call, changed []landing, reshaped bool) {
	s.shaping[c] = s.shaping[c] || reshaped
	for _, l := range changed {
		// A short value is not sought by its text, but may well stand there as it is.
		if text := partsOf(c.value)[""]; l.exact.In(s.text(l)) == text {
			l.form, l.span = forms[0], l.exact
		} else if l.span.In(s.text(l)) == text {
			l.form = forms[0]
		}
		// Where it is in another call's result, that call's text gives its ends better than a difference does.
		for _, other := range s.calls {
			for _, known := range s.landings[other] {
				if known.form != nil && known.place == l.place && known.span.Overlaps(l.span) {
					l.form, l.span.Start, l.span.End = nil, min(l.span.Start, known.span.Start), max(l.span.End, known.span.End)
				}
			}
		}
		l.span.Subject, l.span.Signs = c.subject, c.hasSigns()
		s.add(c, l)
	}
}

func (s *survey) text(l landing) string { return s.fieldsOf(l.document)[l.path].Text }

// varying repeats the survey's results, but for those of some calls and of the calls that take them as arguments.
func (s *survey) varying(varied []*call, afresh bool) func(*call) (string, error) {
	return func(c *call) (string, error) {
		same := s.byID[c.id]
		switch {
		case same != nil && !slices.Contains(varied, same) && same.argsHash() == c.argsHash():
			return same.value, nil
		case afresh:
			return c.invoke()
		case same == nil:
			return "", nil
		}
		return standIn(same), nil
	}
}

// standIn returns a result of the same shape that differs everywhere.
func standIn(c *call) string {
	var moment time.Time
	if number, err := strconv.Atoi(c.value); err == nil {
		return strconv.Itoa(number + 1)
	} else if c.function == "now" && json.Unmarshal([]byte(c.value), &moment) == nil {
		return toJSON(moment.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second + 111111111))
	}
	parts := partsOf(c.value)
	for part, text := range parts {
		parts[part] = strings.Map(nextCharacter, text)
	}
	return valueOf(c, parts)
}

func nextCharacter(r rune) rune {
	for _, class := range []string{"09", "az", "AZ"} {
		if first, last := rune(class[0]), rune(class[1]); r >= first && r <= last {
			return first + (r-first+1)%(last-first+1)
		}
	}
	return r
}

// valueOf is the reverse of partsOf.
func valueOf(c *call, parts map[string]string) string {
	text, isText := parts[""]
	switch {
	case c.function == "randInt":
		return text
	case isText:
		return toJSON(text)
	}
	return toJSON(struct{ Cert, Key string }{parts["Cert"], parts["Key"]})
}

func toJSON(value any) string {
	data, _ := json.Marshal(value) // A text, a time or a certificate.
	return string(data)
}

// differences returns where another render has other texts, and whether it has other fields.
func (s *survey) differences(other *rendering) (changed []landing, reshaped bool) {
	if len(other.Documents) != len(s.Documents) {
		return nil, true
	}
	for i, document := range s.Documents {
		if document.Static {
			continue
		}
		fields, others := s.fieldsOf(i), other.fieldsOf(i)
		for path, field := range fields {
			now, has := others[path]
			if !has {
				reshaped = true
				continue
			}
			for _, change := range generated.Changes(field.Text, now.Text) {
				changed = append(changed, landing{place: place{s.ref(i), path}, document: i, span: change.Words, exact: change.Exact})
			}
		}
	}
	slices.SortStableFunc(changed, compareLandings)
	return changed, reshaped
}
