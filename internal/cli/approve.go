package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/kube"
)

type approveOutput struct {
	Namespace    string   `json:"namespace"`
	Subscription string   `json:"subscription"`
	InstallPlan  string   `json:"installPlan"`
	CSVs         []string `json:"clusterServiceVersions"`
	// Summary is the findings and the changes, as the controller wrote them.
	Summary string `json:"summary"`
	// Blocked is what will keep the operator from being installed even once it is approved.
	Blocked  string `json:"blocked,omitempty"`
	Approved bool   `json:"approved"`

	uid types.UID
}

func (a *app) approveCommand() *cobra.Command {
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "approve [SUBSCRIPTION]",
		Short: "Show a waiting InstallPlan and approve it",
		Long: `Show what the InstallPlan of a Manual Subscription would change, findings about
CRDs included, and approve it. The name may be left out if only one plan waits in
the namespace. The approval covers the bundles and the findings shown: if either
changes, the controller asks again.

After "davit olm adopt", name a Subscription, a ClusterExtension or a CSV that has
neither, to approve what is held for it.`,
		Example: `  davit approve -n operators
  davit approve etcd -n data --dry-run`,
		Args: exactArgs("[SUBSCRIPTION]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.approve(cmd.Context(), strings.Join(args, ""), yes, dryRun)
		},
	}
	addYesFlag(cmd.Flags(), &yes)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Show the plan and approve nothing")
	return cmd
}

func (a *app) approve(ctx context.Context, subscription string, yes, dryRun bool) error {
	namespace, err := a.namespace()
	if err != nil {
		return err
	}
	client, err := a.client()
	if err != nil {
		return err
	}
	held, err := a.heldOperators(ctx, client, namespace)
	if err != nil {
		return err
	}
	var heldNames []string
	for _, operator := range held {
		if operator.Name == subscription {
			return a.approveHolds(ctx, operator, yes, dryRun)
		}
		heldNames = append(heldNames, operator.Name)
	}
	plans := client.In(v1alpha1.SchemeGroupVersion.WithResource("installplans"), namespace)
	waiting, err := waitingPlans(ctx, plans)
	if err != nil {
		return err
	}
	if len(waiting) == 0 && len(held) > 0 {
		return fmt.Errorf("no InstallPlan awaits approval in namespace %s\nTo approve what has been held since the adoption, name one of: %s", namespace, strings.Join(heldNames, ", "))
	}
	plan, err := choosePlan(waiting, namespace, subscription)
	if err != nil {
		return err
	}
	plan.Blocked = blockOf(ctx, client, namespace, plan.Subscription)
	plan.print(a.preamble())
	if !dryRun {
		if err := a.confirm(ctx, yes, "Approve?"); err != nil {
			return err
		}
		// The controller replaces a plan that changes, so the UID stands for what was shown.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"approved":true}}`, plan.uid)
		_, err := plans.Patch(ctx, plan.InstallPlan, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("InstallPlan %s has been withdrawn since it was shown, so nothing was approved\nRun this again to see the new one.", plan.InstallPlan)
		}
		if err != nil {
			return fmt.Errorf("approve InstallPlan %s: %w", plan.InstallPlan, err)
		}
		plan.Approved = true
	}
	return a.print(plan, func(w *term.Writer) {
		if plan.Approved {
			w.Printf("Approved. To follow it: kubectl get csv -n %s -w\n", namespace)
		}
	})
}

func (o *approveOutput) print(w *term.Writer) {
	w.Printf("%s\n", term.Bold.Of(fmt.Sprintf("InstallPlan %s, for Subscription %s: %s", o.InstallPlan, o.Subscription, strings.Join(o.CSVs, ", "))))
	if o.Summary != "" {
		w.Printf("%s\n", o.Summary)
	}
	if o.Blocked != "" {
		w.Printf("%s\n", term.Red.Of("Approving is not enough to install it:"))
		w.Paragraph("  ", o.Blocked)
	}
	w.Printf("\n")
}

// blockOf returns nothing for a Subscription that cannot be read: an approver needs no right to.
func blockOf(ctx context.Context, client *kube.Client, namespace, name string) string {
	live, err := client.In(v1alpha1.SchemeGroupVersion.WithResource("subscriptions"), namespace).Get(ctx, name, metav1.GetOptions{})
	var sub v1alpha1.Subscription
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": live.Object["status"]}, &sub) != nil {
		return ""
	}
	if blocked := sub.Status.GetCondition("InstallBlocked"); blocked.Status == corev1.ConditionTrue {
		return blocked.Message
	}
	return ""
}

// waitingPlans has an entry for each Subscription that owns a plan.
func waitingPlans(ctx context.Context, plans dynamic.ResourceInterface) ([]*approveOutput, error) {
	raw, err := plans.List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("this cluster has no InstallPlans: %w\nTo serve OLM's API: davit olm install", err)
	}
	var list v1alpha1.InstallPlanList
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.UnstructuredContent(), &list)
	}
	if err != nil {
		return nil, fmt.Errorf("list InstallPlans: %w", err)
	}
	var waiting []*approveOutput
	for _, plan := range list.Items {
		if plan.Spec.Approved || plan.Status.Phase != v1alpha1.InstallPlanPhaseRequiresApproval {
			continue
		}
		for _, owner := range plan.OwnerReferences {
			waiting = append(waiting, &approveOutput{
				Namespace: plan.Namespace, Subscription: owner.Name, InstallPlan: plan.Name,
				CSVs: plan.Spec.ClusterServiceVersionNames, Summary: plan.Status.Message, uid: plan.UID,
			})
		}
	}
	return waiting, nil
}

func choosePlan(waiting []*approveOutput, namespace, subscription string) (*approveOutput, error) {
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
		return nil, usagef("several Subscriptions await approval in namespace %s\nName one of: %s", namespace, strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("no InstallPlan of Subscription %s awaits approval in namespace %s\nThese have one: %s", subscription, namespace, strings.Join(names, ", "))
}
