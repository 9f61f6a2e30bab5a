// Package remedy is what to do about a finding or an error, as data. The code that finds a problem says
// which settings or commands fix it, and each front end words those in its own way: as a flag, a field or an annotation.
package remedy

import (
	"fmt"
	"slices"
	"strings"
)

// Remedy is some sentences, each of which stands without the others.
type Remedy []sentence

type sentence struct {
	format string
	args   []any
}

// Say returns a remedy of one sentence. An argument that is an Option, a Setting, a Command or a
// Remedy stays data until a front end words it.
func Say(format string, args ...any) Remedy { return Remedy{}.And(format, args...) }

// And returns r with one more sentence.
func (r Remedy) And(format string, args ...any) Remedy {
	args = slices.Clone(args)
	for i, arg := range args {
		if option, ok := arg.(Option); ok {
			args[i] = Setting{Option: option}
		}
	}
	return append(slices.Clip(r), sentence{format, args})
}

// Join returns a phrase that lists some arguments, for use in a sentence.
func Join[T any](parts []T, separator string) Remedy {
	args := make([]any, len(parts))
	for i, part := range parts {
		args[i] = part
	}
	return Say(strings.Join(slices.Repeat([]string{"%s"}, len(parts)), separator), args...)
}

// Wording is how one front end gives settings and commands. Either function returns "" for one that its users cannot follow.
type Wording struct {
	Setting func(Setting) string
	Command func(Command) string
}

// Plain is the wording that suits every front end: it has commands, and no settings.
func Plain() Wording {
	return Wording{Setting: func(Setting) string { return "" }, Command: Command.String}
}

// Word returns the sentences that can be followed in a front end.
func (r Remedy) Word(w Wording) string {
	var worded []string
	for _, s := range r {
		if text := s.word(w); text != "" {
			worded = append(worded, text)
		}
	}
	return strings.Join(worded, " ")
}

func (s sentence) word(w Wording) string {
	args := slices.Clone(s.args)
	for i, arg := range args {
		switch part := arg.(type) {
		case Setting:
			args[i] = w.Setting(part)
		case Command:
			args[i] = w.Command(part)
		case Remedy:
			args[i] = part.Word(w)
		default:
			continue
		}
		if args[i] == "" {
			return ""
		}
	}
	return fmt.Sprintf(s.format, args...)
}

// Settings returns those that the remedy names, in its commands too.
func (r Remedy) Settings() []Setting {
	var all []Setting
	r.Word(Wording{
		Setting: func(s Setting) string {
			all = append(all, s)
			return string(s.Option)
		},
		Command: func(c Command) string {
			all = append(all, c.settings()...)
			return c.String()
		},
	})
	return all
}

// Has reports whether the remedy names an option.
func (r Remedy) Has(option Option) bool {
	return slices.ContainsFunc(r.Settings(), func(s Setting) bool { return s.Option == option })
}

// Without returns the sentences that do not name an option.
func (r Remedy) Without(option Option) Remedy {
	return slices.DeleteFunc(slices.Clone(r), func(s sentence) bool { return Remedy{s}.Has(option) })
}
