package release

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Hook is an object that is created at a point of a run and awaited, as Helm does it.
type Hook struct {
	Manifest *unstructured.Unstructured `json:"manifest"`
	Events   []HookEvent                `json:"events"`
	// Weight orders the hooks of one event, lowest first.
	Weight int `json:"weight,omitempty"`
	// Order stands for the name among hooks of one weight. It keeps the items of a List together.
	Order string `json:"order,omitempty"`
	// Delete says when the object is removed. Empty means BeforeCreation.
	Delete []HookDeletion `json:"delete,omitempty"`
	// LogOnSuccess and LogOnFailure ask for its pods' logs to be shown.
	LogOnSuccess bool `json:"logOnSuccess,omitempty"`
	LogOnFailure bool `json:"logOnFailure,omitempty"`
}

// CompareHooks gives the order in which hooks run.
func CompareHooks(a, b Hook) int {
	return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(cmp.Or(a.Order, a.Manifest.GetName()), cmp.Or(b.Order, b.Manifest.GetName())))
}

// Deletes reports whether the hook's policy has its object removed at that moment.
func (h Hook) Deletes(when HookDeletion) bool {
	return slices.Contains(h.Delete, when) || len(h.Delete) == 0 && when == BeforeCreation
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
	// Test is the one event of a component's Tests.
	Test HookEvent = "test"
)

// HookDeletion is a moment at which a hook's object is removed.
type HookDeletion string

// The delete policies, spelt as in Helm's annotation.
const (
	BeforeCreation HookDeletion = "before-hook-creation"
	OnSuccess      HookDeletion = "hook-succeeded"
	OnFailure      HookDeletion = "hook-failed"
)

// RunsToCompletion is true of a Job and a Pod. As hooks they are awaited, where any other only has to exist.
func (r Ref) RunsToCompletion() bool { return r.Group == "batch" && r.Kind == "Job" || r.IsCore("Pod") }
