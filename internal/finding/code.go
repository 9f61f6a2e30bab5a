package finding

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Code names a kind of finding. Users script against codes, so one is never
// renamed or given a new meaning.
type Code string

// Definition is what a code means. docs/findings.md is generated from these.
type Definition struct {
	Code     Code
	Severity Severity
	// Meaning is one or two sentences for the manual.
	Meaning string
	// LosesData means that going ahead destroys something stored.
	LosesData bool
	// Unwaivable means that no waiver can make the run work.
	Unwaivable bool
}

var definitions = map[Code]Definition{}

// Define registers a code. The package that raises it calls this once, for a
// package-level variable.
func Define(d Definition) Code {
	if _, taken := definitions[d.Code]; taken {
		panic(fmt.Sprintf("finding code %s is defined twice", d.Code))
	}
	definitions[d.Code] = d
	return d.Code
}

// Definitions returns every registered code, by name.
func Definitions() []Definition {
	return slices.SortedFunc(maps.Values(definitions), func(a, b Definition) int {
		return cmp.Compare(a.Code, b.Code)
	})
}

// On returns a finding of this code about an object, with its cause.
func (c Code) On(object, format string, args ...any) Finding {
	d := definitions[c]
	return Finding{
		Code:      c,
		Severity:  d.Severity,
		Object:    object,
		Cause:     fmt.Sprintf(format, args...),
		LosesData: d.LosesData,
	}
}
