// Package progress is the one type in which an operation tells its caller what it is doing.
package progress

import (
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Kind is what an Event says.
type Kind string

// The kinds of event.
const (
	// Locked means that another run has the install, and this one waits.
	Locked Kind = "locked"
	// Started and Finished are about a component.
	Started  Kind = "started"
	Finished Kind = "finished"
	// Written means that an object was changed; Action says how.
	Written Kind = "written"
	// Waiting is sent when a wait begins, and again whenever its reason changes.
	Waiting Kind = "waiting"
	// Ready ends a wait.
	Ready Kind = "ready"
	// Working is progress within a long step, such as a migration.
	Working Kind = "working"
	// Notice is something that the user should keep, such as where a backup is.
	Notice Kind = "notice"
	// HookSucceeded and HookFailed end a hook or a test.
	HookSucceeded Kind = "hookSucceeded"
	HookFailed    Kind = "hookFailed"
	// Logged brings the logs of a hook's pods.
	Logged Kind = "logged"
	// Busy is work that is worth showing only while it lasts. An empty message ends it.
	Busy Kind = "busy"
)

// Event is one piece of an operation's progress.
type Event struct {
	Kind      Kind
	Install   release.ID
	Component string
	// Object is the zero Ref for events about a component or the whole install.
	Object  release.Ref
	Action  string
	Message string
	// Remedy, in a Notice, follows the message.
	Remedy remedy.Remedy
	// Details is further lines: a pod's reason, its events, its last log lines.
	Details []string
	Logs    []Log
	// Done and Total count steps or objects.
	Done, Total int
}

// Log is the last of what one container has printed, or why that cannot be read.
type Log struct {
	Pod       string `json:"pod,omitempty"`
	Container string `json:"container,omitempty"`
	Text      string `json:"text"`
	Error     string `json:"error,omitempty"`
}
