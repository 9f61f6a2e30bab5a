package observe

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
)

const (
	maxLogLines = 10_000
	maxLogBytes = 4 << 20
)

// Logs reads the log of each container of a Job or a Pod, oldest pod first.
func Logs(ctx context.Context, client *kube.Client, workload *unstructured.Unstructured) []progress.Log {
	pods, err := Pods(ctx, client, workload)
	if err != nil {
		return []progress.Log{{Error: err.Error()}}
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var logs []progress.Log
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			log := progress.Log{Pod: pod.Name, Container: container.Name}
			result := client.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{
				Container: container.Name, TailLines: new(int64(maxLogLines)), LimitBytes: new(int64(maxLogBytes)),
			}).Do(ctx)
			if err := result.Error(); err != nil {
				log.Error = err.Error()
			} else {
				text, _ := result.Raw()
				log.Text = strings.ToValidUTF8(string(text), "\uFFFD")
			}
			logs = append(logs, log)
		}
	}
	return logs
}
