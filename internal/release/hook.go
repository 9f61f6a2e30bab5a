package release

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Hook is an object that is created at a point of a run and awaited, as Helm does it.
type Hook struct {
	Manifest *unstructured.Unstructured `json:"manifest"`
	Events   []HookEvent                `json:"events"`
	// Weight orders the hooks of one event, lowest first.
	Weight int `json:"weight,omitempty"`
	// Delete says when the object is removed, besides before it is created again.
	Delete []HookDeletion `json:"delete,omitempty"`
}

// HookEvent is a point of a run.
type HookEvent string

// The events, spelt as in Helm's annotation.
const (
	PreInstall   HookEvent = "pre-install"
	PostInstall  HookEvent = "post-install"
	PreUpgrade   HookEvent = "pre-upgrade"
	PostUpgrade  HookEvent = "post-upgrade"
	PreRollback  HookEvent = "pre-rollback"
	PostRollback HookEvent = "post-rollback"
	PreDelete    HookEvent = "pre-delete"
	PostDelete   HookEvent = "post-delete"
)

// HookDeletion is a moment at which a hook's object is removed.
type HookDeletion string

// The delete policies, spelt as in Helm's annotation.
const (
	OnSuccess HookDeletion = "hook-succeeded"
	OnFailure HookDeletion = "hook-failed"
)
