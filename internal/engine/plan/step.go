package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/release"
)

// Step is a node of a plan's graph. Every step can be repeated, so a run that
// was killed is finished by planning again.
type Step struct {
	// After is the indexes of the steps that must be done first. All are lower than this one's.
	After     []int
	Component string
	Do        Op
	// OnFailure is done if this step fails or is still pending when time runs out.
	OnFailure []Op
}

// Op is one of the types in this file, or a *Claim or a *Departure.
type Op interface{ op() }

// Place is where an object is found.
type Place struct {
	release.Ref
	Resource schema.GroupVersionResource
}

type (
	// Join does nothing. It stands for the steps that it follows.
	Join struct{}
	// Begin marks the start of a component.
	Begin struct{}
	// End marks that a component is ready.
	End struct{}
	// EnsureNamespace creates a namespace that nobody will own.
	EnsureNamespace struct {
		release.Namespace
		Shown bool
	}
	// Await waits until Judge is satisfied with an object.
	Await struct {
		Place
		Judge func(live *unstructured.Unstructured) ready.State
		// Readiness marks the waits that --no-wait does not sit through.
		Readiness bool
		// Hooked means that the workload may be waiting for a hook, so its crashes and its progress deadline do not end the wait.
		Hooked bool
	}
	// HookDue holds a hook back for the Await steps with the indexes in Readiness.
	HookDue struct {
		release.Ref
		Readiness []int
		// AwaitsWorkloads waits for them to end or stall. Without it the step waits only after the hook has failed.
		AwaitsWorkloads bool
	}
	// Remake deletes a hook's object, if it must be made again in order to run.
	Remake struct {
		*Departure
		If func(live *unstructured.Unstructured) bool
	}
	// AwaitHook waits for a hook's end.
	AwaitHook struct {
		Place
		// Due is its HookDue step, if it has one. A hook that starts early and fails goes back to that.
		Due []int
	}
	// ShowLogs reports what a hook's pods have printed.
	ShowLogs struct{ release.Ref }
	// Trust makes a live object trust a certificate before any server presents it.
	Trust struct {
		Place
		CABundle string
		// If, when set, must be true of the object.
		If func(live *unstructured.Unstructured) bool
	}
	// HooksDone records that the hooks of one event need not run again.
	HooksDone struct{ Key string }
	// StopWorkload scales a workload to zero and waits for its pods to go.
	StopWorkload struct{ Place }
	// OpenGate lets writes past some webhooks of a configuration while they do not answer.
	OpenGate struct {
		Place
		Webhooks []string
	}
	// Drain waits until the pods that a workload has replaced are gone.
	Drain struct{ Place }
	// Export writes CRDs and their objects to a file.
	Export struct {
		CRDs []string
		File string
	}
	// Recheck judges a CRD change again, and fails on a finding that was not waived.
	Recheck struct{ CRDChange }
	// ProbeConversion waits until a CRD's objects can be read in every served version.
	ProbeConversion struct{ CRD string }
	// AwaitSchema waits until the server handles a CRD's objects by the schema that it has now.
	AwaitSchema struct{ CRD string }
	// MigrateStorage rewrites a CRD's objects in its storage version.
	MigrateStorage struct {
		CRD     string
		Leaving []string
	}
	// RepairFields removes from the managedFields of a CRD's objects the versions
	// that are leaving or gone.
	RepairFields struct {
		CRD     string
		Leaving []string
	}
	// ReviseCRD sets a live CRD's versions and conversion, and nothing else.
	ReviseCRD struct{ As *versions.CRD }
	// RollBack asks the engine to restore the last revision that worked.
	RollBack struct{}
	// DetachCRD frees a CRD from a conversion webhook that is about to go.
	DetachCRD struct{ CRD string }
	// EmptyCRD deletes a CRD's objects.
	EmptyCRD struct {
		CRD string
		UID types.UID
		// Waived lets objects go that no backup contains. Otherwise one stops the run.
		Waived bool
	}
)

func (Join) op()            {}
func (Begin) op()           {}
func (End) op()             {}
func (EnsureNamespace) op() {}
func (Await) op()           {}
func (HookDue) op()         {}
func (AwaitHook) op()       {}
func (ShowLogs) op()        {}
func (Trust) op()           {}
func (HooksDone) op()       {}
func (StopWorkload) op()    {}
func (OpenGate) op()        {}
func (Drain) op()           {}
func (Export) op()          {}
func (Recheck) op()         {}
func (ProbeConversion) op() {}
func (AwaitSchema) op()     {}
func (MigrateStorage) op()  {}
func (RepairFields) op()    {}
func (ReviseCRD) op()       {}
func (RollBack) op()        {}
func (DetachCRD) op()       {}
func (EmptyCRD) op()        {}
func (*Claim) op()          {}
func (*Departure) op()      {}

// after is a set of steps to follow.
type after []int

// lane adds the steps and rows of one component to a plan.
type lane struct {
	plan      *Plan
	component string
}

func (l lane) step(follows after, do Op, onFailure ...Op) after {
	l.plan.Steps = append(l.plan.Steps, Step{After: follows, Component: l.component, Do: do, OnFailure: onFailure})
	return after{len(l.plan.Steps) - 1}
}

// join keeps the number of edges linear where many steps follow many.
func (l lane) join(sets ...after) after {
	var all after
	for _, set := range sets {
		all = append(all, set...)
	}
	if len(all) <= 1 {
		return all
	}
	return l.step(all, Join{})
}

func (l lane) show(change Change) {
	change.Component = l.component
	l.plan.Changes = append(l.plan.Changes, change)
}
