package apply

import (
	"fmt"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// EventKind is what an Event says.
type EventKind string

// The kinds of event.
const (
	// Locked means that another run has the install, and this one waits.
	Locked EventKind = "locked"
	// Started and Finished are about a component.
	Started  EventKind = "started"
	Finished EventKind = "finished"
	// Written means that an object was changed; Action says how.
	Written EventKind = "written"
	// Waiting is sent when a wait begins, and again whenever its reason changes.
	Waiting EventKind = "waiting"
	// Ready ends a wait.
	Ready EventKind = "ready"
	// Working is progress within a long step, such as a migration.
	Working EventKind = "working"
	// Notice is something that the user should keep, such as where a backup is.
	Notice EventKind = "notice"
	// HookSucceeded and HookFailed end a hook or a test.
	HookSucceeded EventKind = "hookSucceeded"
	HookFailed    EventKind = "hookFailed"
	// Logged brings the logs of a hook's pods.
	Logged EventKind = "logged"
)

// Event is one piece of a run's progress.
type Event struct {
	Kind      EventKind
	Install   release.ID
	Component string
	// Object is the zero Ref for events about a component or the whole install.
	Object  release.Ref
	Action  plan.Action
	Message string
	// Details is further lines: a pod's reason, its events, its last log lines.
	Details []string
	Logs    []observe.Log
	// Done and Total count the run's steps.
	Done, Total int
}

// Wait is one thing that a run is waiting for.
type Wait struct {
	Component string      `json:"component,omitempty"`
	Object    release.Ref `json:"object"`
	Message   string      `json:"message"`
	Details   []string    `json:"details,omitempty"`
	// Readiness is true of a wait for something applied to start working.
	Readiness bool `json:"-"`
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
	lines := make([]string, len(e.Findings))
	for i, f := range e.Findings {
		lines[i] = f.String()
	}
	return "the cluster has changed since the plan was made: " + strings.Join(lines, "; ")
}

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
