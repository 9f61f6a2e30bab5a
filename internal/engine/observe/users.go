package observe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/kube"
)

// userKinds is those whose objects refer to Secrets, ConfigMaps and accounts.
var userKinds = strings.Fields("deployments.v1.apps statefulsets.v1.apps daemonsets.v1.apps cronjobs.v1.batch ingresses.v1.networking.k8s.io pods.v1. serviceaccounts.v1.")

// Users returns a namespace's objects of those kinds that nothing owns and that have not ended. It leaves out a kind that may not be listed.
func Users(ctx context.Context, client *kube.Client, namespace string) (found []*unstructured.Unstructured, err error) {
	for _, kind := range userKinds {
		resource, _ := schema.ParseResourceArg(kind)
		all, err := listIn(ctx, client, *resource, namespace)
		if err != nil {
			return nil, err
		}
		for i := range all {
			if len(all[i].GetOwnerReferences()) == 0 && all[i].GetDeletionTimestamp() == nil && !ready.HasEnded(&all[i]) {
				found = append(found, &all[i])
			}
		}
	}
	return found, nil
}

// OutdatedPods counts the pods of a ReplicaSet or a ReplicationController that are not as its template has them. Its status does not.
func OutdatedPods(ctx context.Context, client *kube.Client, owner *unstructured.Unstructured) (count int64, err error) {
	pods, err := listIn(ctx, client, schema.GroupVersionResource{Version: "v1", Resource: "pods"}, owner.GetNamespace())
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

func listIn(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, namespace string) (items []unstructured.Unstructured, err error) {
	err = kube.Retry(ctx, func() error {
		list, err := client.In(resource, namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			items = list.Items
		}
		return err
	})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("list the %s in namespace %s: %w", resource.Resource, namespace, err)
	}
	return items, nil
}
