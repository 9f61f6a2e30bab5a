package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
)

func (a *app) approveCommand() *cobra.Command {
	var flags changeFlags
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
			namespace, err := a.namespace()
			if err != nil {
				return err
			}
			request := ops.ApprovalRequest{ID: release.ID{Namespace: namespace, Name: strings.Join(args, "")}, NamespaceGiven: *a.connection.Namespace != ""}
			return a.change(cmd.Context(), &flags, operation{
				show: printApproval, question: "Approve?", done: describeApproval,
				plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
					return c.PlanApproval(ctx, request, o)
				},
			})
		},
	}
	addYesFlag(cmd.Flags(), &flags.yes)
	cmd.Flags().BoolVar(&flags.DryRun, "dry-run", false, "Show the plan and approve nothing")
	return cmd
}

func printApproval(w *term.Writer, plan *ops.Plan) {
	waiting := plan.Approval
	if waiting == nil {
		w.Printf("%s\n", term.Bold.Of(fmt.Sprintf("%s has been held since it was adopted:", plan.Changes[0].Ref)))
		return
	}
	w.Printf("%s\n", term.Bold.Of(fmt.Sprintf("InstallPlan %s, for Subscription %s: %s", waiting.InstallPlan, waiting.Subscription, strings.Join(waiting.CSVs, ", "))))
	if waiting.Summary != "" {
		w.Printf("%s\n", waiting.Summary)
	}
	if waiting.Blocked != "" {
		w.Printf("%s\n", term.Red.Of("Approving is not enough to install it:"))
		w.Paragraph("  ", waiting.Blocked)
	}
	w.Printf("\n")
}

func describeApproval(plan *ops.Plan) string {
	if plan.Approval == nil {
		return "Approved."
	}
	return fmt.Sprintf("Approved. To follow it: kubectl get csv -n %s -w", plan.Approval.Namespace)
}
