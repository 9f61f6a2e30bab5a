package remedy

import (
	"slices"
	"strings"
)

// Advisor is an error that knows what to do about itself.
type Advisor interface {
	error
	Remedies() []Remedy
}

type advisedError struct {
	error
	remedy Remedy
}

// Unwrap returns the error without its remedy.
func (e *advisedError) Unwrap() error { return e.error }

// Remedies returns the remedy that was added to the error.
func (e *advisedError) Remedies() []Remedy { return []Remedy{e.remedy} }

// Add returns err with a next step. The error's own text stays as it is: Describe adds the step.
func Add(err error, format string, args ...any) error {
	return &advisedError{err, Say(format, args...)}
}

// Describe returns an error's text, and then a line for each remedy in it.
func Describe(err error, w Wording) string {
	lines := []string{err.Error()}
	for _, r := range In(err) {
		if line := r.Word(w); line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// In returns the remedies of an error, those of a cause before those of what wraps it.
func In(err error) []Remedy {
	var all []Remedy
	switch wrapper := err.(type) { //nolint:errorlint // this walks the tree, as errors.As would
	case interface{ Unwrap() error }:
		all = In(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			all = append(all, In(cause)...)
		}
	}
	if advisor, ok := err.(Advisor); ok { //nolint:errorlint // the causes were visited above
		all = append(all, advisor.Remedies()...)
	}
	return all
}
