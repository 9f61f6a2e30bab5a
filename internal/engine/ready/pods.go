package ready

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// crashesTolerated is how often a container may crash before a wait gives up:
// about five minutes of the kubelet's back-off, in which what it needs may appear.
const crashesTolerated = 6

// Trouble is why a pod is not ready.
type Trouble struct {
	Message string
	// Terminal means that time alone will not fix it.
	Terminal bool
	// Crashed is the container whose last log lines may say more.
	Crashed string
}

// TroubleOf explains a pod. The message is empty for one that is ready or done.
func TroubleOf(pod *corev1.Pod) Trouble {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if trouble := containerTrouble(c); trouble.Message != "" {
			trouble.Message = fmt.Sprintf("pod %s, container %s: %s", pod.Name, c.Name, trouble.Message)
			return trouble
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return Trouble{}
		}
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return Trouble{Message: fmt.Sprintf("pod %s: %s", pod.Name, reason(c.Reason, c.Message))}
		}
	}
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		return Trouble{}
	case corev1.PodRunning:
		return Trouble{Message: fmt.Sprintf("pod %s is running and not ready", pod.Name)}
	default:
		return Trouble{Message: fmt.Sprintf("pod %s is %s", pod.Name, cmp.Or(string(pod.Status.Phase), "Pending"))}
	}
}

func containerTrouble(c corev1.ContainerStatus) Trouble {
	waiting, exit := c.State.Waiting, cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	switch {
	case c.Ready:
		return Trouble{}
	case exit != nil && (exit.ExitCode != 0 || waiting != nil):
		message := fmt.Sprintf("exited with status %d (%s)", exit.ExitCode, reason(exit.Reason, exit.Message))
		if waiting != nil {
			message = waiting.Reason + ": " + message
		}
		return Trouble{Message: message, Crashed: c.Name, Terminal: c.RestartCount >= crashesTolerated}
	case waiting == nil || waiting.Reason == "PodInitializing" || waiting.Reason == "ContainerCreating":
		return Trouble{}
	default:
		return Trouble{Message: reason(waiting.Reason, waiting.Message), Terminal: isTerminal(waiting)}
	}
}

// isTerminal reports whether waiting cannot help. It must read the message: the kubelet gives one reason for a registry
// that is busy and for one that has no such image.
func isTerminal(waiting *corev1.ContainerStateWaiting) bool {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(waiting.Message, phrase) })
	}
	switch waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return true
	case "ErrImagePull", "ImagePullBackOff":
		return says("code = NotFound", ": not found", "manifest unknown", "no match for platform")
	case "CreateContainerConfigError":
		return says("runAsNonRoot")
	default:
		return false
	}
}

func reason(reason, message string) string {
	if message == "" {
		return reason
	}
	return reason + ": " + message
}
