// Package finding is how davit says that something is wrong, risky or left
// out: a stable code, the object, the cause and the next step.
package finding

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

// Severity says what a finding does to a run.
type Severity string

const (
	// Blocking stops a run before its first write.
	Blocking Severity = "blocking"
	// Warning is a problem that does not stop a run.
	Warning Severity = "warning"
	// Note is worth knowing and is not a problem.
	Note Severity = "note"
)

func (s Severity) rank() int {
	return slices.Index([]Severity{Blocking, Warning, Note}, s)
}

// Finding is one thing that davit has to say. It never contains a Secret's value.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	// Object is KIND/NAME or KIND/NAMESPACE/NAME for a cluster object, else a
	// package or a file. It is what a Waiver's Object matches.
	Object string `json:"object,omitempty"`
	Cause  string `json:"cause"`
	// Fix is Remedy in words. Until a front end has worded it, it has only the sentences that suit every front end.
	Fix    string        `json:"fix,omitempty"`
	Remedy remedy.Remedy `json:"-"`
	File   string        `json:"file,omitempty"`
	Line   int           `json:"line,omitempty"`
	// LosesData means that a waiver also needs a backup.
	LosesData bool `json:"losesData,omitempty"`
	// Waived marks a blocking finding that the user has allowed.
	Waived bool `json:"waived,omitempty"`
	// Discreet, if set, is the cause without the names of users' objects, for
	// a reader who may have no right to see them.
	Discreet string `json:"-"`
}

// WithFix returns f with its next step set.
func (f Finding) WithFix(format string, args ...any) Finding {
	return f.WithRemedy(remedy.Say(format, args...))
}

// Or returns f with one more sentence of its next step, which stands without the others.
func (f Finding) Or(format string, args ...any) Finding {
	return f.WithRemedy(f.Remedy.And(format, args...))
}

// WithRemedy returns f with another next step.
func (f Finding) WithRemedy(r remedy.Remedy) Finding {
	f.Remedy, f.Fix = r, r.Word(remedy.Plain())
	return f
}

// Worded returns f with its next step in a front end's words.
func (f Finding) Worded(w remedy.Wording) Finding {
	if f.Remedy != nil {
		f.Fix = f.Remedy.Word(w)
	}
	return f
}

// Equal reports whether two findings say the same.
func (f Finding) Equal(other Finding) bool { return reflect.DeepEqual(f, other) }

// Discreetly returns f with a cause that names none of users' objects.
func (f Finding) Discreetly(format string, args ...any) Finding {
	f.Discreet = fmt.Sprintf(format, args...)
	return f
}

// At returns f with the place in a file that it is about.
func (f Finding) At(file string, line int) Finding {
	f.File, f.Line = file, line
	return f
}

// As returns f at another severity than its code's usual one.
func (f Finding) As(severity Severity) Finding {
	f.Severity = severity
	return f
}

// Blocks reports whether f stops a run.
func (f Finding) Blocks() bool {
	return f.Severity == Blocking && !f.Waived
}

// String gives the finding on one line, for logs and conditions.
func (f Finding) String() string {
	text := string(f.Code) + ": "
	if f.Object != "" {
		text += f.Object + ": "
	}
	text += f.Cause
	if f.Fix != "" {
		text = strings.TrimSuffix(text, ".") + ". " + f.Fix
	}
	return text
}

// List is the findings of one plan, check or scan.
type List []Finding

// Blocking returns the findings that stop a run.
func (l List) Blocking() List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return !f.Blocks() })
}

// Has reports whether any finding has the code.
func (l List) Has(code Code) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Code == code })
}

// Contains reports whether l has a finding.
func (l List) Contains(f Finding) bool { return slices.ContainsFunc(l, f.Equal) }

// Worded returns the findings with their next steps in a front end's words.
func (l List) Worded(w remedy.Wording) List {
	worded := slices.Clone(l)
	for i, f := range l {
		worded[i] = f.Worded(w)
	}
	return worded
}

// HasProblems reports whether l contains more than notes and waived findings.
func (l List) HasProblems() bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Severity != Note && !f.Waived })
}

// Sorted returns the findings without repeats, gravest first, in an order that
// does not depend on how they were gathered.
func (l List) Sorted() List {
	sorted := slices.Clone(l)
	slices.SortFunc(sorted, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Severity.rank(), b.Severity.rank()),
			cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Object, b.Object),
			cmp.Compare(a.File, b.File),
			cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Cause, b.Cause),
		)
	})
	return slices.CompactFunc(sorted, Finding.Equal)
}
