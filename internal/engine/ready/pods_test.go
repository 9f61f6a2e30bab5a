package ready

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTroubleOf(t *testing.T) {
	waiting := func(reason, message string) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
	}
	crashing := func(restarts int32) corev1.ContainerStatus {
		c := waiting("CrashLoopBackOff", "back-off")
		c.RestartCount, c.LastTerminationState.Terminated = restarts, &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}
		return c
	}
	const prefix = "pod p, container c: "
	tests := []struct {
		container corev1.ContainerStatus
		want      Trouble
	}{
		{waiting("ContainerCreating", ""), Trouble{Message: "pod p is Pending"}},
		{waiting("InvalidImageName", "bad"), Trouble{Message: prefix + "InvalidImageName: bad", Terminal: true}},
		{waiting("ErrImagePull", "a/b:1: not found"), Trouble{Message: prefix + "ErrImagePull: a/b:1: not found", Terminal: true}},
		{waiting("ErrImagePull", "429 Too Many Requests"), Trouble{Message: prefix + "ErrImagePull: 429 Too Many Requests"}},
		{waiting("CreateContainerConfigError", `secret "s" not found`), Trouble{Message: prefix + `CreateContainerConfigError: secret "s" not found`}},
		{crashing(1), Trouble{Message: prefix + "CrashLoopBackOff: exited with status 137 (OOMKilled)", Crashed: "c"}},
		{crashing(6), Trouble{Message: prefix + "CrashLoopBackOff: exited with status 137 (OOMKilled)", Crashed: "c", Terminal: true}},
	}
	for _, tt := range tests {
		tt.container.Name = "c"
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{tt.container}}}
		if got := TroubleOf(pod); got != tt.want {
			t.Errorf("got %+v, want %+v", got, tt.want)
		}
	}
}
