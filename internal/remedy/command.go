package remedy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/suggest"
)

// Command is one line for a POSIX shell. Its words stay apart until it is
// printed, so that nothing read from a cluster or a source can become syntax.
type Command struct {
	program string
	// words has strings and Settings.
	words []any
	input string
}

const davit = "davit"

// Run returns a command of another program.
func Run(program string, words ...any) Command { return Command{program: program}.With(words...) }

// Davit returns one of davit's own commands.
func Davit(words ...any) Command { return Run(davit, words...) }

// With returns c with more words. A Setting or an Option becomes a flag.
func (c Command) With(words ...any) Command {
	c.words = slices.Clip(c.words)
	for _, word := range words {
		switch word := word.(type) {
		case Option:
			c.words = append(c.words, Setting{Option: word})
		case Setting:
			c.words = append(c.words, word)
		default:
			c.words = append(c.words, fmt.Sprint(word))
		}
	}
	return c
}

// In returns c for a namespace, unless that is empty.
func (c Command) In(namespace string) Command {
	if namespace == "" {
		return c
	}
	return c.With("-n", namespace)
}

// Reading returns c with a text on its standard input.
func (c Command) Reading(input string) Command {
	c.input = input
	return c
}

// IsDavit reports whether c is one of davit's commands.
func (c Command) IsDavit() bool { return c.program == davit }

// StartsWith reports whether c is one of some commands, with or without more words.
func (c Command) StartsWith(commands ...Command) bool {
	return slices.ContainsFunc(commands, func(start Command) bool {
		return c.program == start.program && slices.Equal(c.words[:min(len(c.words), len(start.words))], start.words)
	})
}

func (c Command) settings() []Setting {
	var all []Setting
	for _, word := range c.words {
		if setting, ok := word.(Setting); ok {
			all = append(all, setting)
		}
	}
	return all
}

// String returns the command as a shell line, with davit under its usual name.
func (c Command) String() string { return c.Line(davit) }

// Line spells the command, given how davit itself is started.
func (c Command) Line(self string) string {
	words := []string{c.program}
	if c.IsDavit() {
		words[0] = self
	}
	for _, word := range c.words {
		if setting, ok := word.(Setting); ok {
			words = append(words, setting.Flag())
		} else {
			words = append(words, suggest.ShellWord(fmt.Sprint(word)))
		}
	}
	line := strings.Join(words, " ")
	if c.input != "" {
		return "printf %s " + suggest.ShellWord(c.input) + " | " + line
	}
	return line
}

// MarshalText gives the line, so that it is a string in JSON.
func (c Command) MarshalText() ([]byte, error) { return []byte(c.String()), nil }
