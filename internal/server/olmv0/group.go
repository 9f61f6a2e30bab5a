package olmv0

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const (
	// groupAnnotation, on a group's role, is the group's name, which a label may be too short for.
	groupAnnotation = "davit.dev/group"
	// apisAnnotation, on the same, is what it aggregates. The cache has nothing but its metadata.
	apisAnnotation = "davit.dev/apis"
)

func (rc *reconciler) reconcileGroup(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if _, err := rc.marked.Watch(ctx, clusterRoleKind); err != nil {
		return reconcile.Result{}, err
	}
	w, err := rc.ownSnapshot(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	neighbours := w.Groups[request.Namespace]
	i := slices.IndexFunc(neighbours, func(g *group) bool { return g.Name == request.Name })
	if i < 0 {
		return reconcile.Result{}, errors.Join(rc.deleteGroupRoles(ctx, request.NamespacedName), rc.labelTargets(ctx, w, nil, nil))
	}
	g := neighbours[i].DeepCopy()
	// A group that has none says why on its members.
	targets, _ := w.TargetsOf(g)
	if err := rc.labelTargets(ctx, w, g, targets); err != nil {
		return reconcile.Result{}, err
	}
	if !w.IsOpen(g.Namespace) {
		return reconcile.Result{}, nil
	}
	provided := model.ListedAPIs(g)
	if !g.Spec.StaticProvidedAPIs && len(neighbours) == 1 {
		provided = w.ProvidedBy(g)
	}
	if err := rc.writeGroupStatus(ctx, g, targets, len(neighbours)); err != nil {
		return reconcile.Result{}, err
	}
	if err := rc.writeGroupRoles(ctx, g, provided); err != nil || slices.Equal(provided, model.ListedAPIs(g)) {
		return reconcile.Result{}, err
	}
	before := g.DeepCopy()
	metav1.SetMetaDataAnnotation(&g.ObjectMeta, operatorsv1.OperatorGroupProvidedAPIsAnnotationKey, strings.Join(provided, ","))
	return reconcile.Result{}, controller.Patch(ctx, rc.client, before, g)
}

// labelTargets labels a group's namespaces, and takes off the labels of groups that are gone. g may be nil.
func (rc *reconciler) labelTargets(ctx context.Context, w *model.Snapshot, g *group, targets []string) error {
	alive, own := map[string]bool{}, ""
	for _, groups := range w.Groups {
		for _, other := range groups {
			alive[operatorsv1.OperatorGroupLabelPrefix+string(other.UID)] = true
		}
	}
	if g != nil {
		own = operatorsv1.OperatorGroupLabelPrefix + string(g.UID)
	}
	for name, namespace := range w.Namespaces {
		edits := map[string]*string{}
		for key := range namespace.Labels {
			if operatorsv1.IsOperatorGroupLabel(key) && (!alive[key] || key == own && !slices.Contains(targets, name)) {
				edits[key] = nil
			}
		}
		if _, has := namespace.Labels[own]; !has && slices.Contains(targets, name) {
			edits[own] = new("")
		}
		if len(edits) > 0 {
			patch := client.RawPatch(types.MergePatchType, labelPatch(edits))
			if err := rc.client.Patch(ctx, namespace.DeepCopy(), patch); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("label namespace %s: %w", name, err)
			}
		}
	}
	return nil
}

func labelPatch(edits map[string]*string) []byte {
	return []byte(`{"metadata":{"labels":` + model.JSON(edits) + `}}`)
}

func (rc *reconciler) writeGroupStatus(ctx context.Context, g *group, targets []string, neighbours int) error {
	was := g.Status.DeepCopy()
	g.Status.Namespaces, g.Status.ServiceAccountRef = targets, nil
	missing, err := rc.missingAccount(ctx, model.Scope{Group: g})
	if err != nil {
		return err
	}
	if id := (model.Scope{Group: g}).Account(); id != nil {
		if live := rc.unmarked.Get(accountRef(*id)); live != nil {
			g.Status.ServiceAccountRef = &corev1.ObjectReference{APIVersion: "v1", Kind: live.Kind, Namespace: live.Namespace, Name: live.Name, UID: live.UID}
		}
	}
	flag := func(raised bool, kind, reason, message string) {
		if raised {
			meta.SetStatusCondition(&g.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		} else {
			meta.RemoveStatusCondition(&g.Status.Conditions, kind)
		}
	}
	flag(neighbours > 1, operatorsv1.MutlipleOperatorGroupCondition, operatorsv1.MultipleOperatorGroupsReason,
		"This namespace has several OperatorGroups. Delete all but one")
	flag(missing != nil, operatorsv1.OperatorGroupServiceAccountCondition, operatorsv1.OperatorGroupServiceAccountReason,
		fmt.Sprintf("Service account %s does not exist. Create it", g.Spec.ServiceAccountName))
	if was.LastUpdated != nil && equality.Semantic.DeepEqual(was, &g.Status) {
		return nil
	}
	g.Status.LastUpdated = new(metav1.Now())
	return client.IgnoreNotFound(rc.client.Status().Update(ctx, g))
}

func groupRoleNames(g types.NamespacedName) map[string]string {
	names := map[string]string{}
	for _, level := range []string{"admin", "edit", "view"} {
		names[level] = fmt.Sprintf("olm.og.%s.%s-%s", g.Name, level, bundle.Hash(g.String()+"/"+level))
	}
	return names
}

func (rc *reconciler) clusterRole(name string) *controller.Meta {
	return rc.marked.Get(release.Ref{Group: rbacv1.GroupName, Kind: clusterRoleKind.Name, Name: name})
}

// writeGroupRoles keeps the roles that gather those of a group's APIs.
func (rc *reconciler) writeGroupRoles(ctx context.Context, g *group, apis []string) error {
	for level, name := range groupRoleNames(client.ObjectKeyFromObject(g)) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: bundle.OwnerLabels(operatorsv1.OperatorGroupKind, g.Namespace, g.Name),
			Annotations: map[string]string{groupAnnotation: g.Name, apisAnnotation: strings.Join(apis, ",")},
		}}
		live := rc.clusterRole(name)
		if live != nil && maps.Equal(merged(live.Annotations, role.Annotations), live.Annotations) {
			continue
		}
		var selectors []metav1.LabelSelector
		for _, api := range apis {
			selectors = append(selectors, metav1.LabelSelector{MatchLabels: map[string]string{bundle.AggregationLabel(api, level): "true"}})
		}
		if len(selectors) > 0 {
			role.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: selectors}
		}
		// An update creates a role that is not there.
		if _, err := rc.Kube.Typed.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("write ClusterRole %s: %w", name, err)
		}
	}
	return nil
}

func (rc *reconciler) deleteGroupRoles(ctx context.Context, g types.NamespacedName) error {
	for _, name := range groupRoleNames(g) {
		live := rc.clusterRole(name)
		if live == nil || live.Labels[bundle.LabelOwnerKind] != operatorsv1.OperatorGroupKind {
			continue
		}
		if err := rc.Kube.Typed.RbacV1().ClusterRoles().Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(live.UID))); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete ClusterRole %s: %w", name, err)
		}
	}
	return nil
}
