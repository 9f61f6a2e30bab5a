package apply

import (
	"fmt"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Wait is one thing that a run is waiting for.
type Wait struct {
	Component string      `json:"component,omitempty"`
	Object    release.Ref `json:"object"`
	Message   string      `json:"message"`
	Details   []string    `json:"details,omitempty"`
	// Discreet, if set, is the message without what may name users' objects.
	Discreet string `json:"-"`
	// Readiness is true of a wait for something applied to start working.
	Readiness bool `json:"-"`
	// Background is true while the run itself is at work on a long step, such as a migration.
	Background bool `json:"-"`
}

func (w Wait) String() string {
	return strings.Join(append([]string{fmt.Sprintf("%s: %s", w.Object, w.Message)}, w.Details...), "\n    ")
}

// FailedError is a wait that time cannot end.
type FailedError struct{ Wait }

func (e *FailedError) Error() string { return e.String() }

// StoredObjectsError is the failure of a step that works on a CRD's objects. Its
// text may name them, in any namespace.
type StoredObjectsError struct{ error }

func (e *StoredObjectsError) Unwrap() error { return e.error }

// ChangedError is a write that the gate has stopped. It is not a refusal: by now the run may have written other objects.
type ChangedError struct{ Findings finding.List }

func (e *ChangedError) Error() string {
	return "the cluster has changed since the plan was made: " + e.Unwrap().Error()
}

func (e *ChangedError) Unwrap() error { return finding.MidRun(&finding.Refusal{Findings: e.Findings}) }

// StoppedError is a run whose time ran out, or that was interrupted, while it waited.
type StoppedError struct {
	Waits []Wait
	Cause error
}

func (e *StoppedError) Error() string {
	var text strings.Builder
	text.WriteString(e.Cause.Error())
	if len(e.Waits) > 0 {
		text.WriteString(" while waiting for:")
	}
	for _, w := range e.Waits {
		text.WriteString("\n  " + w.String())
	}
	return text.String()
}

func (e *StoppedError) Unwrap() error { return e.Cause }
