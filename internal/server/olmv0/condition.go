package olmv0

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// reconcileCondition gives a CSV its OperatorCondition, and confirms in the status what the operator has said.
func (rc *reconciler) reconcileCondition(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c := &csv{}
	switch err := rc.cache.Get(ctx, request.NamespacedName, c, client.UnsafeDisableDeepCopy); {
	case apierrors.IsNotFound(err) || err == nil && model.Terminating(c):
		return reconcile.Result{}, rc.deleteSpentCondition(ctx, request.NamespacedName)
	case err != nil || c.Annotations[model.InstallAnnotation] == "":
		return reconcile.Result{}, err
	}
	live := &operatorsv2.OperatorCondition{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
	err := rc.client.Get(ctx, request.NamespacedName, live)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	condition := live.DeepCopy()
	if !model.OwnedBy(condition, c.UID) {
		// Another owner stays: a ClusterExtension that takes the operator over keeps its condition.
		condition.OwnerReferences = append(condition.OwnerReferences, ownerRef(kindCSV, c))
	}
	condition.Labels = merged(live.Labels, map[string]string{operatorLabel(release.ID{Namespace: c.Namespace, Name: c.Annotations[model.InstallAnnotation]}): ""})
	condition.Spec.ServiceAccounts, condition.Spec.Deployments = (&bundle.Metadata{CSV: c}).Accounts(), nil
	for _, deployment := range c.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		condition.Spec.Deployments = append(condition.Spec.Deployments, deployment.Name)
	}
	switch {
	case err != nil:
		if err = rc.client.Create(ctx, condition); apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			err = nil
		}
		return reconcile.Result{}, err
	case !equality.Semantic.DeepEqual(condition, live):
		return reconcile.Result{}, controller.Patch(ctx, rc.client, live, condition)
	}
	condition.Status.Conditions = slices.Clone(condition.Spec.Conditions)
	for i := range condition.Status.Conditions {
		condition.Status.Conditions[i].ObservedGeneration = condition.Generation
	}
	if equality.Semantic.DeepEqual(condition.Status, live.Status) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, rc.client.Status().Update(ctx, condition)
}

// deleteSpentCondition deletes the OperatorCondition that a replaced CSV has orphaned.
func (rc *reconciler) deleteSpentCondition(ctx context.Context, key client.ObjectKey) error {
	condition := &operatorsv2.OperatorCondition{}
	if err := rc.cache.Get(ctx, key, condition); err != nil || len(condition.OwnerReferences) > 0 {
		return client.IgnoreNotFound(err)
	}
	var csvs v1alpha1.ClusterServiceVersionList
	if err := rc.cache.List(ctx, &csvs, client.InNamespace(key.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	if !slices.ContainsFunc(pointers(csvs.Items), func(next *csv) bool { return next.Spec.Replaces == key.Name }) {
		return nil
	}
	return rc.delete(ctx, condition)
}
