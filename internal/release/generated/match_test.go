package generated

import (
	"strings"
	"testing"
)

// patternIn reads a text in which each generated value is in brackets, and the one to find in braces.
func patternIn(marked, subject string) Pattern {
	var text strings.Builder
	var all []Span
	var span Span
	for _, c := range []byte(marked) {
		switch c {
		case '[', '{':
			all = append(all, Span{Start: text.Len(), Subject: subject})
		case ']', '}':
			if all[len(all)-1].End = text.Len(); c == '}' {
				span = all[len(all)-1]
			}
		default:
			text.WriteByte(c)
		}
	}
	return NewPattern(text.String(), span, all)
}

func TestFind(t *testing.T) {
	for name, tt := range map[string]struct{ text, subject, other, want string }{
		"a whole field":                   {text: "{fresh}", other: "any, thing", want: "any, thing"},
		"a field that ends in a new line": {text: "{fresh}\n", other: "old\n", want: "old"},
		"a list that has shrunk to one":   {text: "{aaaa}", subject: "bob", other: "bbbb,cccc"},
		"a list of the same length":       {text: "[aaaa],{bbbb}", other: "cc,dddddd", want: "dddddd"},
		"a list of another length":        {text: "{aaaa},[bbbb]", other: "cccc,dddd,eeee"},
		"another host":                    {text: "db://app:{fresh}@two/x", other: "db://app:old@one/x", want: "old"},
		"another host and user":           {text: "db://new:{freshest}@two/x", other: "db://app:oldvalue@one/y", want: "oldvalue"},
		"another user before a password":  {text: "new:{fresh}", other: "app:old", want: "old"},
		"a line that has moved":           {text: "a=[x]\nb={y}\n", other: "b=old\nc=other\na=more\n", want: "old"},
		"a line that is new":              {text: "a=[x]\nb={y}\n", other: "a=old\nab=other\n"},
		"a user whose name is in another": {text: "ann:{x}\n", subject: "ann", other: "anna:hers\njoann:theirs\n"},
		"a name after the value":          {text: "- pw: {x}\n  name: b\n", subject: "b", other: "- pw: one\n  name: a\n- pw: two\n  name: b\n", want: "two"},
		"values with nothing between":     {text: "k=[A]{12345};", other: "k=Z67890;", want: "67890"},
	} {
		span, found := patternIn(tt.text, tt.subject).Find(tt.other)
		if got := span.In(tt.other); got != tt.want || found != (tt.want != "") {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add("user:", "value", "@host\nmore", "user:old@other", "user")
	f.Fuzz(func(t *testing.T, before, value, after, other, subject string) {
		if value == "" {
			return
		}
		text := before + value + after
		span, found := NewPattern(text, Span{Start: len(before), End: len(before) + len(value), Subject: subject}, nil).Find(other)
		if found && (span.Start < 0 || span.Start > span.End || span.End > len(other)) {
			t.Errorf("%v is not within %q", span, other)
		}
	})
}
