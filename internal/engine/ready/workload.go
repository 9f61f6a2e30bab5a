package ready

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// Pods counts the pods of a workload that keeps some running.
type Pods struct {
	Wanted int64 `json:"wanted"`
	Ready  int64 `json:"ready"`
	// Outdated is how many run an earlier pod template.
	Outdated int64 `json:"outdated,omitempty"`

	existing, available int64
}

// PodsOf counts by a workload's status. It is nil for any other object, and for Jobs, whose pods end.
func PodsOf(live *unstructured.Unstructured) *Pods {
	if live == nil {
		return nil
	}
	ref := release.RefOf(live)
	if !ref.IsWorkload() || ref.Group == "batch" || ref.Kind == "Pod" {
		return nil
	}
	status := func(field string) int64 { return number(live, 0, "status", field) }
	p := &Pods{Wanted: number(live, 1, "spec", "replicas"), Ready: status("readyReplicas"), existing: status("replicas"), available: status("availableReplicas")}
	switch ref.Kind {
	case "DaemonSet":
		p = &Pods{Wanted: status("desiredNumberScheduled"), Ready: status("numberReady"), existing: status("currentNumberScheduled"), available: status("numberAvailable")}
		p.Outdated = max(0, p.existing-status("updatedNumberScheduled"))
	case "Deployment", "StatefulSet":
		p.Outdated = max(0, p.existing-status("updatedReplicas"))
	}
	return p
}

func number(object *unstructured.Unstructured, fallback int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(object.Object, path...); found {
		return n
	}
	return fallback
}

// manualRollout is the part of a rollout that a workload's controller leaves to a person.
type manualRollout struct {
	// pods is how many may keep the old template, and how is what gives them the new.
	pods int64
	how  string
}

func manualRolloutOf(live *unstructured.Unstructured, pods *Pods) manualRollout {
	strategy, _, _ := unstructured.NestedString(live.Object, "spec", "updateStrategy", "type")
	paused, _, _ := unstructured.NestedBool(live.Object, "spec", "paused")
	switch partition := number(live, 0, "spec", "updateStrategy", "rollingUpdate", "partition"); {
	case strategy == "OnDelete":
		return manualRollout{pods.existing, "the update strategy is OnDelete, so each pod gets the new one when you delete it"}
	case paused:
		return manualRollout{pods.existing, fmt.Sprintf("the rollout is paused, and goes on with: kubectl rollout resume deployment/%s -n %s", live.GetName(), live.GetNamespace())}
	case partition > 0:
		return manualRollout{partition, fmt.Sprintf("spec.updateStrategy.rollingUpdate.partition is %d, and pods get the new one as you lower it", partition)}
	}
	return manualRollout{}
}

// ofWorkload judges by the pods that a workload counts. kstatus does not: it calls a
// ReplicationController or an OnDelete StatefulSet ready at once, and a paused
// Deployment or an OnDelete DaemonSet with an old pod never. usual is its verdict.
func ofWorkload(live *unstructured.Unstructured, pods *Pods, usual State) State {
	manual := manualRolloutOf(live, pods)
	var notice string
	if n := min(pods.Outdated, manual.pods); n > 0 {
		verb := "run"
		if n == 1 {
			verb = "runs"
		}
		notice = fmt.Sprintf("%s still %s the old template: %s", prose.Count(int(n), "pod"), verb, manual.how)
	}
	waiting := func(format string, args ...any) State {
		message := fmt.Sprintf(format, args...)
		if notice != "" {
			message += "; " + notice
		} else if live.GetKind() == "Deployment" && manual.how != "" {
			message += "; " + manual.how
		}
		return State{Message: message}
	}
	switch observed := number(live, 0, "status", "observedGeneration"); {
	case usual.Failed || live.GetDeletionTimestamp() != nil, usual.Ready && pods.Wanted == 0 && pods.existing == 0:
		return usual
	case observed < live.GetGeneration():
		return State{Message: "starting"}
	case pods.Ready < pods.Wanted:
		return waiting("%d of %d replicas ready", pods.Ready, pods.Wanted)
	case pods.Outdated > manual.pods && pods.existing-pods.Outdated < pods.Wanted:
		return waiting("%d of %d replicas updated", pods.existing-pods.Outdated, pods.Wanted)
	case manual.how != "" && pods.Ready < pods.existing:
		return waiting("%d of %d replicas ready", pods.Ready, pods.existing)
	case pods.available < pods.Wanted && number(live, 0, "spec", "minReadySeconds") > 0:
		return waiting("%d of %d replicas available", pods.available, pods.Wanted)
	case manual.how != "" && (live.GetKind() != "StatefulSet" || pods.existing == pods.Wanted):
		return State{Ready: true, Notice: notice}
	case !usual.Ready || pods.existing > pods.Wanted:
		return State{Message: "old replicas are still being replaced"}
	}
	return usual
}

func isSuspended(job *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	return suspended || number(job, 1, "spec", "parallelism") == 0
}

// jobHealth judges a Job that has started by its pods. A run does not wait for
// them, as Helm does not: they may themselves wait for what the run applies later.
func jobHealth(live *unstructured.Unstructured) State {
	active := number(live, 0, "status", "active")
	switch running := number(live, -1, "status", "ready"); {
	case isSuspended(live) || Completed(live).Ready || running < 0:
	case active == 0:
		return State{Message: "has not finished, and no pod of it runs"}
	case running < active:
		return State{Message: fmt.Sprintf("%d of %s ready", running, prose.Count(int(active), "pod"))}
	}
	return State{Ready: true}
}
