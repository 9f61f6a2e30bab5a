package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// reconcileOperator lists the parts of one operator. It is asked by the Operator's name.
func (rc *reconciler) reconcileOperator(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A package whose name no object can have has no Operator.
	if len(validation.IsDNS1123Subdomain(request.Name)) > 0 {
		return reconcile.Result{}, nil
	}
	if _, err := rc.unmarked.Watch(ctx, crdKind); err != nil {
		return reconcile.Result{}, err
	}
	w, err := rc.cachedSnapshot(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	dot := strings.LastIndex(request.Name, ".")
	id, label := release.ID{Namespace: request.Name[dot+1:], Name: request.Name[:max(dot, 0)]}, bundle.OperatorLabel(request.Name)
	operator := &operatorsv1.Operator{ObjectMeta: metav1.ObjectMeta{Name: request.Name}}
	if err := rc.client.Get(ctx, request.NamespacedName, operator); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if !w.IsOpen(id.Namespace) {
		// The garbage collector takes it with the namespace.
		return reconcile.Result{}, nil
	}
	if err := errors.Join(rc.watchKindsOf(ctx, operator), rc.labelCRDs(ctx, w, id)); err != nil {
		return reconcile.Result{}, err
	}
	refs, err := rc.componentsOf(ctx, w, label)
	if err != nil || operator.UID == "" && len(refs) == 0 {
		return reconcile.Result{}, err
	}
	if operator.UID == "" {
		operator.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: id.Namespace, UID: w.Namespaces[id.Namespace].UID}}
		if err := rc.client.Create(ctx, operator); err != nil {
			return reconcile.Result{}, err
		}
	}
	components := &operatorsv1.Components{Refs: refs, LabelSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: metav1.LabelSelectorOpExists}},
	}}
	if equality.Semantic.DeepEqual(components, operator.Status.Components) {
		return reconcile.Result{}, nil
	}
	operator.Status.Components = components
	return reconcile.Result{}, rc.client.Status().Update(ctx, operator)
}

// watchKindsOf keeps an Operator from losing, after a restart, the parts of kinds that no install has asked for yet.
func (rc *reconciler) watchKindsOf(ctx context.Context, operator *operatorsv1.Operator) error {
	if operator.Status.Components == nil {
		return nil
	}
	for _, ref := range operator.Status.Components.Refs {
		if ref.ObjectReference == nil || ref.GroupVersionKind().Group == v1alpha1.GroupName || rc.marked.Watches(ref.GroupVersionKind().GroupKind()) {
			continue
		}
		cluster, err := rc.Kube.Cluster(ctx)
		if err != nil {
			return err
		}
		if found, served := cluster.Find(ref.GroupVersionKind().GroupKind()); served {
			if _, err := rc.marked.Watch(ctx, controller.Kind{Name: ref.Kind, Resource: found.Resource}); err != nil {
				return err
			}
		}
	}
	return nil
}

// labelCRDs covers the CRDs whose manifest is not this install's: shared ones, and those applied by hand.
func (rc *reconciler) labelCRDs(ctx context.Context, w *model.Snapshot, id release.ID) error {
	living, _ := w.CSVsOf(id)
	for _, c := range living {
		for _, owned := range c.Spec.CustomResourceDefinitions.Owned {
			live := rc.unmarked.Get(release.CRDRef(owned.Name))
			if live == nil || c.Status.Phase != v1alpha1.CSVPhaseSucceeded || metav1.HasLabel(live.ObjectMeta, operatorLabel(id)) || movedToV1(live, id) ||
				w.ScopeIn(id.Namespace).Account() != nil && !release.MarkOf(live).OwnedBy(id) {
				continue
			}
			_, err := rc.Kube.Metadata.Resource(crdKind.Resource).Patch(ctx, owned.Name, types.MergePatchType,
				labelPatch(map[string]*string{operatorLabel(id): new("")}), metav1.PatchOptions{FieldManager: olm.Controller})
			if client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("label CRD %s: %w", owned.Name, err)
			}
		}
	}
	return nil
}

// movedToV1 is true of a CRD that a ClusterExtension has taken over from a CSV, which it is about to delete.
func movedToV1(crd *controller.Meta, id release.ID) bool {
	return crd.Labels[api.LabelOwnerKind] == api.KindExtension && slices.Equal(release.MarkOf(crd).Owners, []release.ID{id})
}

func (rc *reconciler) componentsOf(ctx context.Context, w *model.Snapshot, label string) ([]operatorsv1.RichReference, error) {
	var (
		subs       v1alpha1.SubscriptionList
		plans      v1alpha1.InstallPlanList
		conditions operatorsv2.OperatorConditionList
		refs       []operatorsv1.RichReference
	)
	for _, list := range []client.ObjectList{&subs, &plans, &conditions} {
		if err := rc.cache.List(ctx, list, client.HasLabels{label}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	add := func(apiVersion, kind string, object metav1.Object, said ...operatorsv1.Condition) {
		refs = append(refs, operatorsv1.RichReference{Conditions: said, ObjectReference: &corev1.ObjectReference{
			APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(),
		}})
	}
	for _, sub := range pointers(subs.Items) {
		var said []operatorsv1.Condition
		for _, c := range sub.Status.Conditions {
			said = append(said, operatorsv1.Condition{Type: operatorsv1.ConditionType(c.Type), Status: c.Status, Reason: c.Reason, Message: c.Message, LastTransitionTime: c.LastTransitionTime})
		}
		add(v1alpha1.SubscriptionCRDAPIVersion, v1alpha1.SubscriptionKind, sub, said...)
	}
	for _, plan := range pointers(plans.Items) {
		var said []operatorsv1.Condition
		for _, c := range plan.Status.Conditions {
			said = append(said, operatorsv1.Condition{Type: operatorsv1.ConditionType(c.Type), Status: c.Status, Reason: string(c.Reason), Message: c.Message, LastTransitionTime: c.LastTransitionTime})
		}
		add(v1alpha1.InstallPlanAPIVersion, v1alpha1.InstallPlanKind, plan, said...)
	}
	for _, c := range w.CSVs {
		if s := c.Status; metav1.HasLabel(c.ObjectMeta, label) {
			add(v1alpha1.ClusterServiceVersionAPIVersion, kindCSV, c, operatorsv1.Condition{
				Type: operatorsv1.ConditionType(cmp.Or(s.Phase, v1alpha1.CSVPhasePending)), Status: corev1.ConditionTrue,
				Reason: string(s.Reason), Message: s.Message, LastTransitionTime: s.LastTransitionTime,
			})
		}
	}
	for _, condition := range pointers(conditions.Items) {
		add(operatorsv2.GroupVersion.String(), "OperatorCondition", condition)
	}
	for _, object := range slices.Concat(rc.marked.Labelled(label), rc.unmarked.Labelled(label)) {
		add(object.APIVersion, object.Kind, object)
	}
	order := func(a, b operatorsv1.RichReference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(refs, order)
	return slices.CompactFunc(refs, func(a, b operatorsv1.RichReference) bool { return order(a, b) == 0 }), nil
}
