package observe

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
)

// Hidden returns the values of an object that a write in the version in which it was read
// would erase. It makes no request unless there may be some.
func Hidden(ctx context.Context, client *kube.Client, view plan.View) (plan.Hidden, error) {
	var hidden plan.Hidden
	if view.IsBuiltIn() {
		return hidden, nil
	}
	for _, apiVersion := range view.Owners.OtherVersions() {
		resource := schema.FromAPIVersionAndKind(apiVersion, view.Kind).GroupVersion().WithResource(view.Resource.Resource)
		other, err := client.Get(ctx, resource, view.Namespace, view.Name)
		if other != nil {
			if paths := view.Owners.HiddenIn(other); len(paths) > 0 {
				hidden = plan.Hidden{Fields: append(hidden.Fields, paths...), Version: resource.Version}
			}
		} else if err != nil && !apierrors.IsInternalError(err) {
			// Only a conversion webhook fails like that, and one that is called leaves nothing hidden.
			return plan.Hidden{}, fmt.Errorf("read %s in %s: %w", view.Ref, apiVersion, err)
		}
	}
	if len(hidden.Fields) == 0 {
		return plan.Hidden{}, nil
	}
	// A webhook has moved those values to other fields. A user who may not read the CRD cannot count on that.
	if crd, err := client.CRDs.Get(ctx, view.Resource.GroupResource().String(), metav1.GetOptions{}); apierrors.IsNotFound(err) || err == nil && versions.HasWebhook(crd) {
		return plan.Hidden{}, nil
	}
	return hidden, ctx.Err()
}
