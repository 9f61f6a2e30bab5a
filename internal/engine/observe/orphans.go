package observe

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
)

// orphans finds none for a user who may not list them: they contain no data, and nearly every namespace has none.
func orphans(ctx context.Context, client *kube.Client, q plan.Orphans) ([]metav1.PartialObjectMetadata, error) {
	var list *metav1.PartialObjectMetadataList
	err := kube.Retry(ctx, func() (err error) {
		list, err = client.Metadata.Resource(q.Resource).Namespace(q.Namespace).List(ctx, metav1.ListOptions{})
		return err
	})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list the %s in namespace %s: %w", q.Resource.Resource, q.Namespace, err)
	}
	return slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool {
		return o.DeletionTimestamp != nil || metav1.GetControllerOf(&o) != nil
	}), nil
}
