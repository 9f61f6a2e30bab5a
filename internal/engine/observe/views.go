package observe

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
)

// Hidden returns the values of an object that a write in the version in which it was read
// would erase. It makes no request unless there may be some.
func Hidden(ctx context.Context, client *kube.Client, view plan.View) (plan.Hidden, error) {
	if view.IsBuiltIn() {
		return plan.Hidden{}, nil
	}
	others, err := otherViews(ctx, client, view)
	if err != nil || len(others) == 0 {
		return plan.Hidden{}, err
	}
	// A webhook has moved those values to other fields. A user who may not read the CRD cannot count on that.
	crd, err := client.CRDs.Get(ctx, view.Resource.GroupResource().String(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && versions.HasWebhook(crd) {
		return plan.Hidden{}, nil
	}
	var hidden plan.Hidden
	for _, other := range others {
		version := other.GroupVersionKind().Version
		if paths := view.Owners.HiddenIn(other, check.Defaulter(crd, version)); len(paths) > 0 {
			hidden = plan.Hidden{Fields: slices.Compact(slices.Sorted(slices.Values(append(hidden.Fields, paths...)))), Version: version}
		}
	}
	return hidden, ctx.Err()
}

// otherViews reads an object in the versions that may have more of it.
func otherViews(ctx context.Context, client *kube.Client, view plan.View) ([]*unstructured.Unstructured, error) {
	apiVersions := view.Owners.OtherVersions()
	if view.Owners.Untracked() {
		cluster, err := client.Cluster(ctx)
		if err != nil {
			return nil, err
		}
		for gvk := range cluster.APIs {
			if gvk.GroupKind() == view.GroupKind() && gvk.Version != view.Resource.Version {
				apiVersions = append(apiVersions, gvk.GroupVersion().String())
			}
		}
		slices.Sort(apiVersions)
	}
	var others []*unstructured.Unstructured
	for _, apiVersion := range apiVersions {
		resource := schema.FromAPIVersionAndKind(apiVersion, view.Kind).GroupVersion().WithResource(view.Resource.Resource)
		other, err := client.Get(ctx, resource, view.Namespace, view.Name)
		if other != nil {
			others = append(others, other)
		} else if err != nil && !apierrors.IsInternalError(err) {
			// Only a conversion webhook fails like that, and one that is called leaves nothing hidden.
			return nil, fmt.Errorf("read %s in %s: %w", view.Ref, apiVersion, err)
		}
	}
	return others, nil
}
