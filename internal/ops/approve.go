package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/adopt"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// ActionApprove lets the controller go ahead with what waits.
const ActionApprove Action = "approve"

// Approval is an InstallPlan that waits.
type Approval struct {
	Namespace    string   `json:"namespace"`
	Subscription string   `json:"subscription"`
	InstallPlan  string   `json:"installPlan"`
	CSVs         []string `json:"clusterServiceVersions"`
	// Summary is the findings and the changes, as the controller wrote them.
	Summary string `json:"summary"`
	// Blocked is what will keep the operator from being installed even once it is approved.
	Blocked string `json:"blocked,omitempty"`

	uid types.UID
}

// ApprovalRequest names what to approve.
type ApprovalRequest struct {
	// Name is a Subscription's, or after an adoption a ClusterExtension's or a CSV's. It may be empty if only one InstallPlan waits.
	release.ID
	// NamespaceGiven means that the user chose the namespace, which leaves out the ClusterExtensions of others.
	NamespaceGiven bool
}

// PlanApproval plans to approve an InstallPlan, or what has been held for an operator since its adoption.
func (c *Cluster) PlanApproval(ctx context.Context, r ApprovalRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) { return c.planApproval(ctx, r, o) })
}

func (c *Cluster) planApproval(ctx context.Context, r ApprovalRequest, o Options) (*Plan, error) {
	held, err := adopt.ListWaiting(ctx, c.kube, r.Namespace, !r.NamespaceGiven)
	// The right to approve a namespace's InstallPlans is enough for those.
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	var heldNames []string
	for _, operator := range slices.DeleteFunc(held, (*adopt.Waiting).Unchecked) {
		if operator.Name == r.Name {
			return c.planProcedure(approvalOfHolds(operator), o), nil
		}
		heldNames = append(heldNames, operator.Name)
	}
	plans := c.kube.In(v1alpha1.SchemeGroupVersion.WithResource("installplans"), r.Namespace)
	waiting, err := waitingPlans(ctx, plans)
	if err != nil {
		return nil, err
	}
	if len(waiting) == 0 && len(heldNames) > 0 {
		return nil, fmt.Errorf("no InstallPlan awaits approval in namespace %s\nTo approve what has been held since the adoption, name one of: %s", r.Namespace, strings.Join(heldNames, ", "))
	}
	chosen, err := choosePlan(waiting, r.Namespace, r.Name)
	if err != nil {
		return nil, err
	}
	chosen.Blocked = blockOf(ctx, c.kube, r.Namespace, chosen.Subscription)
	ref := release.Ref{Group: v1alpha1.GroupName, Kind: v1alpha1.InstallPlanKind, Namespace: r.Namespace, Name: chosen.InstallPlan}
	return c.planProcedure(procedure{
		changes: []Change{row(ActionApprove, ref, strings.Join(chosen.CSVs, ", "))}, details: Details{Approval: chosen}, identity: chosen.uid,
		run: func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return nil, chosen.approve(ctx, plans)
		},
	}, o), nil
}

func approvalOfHolds(held *adopt.Waiting) procedure {
	work := procedure{
		changes: []Change{row(ActionApprove, held.Ref, "")},
		run:     func(ctx context.Context, _ *backup.Saved) (finding.List, error) { return nil, held.Approve(ctx) },
	}
	for _, f := range held.Findings {
		// Its remedy is this very operation.
		work.findings = append(work.findings, f.WithRemedy(nil))
	}
	work.identity = work.findings
	return work
}

func (a *Approval) approve(ctx context.Context, plans dynamic.ResourceInterface) error {
	// The controller replaces a plan that changes, so the UID stands for what was shown.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"approved":true}}`, a.uid)
	_, err := plans.Patch(ctx, a.InstallPlan, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("InstallPlan %s has been withdrawn since it was shown, so nothing was approved\nRun this again to see the new one.", a.InstallPlan)
	}
	if err != nil {
		return fmt.Errorf("approve InstallPlan %s: %w", a.InstallPlan, err)
	}
	return nil
}

// blockOf returns nothing for a Subscription that cannot be read: an approver needs no right to.
func blockOf(ctx context.Context, client *kube.Client, namespace, name string) string {
	live, err := client.In(v1alpha1.SchemeGroupVersion.WithResource("subscriptions"), namespace).Get(ctx, name, metav1.GetOptions{})
	var sub v1alpha1.Subscription
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": live.Object["status"]}, &sub) != nil {
		return ""
	}
	if blocked := sub.Status.GetCondition(olm.ConditionBlocked); blocked.Status == corev1.ConditionTrue {
		return blocked.Message
	}
	return ""
}

// waitingPlans has an entry for each Subscription that owns a plan.
func waitingPlans(ctx context.Context, plans dynamic.ResourceInterface) ([]*Approval, error) {
	raw, err := plans.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, remedy.Add(fmt.Errorf("this cluster has no InstallPlans: %w", err), "To serve OLM's API: %s", remedy.Davit("olm", "install"))
	}
	var list v1alpha1.InstallPlanList
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), &list)
	}
	if err != nil {
		return nil, fmt.Errorf("list InstallPlans: %w", err)
	}
	var waiting []*Approval
	for _, plan := range list.Items {
		if plan.Spec.Approved || plan.Status.Phase != v1alpha1.InstallPlanPhaseRequiresApproval {
			continue
		}
		for _, owner := range plan.OwnerReferences {
			waiting = append(waiting, &Approval{
				Namespace: plan.Namespace, Subscription: owner.Name, InstallPlan: plan.Name,
				CSVs: plan.Spec.ClusterServiceVersionNames, Summary: plan.Status.Message, uid: plan.UID,
			})
		}
	}
	return waiting, nil
}

func choosePlan(waiting []*Approval, namespace, subscription string) (*Approval, error) {
	var names []string
	for _, plan := range waiting {
		if plan.Subscription == subscription || subscription == "" && len(waiting) == 1 {
			return plan, nil
		}
		names = append(names, plan.Subscription)
	}
	slices.Sort(names)
	switch {
	case len(waiting) == 0:
		return nil, fmt.Errorf("no InstallPlan awaits approval in namespace %s\nA Subscription's conditions say what it waits for: kubectl describe subscriptions.operators.coreos.com -n %[1]s", namespace)
	case subscription == "":
		return nil, RequestError{fmt.Errorf("several Subscriptions await approval in namespace %s\nName one of: %s", namespace, strings.Join(names, ", "))}
	}
	return nil, fmt.Errorf("no InstallPlan of Subscription %s awaits approval in namespace %s\nThese have one: %s", subscription, namespace, strings.Join(names, ", "))
}
