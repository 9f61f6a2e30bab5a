package ready

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const started = "status: {startTime: '2020-01-01T00:00:00Z', "

func objectOf(t *testing.T, kind, body string) *unstructured.Unstructured {
	t.Helper()
	version := map[string]string{
		"ReplicationController": "v1", "Pod": "v1", "PersistentVolumeClaim": "v1", "Job": "batch/v1",
		"APIService": "apiregistration.k8s.io/v1", "Widget": "example.com/v1",
	}[kind]
	if version == "" {
		version = "apps/v1"
	}
	object := &unstructured.Unstructured{}
	text, err := yaml.ToJSON([]byte("---\n{apiVersion: " + version + ", kind: " + kind + ", metadata: {name: a, namespace: ns, generation: 2}, " + body + "}"))
	if err == nil {
		err = object.UnmarshalJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// verdict is "ready", "ready: NOTICE", "waiting: MESSAGE" or "failed: MESSAGE".
func verdict(s State) string {
	switch {
	case s.Settled():
		return "ready"
	case s.Ready:
		return "ready: " + s.Notice
	case s.Failed:
		return "failed: " + s.Message
	}
	return "waiting: " + s.Message
}

func TestWhatARunWaitsFor(t *testing.T) {
	const (
		seen      = ", status: {observedGeneration: 2, "
		onDelete  = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}"
		partition = "spec: {replicas: 3, updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}}"
		paused    = "spec: {replicas: 2, paused: true, progressDeadlineSeconds: 600}"
		daemons   = "spec: {updateStrategy: {type: OnDelete}}" + seen + "desiredNumberScheduled: 2, currentNumberScheduled: 2, "
	)
	for _, tt := range []struct{ name, kind, body, want string }{
		{"OnDelete, not looked at", "StatefulSet", onDelete, "waiting: starting"},
		{"OnDelete, no pod ready", "StatefulSet", onDelete + seen + "replicas: 2, updatedReplicas: 2}", "waiting: 0 of 2 replicas ready"},
		{"OnDelete, up to date", "StatefulSet", onDelete + seen + "replicas: 2, updatedReplicas: 2, readyReplicas: 2}", "ready"},
		{"OnDelete, old pods", "StatefulSet", onDelete + seen + "replicas: 2, readyReplicas: 2}", "ready: 2 pods still run the old template: the update strategy is OnDelete"},
		{"OnDelete, old pods that fail", "StatefulSet", onDelete + seen + "replicas: 2}", "waiting: 0 of 2 replicas ready; 2 pods still run the old template"},
		{"OnDelete, scaling down", "StatefulSet", onDelete + seen + "replicas: 3, updatedReplicas: 3, readyReplicas: 3}", "waiting: old replicas"},
		{"partition, not reached", "StatefulSet", partition + seen + "replicas: 3, readyReplicas: 3}", "waiting: 0 of 3 replicas updated"},
		{"partition, reached", "StatefulSet", partition + seen + "replicas: 3, readyReplicas: 3, updatedReplicas: 1}", "ready: 2 pods still run the old template: spec.updateStrategy.rollingUpdate.partition is 2"},
		{"partition, canary fails", "StatefulSet", partition + seen + "replicas: 3, readyReplicas: 2, updatedReplicas: 1}", "waiting: 2 of 3 replicas ready"},
		{"not ready for long enough", "StatefulSet", "spec: {replicas: 1, minReadySeconds: 30}" + seen + "replicas: 1, readyReplicas: 1, updatedReplicas: 1, currentReplicas: 1}", "waiting: 0 of 1 replicas available"},
		{"OnDelete, a daemon fails", "DaemonSet", daemons + "updatedNumberScheduled: 2, numberReady: 1}", "waiting: 1 of 2 replicas ready"},
		{"OnDelete, an old daemon", "DaemonSet", daemons + "updatedNumberScheduled: 1, numberReady: 2, numberAvailable: 2}", "ready: 1 pod still runs the old template"},
		{"paused from the start", "Deployment", paused + seen + "}", "waiting: 0 of 2 replicas ready; the rollout is paused"},
		{"paused, old pods", "Deployment", paused + seen + "replicas: 2, readyReplicas: 2}", "ready: 2 pods still run the old template: the rollout is paused"},
		{"paused, the new pod fails", "Deployment", paused + seen + "replicas: 3, readyReplicas: 2, updatedReplicas: 1}", "waiting: 2 of 3 replicas ready"},
		{"rolling", "Deployment", "spec: {replicas: 1}" + seen + "replicas: 2, readyReplicas: 1, updatedReplicas: 1}", "waiting: old replicas"},
		{"past its deadline", "Deployment", "spec: {}" + seen + "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]}", "failed: Progress deadline"},
		{"no pod ready", "ReplicationController", "spec: {replicas: 1}" + seen + "replicas: 1}", "waiting: 0 of 1 replicas ready"},
		{"all pods ready", "ReplicationController", "spec: {replicas: 1}" + seen + "replicas: 1, readyReplicas: 1}", "ready"},
		{"its node is lost", "Pod", "status: {phase: Unknown}", "waiting: its status cannot be read"},
		{"started", "Job", started + "active: 1, ready: 0}", "ready"},
		{"suspended", "Job", "spec: {suspend: true}", "ready"},
		{"no endpoints", "APIService", "status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}", "ready: not Available: MissingEndpoints"},
		{"no status", "Widget", "spec: {replicas: 2}", "ready"},
		{"a status that is a word", "Widget", "status: fine", "ready"},
		{"a boolean condition", "Widget", "status: {conditions: [{type: Ready, status: false, message: down}]}", "waiting: down"},
		{"conditions by type", "Widget", "status: {conditions: {Ready: {status: 'false', message: down}}}", "waiting: down"},
		{"a hash for a generation", "Widget", "status: {observedGeneration: 5f7c, conditions: [{type: Ready, status: 'False', message: down}]}", "waiting: down"},
		{"a hash of digits", "Widget", "status: {observedGeneration: '5976'}", "ready"},
		{"an old generation as text", "Widget", "status: {observedGeneration: '1'}", "waiting: Widget generation is 2"},
		{"not Available", "Widget", "status: {conditions: [{type: Available, status: 'False', message: down}]}", "waiting: not Available: down"},
		{"Ready outranks the rest", "Widget", "status: {ready: false, conditions: [{type: Ready, status: 'True'}]}", "ready"},
		{"counts its pods", "Widget", "spec: {replicas: 2}, status: {readyReplicas: 0}", "waiting: 0 of 2 replicas ready"},
		{"a flag", "Widget", "status: {ready: false}", "waiting: status.ready is false"},
		{"a phase", "Widget", "status: {phase: Failed}", "waiting: its phase is Failed"},
	} {
		got := verdict(Judge{}.Of(objectOf(t, tt.kind, tt.body)))
		if !strings.HasPrefix(got, tt.want) || tt.want == "ready" && got != tt.want {
			t.Errorf("%s, %s: got %q, want %q", tt.kind, tt.name, got, tt.want)
		}
	}
}

func TestHealthCountsWhatNoRunWaitsFor(t *testing.T) {
	const stopped = "spec: {replicas: 0}, status: {observedGeneration: 2}"
	for _, tt := range []struct{ kind, live, source, want string }{
		{"StatefulSet", stopped, "spec: {}", "waiting: is scaled to zero, which its source does not ask for"},
		{"StatefulSet", stopped, "spec: {replicas: 0}", "ready"},
		{"Job", started + "active: 1, ready: 0}", "spec: {}", "waiting: 0 of 1 pod ready"},
		{"Job", started + "failed: 1, ready: 0}", "spec: {}", "waiting: has not finished, and no pod of it runs"},
		{"Job", started + "active: 1, ready: 1}", "spec: {}", "ready"},
		{"Job", started + "ready: 0, conditions: [{type: Complete, status: 'True'}]}", "spec: {}", "ready"},
		{"APIService", "status: {}", "spec: {}", "waiting: not Available"},
		{"APIService", "status: {conditions: [{type: Available, status: 'True'}]}", "spec: {}", "ready"},
		{"Widget", "status: {conditions: [{type: Reconciled, status: 'False', message: no rights}]}", "spec: {}", "waiting: Reconciled is False: no rights"},
		{"Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: Degraded, status: 'True'}]}", "spec: {}", "waiting: Degraded is True"},
		{"Widget", "status: {conditions: [{type: Ready, status: 'True'}, {type: Failed, status: 'True'}]}", "spec: {}", "ready"},
		{"Widget", "status: {health: red}", "spec: {}", "waiting: status.health is red"},
		{"Widget", "status: {health: {status: Healthy}}", "spec: {}", "ready"},
		{"Job", "spec: {suspend: true}", "spec: {}", "waiting: is suspended, which its source does not ask for"},
		{"Job", "spec: {suspend: true}", "spec: {suspend: true}", "ready"},
		{"PersistentVolumeClaim", "status: {phase: Lost}", "spec: {}", "waiting: has lost its volume"},
		{"PersistentVolumeClaim", "status: {phase: Pending}", "spec: {}", "ready"},
	} {
		if got := verdict(Judge{}.Health(objectOf(t, tt.kind, tt.live), objectOf(t, tt.kind, tt.source))); got != tt.want {
			t.Errorf("%s with %s: got %q, want %q", tt.kind, tt.live, got, tt.want)
		}
	}
}
