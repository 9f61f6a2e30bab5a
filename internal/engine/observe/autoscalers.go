package observe

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Autoscalers returns what the HorizontalPodAutoscalers of a namespace scale.
func Autoscalers(ctx context.Context, client *kube.Client, namespace string) (plan.Autoscalers, error) {
	list, err := client.Typed.AutoscalingV1().HorizontalPodAutoscalers(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list the autoscalers in namespace %s: %w", namespace, err)
	}
	scalers := plan.Autoscalers{}
	for _, autoscaler := range list.Items {
		target := autoscaler.Spec.ScaleTargetRef
		group := schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).Group
		scalers[release.Ref{Group: group, Kind: target.Kind, Namespace: namespace, Name: target.Name}] =
			release.Ref{Group: "autoscaling", Kind: "HorizontalPodAutoscaler", Namespace: namespace, Name: autoscaler.Name}
	}
	return scalers, nil
}
