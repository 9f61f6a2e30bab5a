package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	shownLogLines = 10
	shownLogBytes = 4 << 10
	shownEvents   = 2
)

// Diagnosis is why a workload is not ready.
type Diagnosis struct {
	// Details is its worst pod's reason, then events, then log lines.
	Details  []string
	Terminal bool
	// Crashing means that the trouble is a container that exits.
	Crashing bool
}

// Diagnose explains a workload as far as the user's rights allow.
func Diagnose(ctx context.Context, client *kube.Client, workload *unstructured.Unstructured) Diagnosis {
	if workload == nil || !release.RefOf(workload).IsWorkload() {
		return Diagnosis{}
	}
	if refused := replicaFailure(workload); refused != "" {
		// A quota may free up, and an account may appear. A pod security level will not change.
		return Diagnosis{Details: []string{refused}, Terminal: strings.Contains(refused, "violates PodSecurity")}
	}
	for _, pod := range newestPods(ctx, client, workload) {
		trouble := ready.TroubleOf(&pod)
		if trouble.Message == "" {
			continue
		}
		d := Diagnosis{Details: []string{trouble.Message}, Terminal: trouble.Terminal && isCurrent(&pod, workload), Crashing: trouble.Crashed != ""}
		if isStuck(&pod, workload) {
			d.Details[0] += fmt.Sprintf("; it has an earlier template, and a StatefulSet replaces no pod that is not ready: kubectl delete pod %s -n %s", pod.Name, pod.Namespace)
		}
		d.Details = append(d.Details, warnings(ctx, client, &pod)...)
		if trouble.Crashed != "" {
			d.Details = append(d.Details, lastLines(ctx, client, &pod, trouble.Crashed)...)
		}
		return d
	}
	return Diagnosis{Details: warnings(ctx, client, workload)}
}

// isStuck is true of a StatefulSet's pod that a failed rollout has left, which even a rollback waits on for ever.
func isStuck(pod *corev1.Pod, workload *unstructured.Unstructured) bool {
	wanted, _, _ := unstructured.NestedString(workload.Object, "status", "updateRevision")
	has := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	return workload.GetKind() == "StatefulSet" && wanted != "" && has != "" && has != wanted
}

func replicaFailure(workload *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(workload.Object, "status", "conditions")
	for _, item := range conditions {
		if c, _ := item.(map[string]any); c["type"] == "ReplicaFailure" && c["status"] == "True" {
			message, _ := c["message"].(string)
			return message
		}
	}
	return ""
}

// Pods returns a workload's pods, terminating ones too.
func Pods(ctx context.Context, client *kube.Client, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + workload.GetName()}
	if workload.GetKind() != "Pod" {
		given, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
		var selector metav1.LabelSelector
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(given, &selector); err != nil || selector.Size() == 0 {
			return nil, err
		}
		options = metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector)}
	}
	list, err := client.Typed.CoreV1().Pods(workload.GetNamespace()).List(ctx, options)
	if err != nil {
		return nil, err
	}
	// Selectors overlap more often than they should; a pod's name begins with its workload's.
	prefix := workload.GetName()[:min(len(workload.GetName()), 40)]
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return !strings.HasPrefix(pod.Name, prefix) }), nil
}

func newestPods(ctx context.Context, client *kube.Client, workload *unstructured.Unstructured) []corev1.Pod {
	pods, _ := Pods(ctx, client, workload)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// isCurrent keeps a broken pod of the release being replaced from ending the
// wait for the one that fixes it.
func isCurrent(pod *corev1.Pod, workload *unstructured.Unstructured) bool {
	updated, _, _ := unstructured.NestedInt64(workload.Object, "status", "updatedReplicas")
	observed, _, _ := unstructured.NestedInt64(workload.Object, "status", "observedGeneration")
	if workload.GetKind() == "Deployment" && (updated == 0 || observed < workload.GetGeneration()) {
		return false
	}
	containers, _, _ := unstructured.NestedSlice(workload.Object, "spec", "template", "spec", "containers")
	for _, item := range containers {
		wanted, _ := item.(map[string]any)
		if !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == wanted["image"] }) {
			return false
		}
	}
	return true
}

func warnings(ctx context.Context, client *kube.Client, about metav1.Object) []string {
	events, err := client.Typed.CoreV1().Events(about.GetNamespace()).
		List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.uid=" + string(about.GetUID())})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	var lines []string
	for _, event := range events.Items[max(0, len(events.Items)-shownEvents):] {
		lines = append(lines, "event "+event.Reason+": "+event.Message)
	}
	return lines
}

func lastLines(ctx context.Context, client *kube.Client, pod *corev1.Pod, container string) []string {
	for _, previous := range []bool{false, true} {
		log, err := client.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
			Container: container, Previous: previous, TailLines: new(int64(shownLogLines)), LimitBytes: new(int64(shownLogBytes)),
		}).DoRaw(ctx)
		if err != nil || len(log) == 0 {
			continue
		}
		var lines []string
		for line := range strings.Lines(string(log)) {
			lines = append(lines, "log: "+strings.TrimRight(line, "\r\n"))
		}
		return lines
	}
	return nil
}
