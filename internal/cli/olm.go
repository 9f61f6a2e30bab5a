package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) olmUninstallCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the controller and the package server, and leave the operators running",
		Long: `Remove the controller, the package server and the default catalog. Operators keep
running, and OLM's CRDs stay with their objects, so that a later install carries
on. davit's finalizers are cleared, and the plan names each certificate that
will no longer be renewed.`,
		Example: "  davit olm uninstall",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanOLMUninstall(ctx, o)
			}})
		},
	}
	flags.addForInstalls(cmd)
	return cmd
}

func (a *app) olmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "olm",
		Short: "Run davit in a cluster, in the place of the Operator Lifecycle Manager",
		Example: `  davit olm install
  davit olm status`,
	}
	cmd.AddCommand(a.olmInstallCommand(), a.olmStatusCommand(), a.olmUninstallCommand(), a.olmManifestsCommand(), a.olmAdoptCommand(), a.olmMigrateCommand(), a.olmConvertCommand())
	return cmd
}
