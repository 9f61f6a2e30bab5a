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

// The kinds whose objects refer to Secrets, ConfigMaps, accounts and classes.
var (
	userKinds    = strings.Fields("deployments.v1.apps statefulsets.v1.apps daemonsets.v1.apps cronjobs.v1.batch ingresses.v1.networking.k8s.io pods.v1. serviceaccounts.v1.")
	storageKinds = strings.Fields("persistentvolumes.v1. storageclasses.v1.storage.k8s.io")
)

// Users returns the objects of those kinds that nothing owns and that have not ended.
func Users(ctx context.Context, client *kube.Client, scope plan.UserScope) (plan.Users, error) {
	var users plan.Users
	kinds := userKinds
	if scope.Storage {
		kinds = storageKinds
	}
	for _, kind := range kinds {
		resource, _ := schema.ParseResourceArg(kind)
		all, err := listIn(ctx, client, *resource, scope.Namespace)
		if apierrors.IsForbidden(err) {
			users.Unseen = append(users.Unseen, resource.Resource)
		} else if err != nil {
			return users, fmt.Errorf("list %s: %w", resource.Resource, err)
		}
		for i := range all {
			if len(all[i].GetOwnerReferences()) == 0 && all[i].GetDeletionTimestamp() == nil && !ready.HasEnded(&all[i]) {
				users.Objects = append(users.Objects, &all[i])
			}
		}
	}
	return users, nil
}

func listIn(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, namespace string) (items []unstructured.Unstructured, err error) {
	err = kube.Retry(ctx, func() error {
		list, err := client.In(resource, namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			items = list.Items
		}
		return err
	})
	return items, err
}
