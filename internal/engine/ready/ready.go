// Package ready judges whether an object is working. It does no I/O.
package ready

import (
	"cmp"
	"fmt"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
)

// State is a verdict on one object. With neither flag set, it is on its way.
type State struct {
	Ready bool
	// Failed means that waiting longer will not help.
	Failed  bool
	Message string
	// Notice is what is still to happen to an object that a run need not wait for.
	Notice string
}

// Settled reports whether a run has nothing to wait for, and nothing to say.
func (s State) Settled() bool { return s.Ready && s.Notice == "" }

// Judge gives verdicts by kstatus, or by a component's own rules.
type Judge struct {
	rules map[schema.GroupKind]rule
}

// NewJudge compiles readiness rules.
func NewJudge(rules []release.ReadinessRule) (Judge, error) {
	judge := Judge{rules: map[schema.GroupKind]rule{}}
	for _, r := range rules {
		compiled, err := compile(r)
		if err != nil {
			return Judge{}, fmt.Errorf("readiness rule for %s: %w", r.Kind, err)
		}
		judge.rules[schema.GroupKind{Group: r.Group, Kind: r.Kind}] = compiled
	}
	return judge, nil
}

// Tracks reports whether objects of a kind can be anything but ready. A claim
// is not tracked: it may stay unbound until a pod that is tracked uses it.
func (j Judge) Tracks(ref release.Ref) bool {
	_, hasRule := j.rules[ref.GroupKind()]
	return hasRule || ref.IsCRD() || ref.IsWorkload() || ref.IsAPIService() || !ref.IsBuiltIn()
}

// Of judges whether a run may go on past a live object, which is nil if it does not exist.
func (j Judge) Of(live *unstructured.Unstructured) State {
	if live == nil {
		return State{Message: "does not exist"}
	}
	ref := release.RefOf(live)
	if r, ok := j.rules[ref.GroupKind()]; ok {
		return r.of(live)
	}
	switch pods := PodsOf(live); {
	case !j.Tracks(ref):
		return State{Ready: true}
	case !ref.IsBuiltIn():
		return ofCustomResource(live)
	case ref.IsAPIService():
		// It may get its CA from a hook that runs once the rest is ready, so a wait could never end.
		if c := conditionOf(live, "Available"); c == nil || c.Status != "True" {
			return State{Ready: true, Notice: unavailable(c)}
		}
		return State{Ready: true}
	case EndedBadly(live):
		// To kstatus a Pod that has failed is ready.
		return Completed(live)
	case ref.GroupKind() == jobKind && isSuspended(live):
		// To kstatus it never is.
		return State{Ready: true}
	case pods != nil:
		return ofWorkload(live, pods, byKstatus(live))
	}
	state := byKstatus(live)
	if ref.IsCRD() && !state.Ready && !state.Failed {
		state.Message = "not yet established"
	}
	return state
}

// Health judges whether a live object is working now. It is stricter than Of, since
// it also counts what no run waits for. manifest is the object as its source has it.
func (j Judge) Health(live, manifest *unstructured.Unstructured) State {
	state := j.Of(live)
	if !state.Ready {
		return state
	}
	ref := release.RefOf(live)
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	switch _, hasRule := j.rules[ref.GroupKind()]; {
	case live.GetDeletionTimestamp() != nil:
		return State{Message: "is being deleted"}
	case !ref.IsBuiltIn() && !hasRule && complaint(live) != "":
		return State{Message: complaint(live)}
	case ref.Group == jobKind.Group && isSuspended(live) && !isSuspended(manifest):
		return State{Message: "is suspended, which its source does not ask for"}
	case ref.GroupKind() == jobKind:
		return jobHealth(live)
	case ref.IsAPIService() && state.Notice != "":
		return State{Message: state.Notice}
	case ref.Group == "" && ref.Kind == "PersistentVolumeClaim" && phase == "Lost":
		return State{Message: "has lost its volume"}
	case PodsOf(live) != nil && number(live, 1, "spec", "replicas") == 0 && number(manifest, 1, "spec", "replicas") != 0:
		return State{Message: "is scaled to zero, which its source does not ask for"}
	case ref.Kind == "DaemonSet" && number(live, 1, "status", "desiredNumberScheduled") == 0 && narrows(live, manifest, "spec", "template", "spec", "nodeSelector"):
		return State{Message: "runs on no node, under a nodeSelector that its source does not have"}
	}
	return state
}

// Rerouted reports whether someone has added to a Service's selector. Only the pods can then show that it still works.
func Rerouted(live, manifest *unstructured.Unstructured) bool {
	return live != nil && release.RefOf(live).IsCore("Service") && narrows(live, manifest, "spec", "selector")
}

// narrows reports whether a live object's selector has more keys than its manifest's.
func narrows(live, manifest *unstructured.Unstructured, path ...string) bool {
	has, _, _ := unstructured.NestedStringMap(live.Object, path...)
	wanted, _, _ := unstructured.NestedStringMap(manifest.Object, path...)
	return len(has) > len(wanted)
}

func byKstatus(live *unstructured.Unstructured) State {
	result, err := kstatus.Compute(live)
	if err != nil {
		return State{Message: "its status cannot be read: " + err.Error()}
	}
	return State{Ready: result.Status == kstatus.CurrentStatus, Failed: result.Status == kstatus.FailedStatus, Message: result.Message}
}

var jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}

// EndedBadly is true of a Job or a Pod that has failed for good.
func EndedBadly(live *unstructured.Unstructured) bool { return live != nil && Completed(live).Failed }

// Completed judges a hook: a Job or a Pod must run to its end, and anything else
// only has to exist.
func Completed(live *unstructured.Unstructured) State {
	if live == nil {
		return State{Failed: true, Message: "was deleted before it finished"}
	}
	switch release.RefOf(live).GroupKind() {
	case jobKind:
		object, _ := kstatus.GetObjectWithConditions(live.Object)
		if object == nil {
			break
		}
		for _, c := range object.Status.Conditions {
			if c.Status == "True" && (c.Type == "Complete" || c.Type == "Failed") {
				return State{Ready: c.Type == "Complete", Failed: c.Type == "Failed", Message: c.Message}
			}
		}
	case schema.GroupKind{Kind: "Pod"}:
		phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
		return State{Ready: phase == "Succeeded", Failed: phase == "Failed", Message: "its phase is " + cmp.Or(phase, "Pending")}
	default:
		return State{Ready: true}
	}
	return State{Message: "has not finished"}
}
