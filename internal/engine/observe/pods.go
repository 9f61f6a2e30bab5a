package observe

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/kube"
)

var podResource = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// OutdatedPods counts the pods of a ReplicaSet or a ReplicationController that are not as its template has them. Its status does not.
func OutdatedPods(ctx context.Context, client *kube.Client, owner *unstructured.Unstructured) (count int64, err error) {
	pods, err := listIn(ctx, client, podResource, owner.GetNamespace())
	if apierrors.IsForbidden(err) {
		return 0, nil
	}
	wanted, _, _ := unstructured.NestedSlice(owner.Object, "spec", "template", "spec", "containers")
	for _, container := range wanted {
		// Admission adds a token's mount to each pod.
		if container, ok := container.(map[string]any); ok {
			delete(container, "volumeMounts")
		}
	}
	for _, pod := range pods {
		running, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
		lacks := func(want any) bool {
			return !slices.ContainsFunc(running, func(have any) bool { return fields.Has(have, want) })
		}
		if metav1.IsControlledBy(&pod, owner) && slices.ContainsFunc(wanted, lacks) {
			count++
		}
	}
	return count, err
}

// SelectsNoPod reports whether a Service is known to have no pod behind it.
func SelectsNoPod(ctx context.Context, client *kube.Client, service *unstructured.Unstructured) (bool, error) {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	pods, err := listIn(ctx, client, podResource, service.GetNamespace())
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return !slices.ContainsFunc(pods, func(pod unstructured.Unstructured) bool {
		return labels.SelectorFromSet(selector).Matches(labels.Set(pod.GetLabels()))
	}), err
}
