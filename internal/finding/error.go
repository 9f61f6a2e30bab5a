package finding

import (
	"errors"
	"strings"

	"github.com/davit-k8s/davit/internal/remedy"
)

// Err returns a *Refusal if any finding blocks, else nil.
func (l List) Err() error {
	if blocking := l.Blocking(); len(blocking) > 0 {
		return &Refusal{Findings: blocking}
	}
	return nil
}

// Refusal is the error of a run that blocking findings stopped with nothing written.
type Refusal struct { //nolint:errname // it is an outcome with an exit status of its own, not a fault
	Findings List
}

func (r *Refusal) Error() string {
	lines := make([]string, len(r.Findings))
	for i, f := range r.Findings {
		lines[i] = f.WithRemedy(nil).String()
	}
	return strings.Join(lines, "\n")
}

// Remedies implements remedy.Advisor.
func (r *Refusal) Remedies() []remedy.Remedy {
	all := make([]remedy.Remedy, len(r.Findings))
	for i, f := range r.Findings {
		all[i] = f.Remedy
	}
	return all
}

// MidRun keeps a refusal that was met after the first write from reading as a run that wrote nothing.
// The text and the remedies stay. An error with no refusal in it is returned as it is.
func MidRun(err error) error {
	if _, refused := errors.AsType[*Refusal](err); refused {
		return midRunError{err}
	}
	return err
}

type midRunError struct{ hidden error }

func (e midRunError) Error() string             { return e.hidden.Error() }
func (e midRunError) Remedies() []remedy.Remedy { return remedy.In(e.hidden) }
