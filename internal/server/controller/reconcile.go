package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// The kinds that both controllers watch in full.
var (
	// CRDKind is the kind CustomResourceDefinition.
	CRDKind = Kind{"CustomResourceDefinition", apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")}
	// AccessKinds decide what an account may do. They are watched only once an install has one.
	AccessKinds = []Kind{
		{"ServiceAccount", corev1.SchemeGroupVersion.WithResource("serviceaccounts")},
		{"ClusterRole", rbacv1.SchemeGroupVersion.WithResource("clusterroles")},
		{"ClusterRoleBinding", rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings")},
		{"Role", rbacv1.SchemeGroupVersion.WithResource("roles")},
		{"RoleBinding", rbacv1.SchemeGroupVersion.WithResource("rolebindings")},
	}
)

// Reconcile has some workers make a pass for each request of the sources.
func (m *Manager) Reconcile(name string, workers int, pass reconcile.Func, sources ...source.Source) error {
	b := builder.ControllerManagedBy(m).Named(name).WithOptions(runtimecontroller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](Pause(0), time.Minute),
	})
	for _, s := range sources {
		b = b.WatchesRawSource(s)
	}
	return b.Complete(forgiving(pass))
}

// forgiving does not log a conflict: the write that caused it is no failure, and the pass is simply repeated.
func forgiving(pass reconcile.Func) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		result, err := pass(ctx, request)
		if apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: Pause(0)}, nil
		}
		return result, err
	}
}

// RequeueAfter asks for another pass at the earliest of some times. Those that are zero do not count.
func RequeueAfter(times ...time.Time) reconcile.Result {
	if times = slices.DeleteFunc(slices.Clone(times), time.Time.IsZero); len(times) == 0 {
		return reconcile.Result{}
	}
	return reconcile.Result{RequeueAfter: max(time.Until(slices.MinFunc(times, time.Time.Compare)), time.Millisecond)}
}

// Patch writes the difference between two states of an object, unless it has changed or gone meanwhile.
func Patch(ctx context.Context, writer client.Writer, before, after client.Object) error {
	return client.IgnoreNotFound(writer.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
