package ready_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/engine/ready"
)

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestStall(t *testing.T) {
	waiting := func(reason string) string {
		return "status: {containerStatuses: [{state: {waiting: {reason: " + reason + "}}}]}"
	}
	unschedulable := func(message string) string {
		return "status: {conditions: [{type: PodScheduled, reason: Unschedulable, message: " + message + "}]}"
	}
	for _, c := range []struct {
		name, status, pod string
		want              time.Duration
	}{
		{name: "crashing", pod: waiting("CrashLoopBackOff"), want: ready.ShortStall},
		{name: "pulling its image", pod: waiting("ContainerCreating"), want: ready.LongStall},
		{name: "no image", pod: waiting("ImagePullBackOff")},
		{name: "no pull secret yet", pod: waiting("ImagePullBackOff") + ", spec: {imagePullSecrets: [{name: a}]}", want: ready.ShortStall},
		{name: "no node", pod: unschedulable("Insufficient cpu")},
		{name: "no claim", pod: unschedulable("persistentvolumeclaim data not found"), want: ready.ShortStall},
		{name: "slow by its probe", pod: "spec: {containers: [{startupProbe: {failureThreshold: 6, periodSeconds: 10}}]}", want: 90 * time.Second},
		{name: "only old pods work", status: "replicas: 3, updatedReplicas: 1, readyReplicas: 2", want: ready.ShortStall},
		{name: "a new pod works", status: "replicas: 3, updatedReplicas: 2, readyReplicas: 2", want: ready.LongStall},
	} {
		live := decoded[unstructured.Unstructured](t, "{apiVersion: apps/v1, kind: Deployment, status: {"+c.status+"}}")
		if got, mayNeedHook := ready.Stall(live, []corev1.Pod{*decoded[corev1.Pod](t, "{"+c.pod+"}")}); got != c.want || mayNeedHook != (c.want > 0) {
			t.Errorf("%s: got %s, %t; want %s", c.name, got, mayNeedHook, c.want)
		}
	}
}

func TestHasEnded(t *testing.T) {
	for object, want := range map[string]bool{
		"{apiVersion: v1, kind: Pod, status: {phase: Failed}}":                                     true,
		"{apiVersion: batch/v1, kind: Job}":                                                        false,
		"{apiVersion: argoproj.io/v1, kind: Workflow, status: {finishedAt: 2024-01-01T00:00:00Z}}": true,
		"{apiVersion: example.com/v1, kind: Database, status: {phase: Failed}}":                    false,
	} {
		if got := ready.HasEnded(decoded[unstructured.Unstructured](t, object)); got != want {
			t.Errorf("%s: got %t", object, got)
		}
	}
}
