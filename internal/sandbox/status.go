package sandbox

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The stand-in reads these image tags as orders.
const (
	// NeverReadyTag leaves a pod pending. The stand-in does not touch its status.
	NeverReadyTag = "never-ready"
	// AlwaysFailsTag fails a pod that runs to completion, and puts any other in CrashLoopBackOff.
	AlwaysFailsTag = "always-fails"
)

// Each settle function gives a workload the status that it would come to in a real
// cluster, and reports whether that is a change.

func settlePod(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending || hasTag(pod.Spec, NeverReadyTag) {
		return false
	}
	now := metav1.Now()
	var container corev1.ContainerStatus
	crashed := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", StartedAt: now, FinishedAt: now}
	switch fails, restarts := hasTag(pod.Spec, AlwaysFailsTag), pod.Spec.RestartPolicy == corev1.RestartPolicyAlways; {
	case fails && restarts:
		pod.Status.Phase = corev1.PodRunning
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container"}
		container.LastTerminationState.Terminated, container.RestartCount = crashed, 5
	case fails:
		pod.Status.Phase = corev1.PodFailed
		container.State.Terminated = crashed
	case restarts:
		pod.Status.Phase = corev1.PodRunning
		container.State.Running, container.Ready = &corev1.ContainerStateRunning{StartedAt: now}, true
	default:
		pod.Status.Phase = corev1.PodSucceeded
		container.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
	}
	pod.Status.StartTime = &now
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: conditionStatus(container.Ready), LastTransitionTime: now},
	}
	pod.Status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		container.Name, container.Image = c.Name, c.Image
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, container)
	}
	return true
}

func settleDeployment(d *appsv1.Deployment) bool {
	if d.Status.ObservedGeneration == d.Generation {
		return false
	}
	want, ready := replicas(d.Spec.Replicas, d.Spec.Template.Spec)
	progress := "ReplicaSetUpdated"
	if ready == want {
		progress = "NewReplicaSetAvailable"
	}
	now := metav1.Now()
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.Generation,
		Replicas:           want, UpdatedReplicas: want,
		ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: want - ready,
		Conditions: []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentAvailable, Status: conditionStatus(ready == want), LastTransitionTime: now},
			{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: progress, LastTransitionTime: now},
		},
	}
	return true
}

func settleStatefulSet(s *appsv1.StatefulSet) bool {
	if s.Status.ObservedGeneration == s.Generation {
		return false
	}
	want, ready := replicas(s.Spec.Replicas, s.Spec.Template.Spec)
	s.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation,
		Replicas:           want, CurrentReplicas: want, UpdatedReplicas: want,
		ReadyReplicas: ready, AvailableReplicas: ready,
	}
	return true
}

func settleDaemonSet(d *appsv1.DaemonSet) bool {
	if d.Status.ObservedGeneration == d.Generation {
		return false
	}
	want, ready := replicas(nil, d.Spec.Template.Spec)
	d.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     d.Generation,
		DesiredNumberScheduled: want, CurrentNumberScheduled: want, UpdatedNumberScheduled: want,
		NumberReady: ready, NumberAvailable: ready, NumberUnavailable: want - ready,
	}
	return true
}

func settleJob(job *batchv1.Job) bool {
	pod := job.Spec.Template.Spec
	if job.Status.StartTime != nil || ptr.Deref(job.Spec.Suspend, false) || hasTag(pod, NeverReadyTag) {
		return false
	}
	now := metav1.Now()
	job.Status.StartTime = &now
	// The API server accepts a final condition only after the one that announces it.
	ends := []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	reason := batchv1.JobReasonCompletionsReached
	if hasTag(pod, AlwaysFailsTag) {
		ends, reason = []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}, batchv1.JobReasonBackoffLimitExceeded
		job.Status.Failed = 1
	} else {
		job.Status.Succeeded, job.Status.CompletionTime = ptr.Deref(job.Spec.Completions, 1), &now
	}
	for _, end := range ends {
		job.Status.Conditions = append(job.Status.Conditions,
			batchv1.JobCondition{Type: end, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: now})
	}
	return true
}

// settleJobBefore131 leaves out the announcing condition, which Kubernetes 1.30 refuses.
func settleJobBefore131(job *batchv1.Job) bool {
	if !settleJob(job) {
		return false
	}
	job.Status.Conditions = job.Status.Conditions[len(job.Status.Conditions)-1:]
	return true
}

func settleClaim(claim *corev1.PersistentVolumeClaim) bool {
	if claim.Status.Phase != corev1.ClaimPending {
		return false
	}
	claim.Status.Phase = corev1.ClaimBound
	return true
}

func replicas(asked *int32, pod corev1.PodSpec) (want, ready int32) {
	want = ptr.Deref(asked, 1)
	if hasTag(pod, NeverReadyTag) || hasTag(pod, AlwaysFailsTag) {
		return want, 0
	}
	return want, want
}

func hasTag(pod corev1.PodSpec, tag string) bool {
	tagged := func(c corev1.Container) bool { return strings.HasSuffix(c.Image, ":"+tag) }
	return slices.ContainsFunc(pod.Containers, tagged) || slices.ContainsFunc(pod.InitContainers, tagged)
}

func conditionStatus(isTrue bool) corev1.ConditionStatus {
	if isTrue {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}
