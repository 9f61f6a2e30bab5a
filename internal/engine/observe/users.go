package observe

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/kube"
)

// userKinds is those whose objects refer to Secrets, ConfigMaps, accounts and classes.
var userKinds = strings.Fields("deployments.v1.apps statefulsets.v1.apps daemonsets.v1.apps cronjobs.v1.batch ingresses.v1.networking.k8s.io pods.v1. serviceaccounts.v1.")

// Users returns a namespace's objects of those kinds that nothing owns and that have not ended. It leaves out a kind that may not be listed.
func Users(ctx context.Context, client *kube.Client, namespace string) (found []*unstructured.Unstructured, err error) {
	kinds := userKinds
	if namespace == plan.Storage {
		kinds, namespace = []string{"persistentvolumes.v1.", "storageclasses.v1.storage.k8s.io"}, ""
	}
	for _, kind := range kinds {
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
