package ready

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// How long an object may make no progress before it is taken to be waiting for a hook.
const (
	ShortStall = 30 * time.Second
	// LongStall is for a workload that is more likely to be slow than stuck.
	LongStall = 5 * time.Minute
)

// endTimes is the fields of a status in which Argo Workflows, Tekton, Velero, Spark and their like say that a task is over.
var endTimes = []string{"completionTime", "completionTimestamp", "finishedAt", "terminationTime"}

// HasEnded is true of a Job, a Pod or a custom resource that has run to its end, well or badly. live may be nil.
func HasEnded(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	ref := release.RefOf(live)
	if ref.RunsToCompletion() {
		state := Completed(live)
		return state.Ready || state.Failed
	}
	return !ref.IsBuiltIn() && slices.ContainsFunc(endTimes, func(field string) bool {
		at, _, _ := unstructured.NestedString(live.Object, "status", field)
		return at != ""
	})
}

// Stall returns how long an object that is not ready may make no progress before it is taken to be
// waiting for a hook. It returns false if one of its pods has a trouble that no hook can fix.
func Stall(live *unstructured.Unstructured, pods []corev1.Pod) (time.Duration, bool) {
	stall := ShortStall
	if counts := PodsOf(live); counts != nil && counts.Ready > counts.Outdated {
		// A pod of the new template works without the hook.
		stall = LongStall
	}
	for _, pod := range pods {
		switch {
		case pod.DeletionTimestamp != nil:
		case lacksNode(pod) || lacksImage(pod):
			return 0, false
		case isWaitingFor(pod, "ContainerCreating"):
			stall = max(stall, LongStall)
		default:
			stall = max(stall, ShortStall+startupTime(pod))
		}
	}
	return stall, true
}

// lacksNode leaves out a pod that waits for a claim, which a hook may make.
func lacksNode(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && !strings.Contains(strings.ToLower(c.Message), "persistentvolumeclaim")
	})
}

// lacksImage leaves out a pod with a pull secret, which a hook may fill.
func lacksImage(pod corev1.Pod) bool {
	return len(pod.Spec.ImagePullSecrets) == 0 && isWaitingFor(pod, "ErrImagePull", "ImagePullBackOff")
}

func isWaitingFor(pod corev1.Pod, reasons ...string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && slices.Contains(reasons, c.State.Waiting.Reason)
	})
}

// startupTime is how long a pod's probes say that it may take to start.
func startupTime(pod corev1.Pod) time.Duration {
	var seconds int64
	for _, c := range pod.Spec.Containers {
		if probe := c.ReadinessProbe; probe != nil {
			seconds = max(seconds, int64(probe.InitialDelaySeconds))
		}
		if probe := c.StartupProbe; probe != nil {
			seconds = max(seconds, int64(probe.InitialDelaySeconds)+int64(probe.FailureThreshold)*int64(probe.PeriodSeconds))
		}
	}
	return time.Duration(min(seconds, int64((LongStall-ShortStall).Seconds()))) * time.Second
}
