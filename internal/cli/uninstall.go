package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) uninstallCommand() *cobra.Command {
	var flags changeFlags
	var request ops.UninstallRequest
	cmd := &cobra.Command{
		Use:   "uninstall NAME",
		Short: "Remove an install, and keep its users' data",
		Long: `Remove an install's objects and its record. CRDs with their objects, namespaces
and volume claims stay, as do its dependencies, and the plan lists them. An
install that another depends on is refused.

With --keep-objects or --to-helm no object is deleted, no hook runs and no pod
restarts: only davit's marks and its record go.`,
		Example: `  davit uninstall etcd -n data

  # Its CRDs too, once their objects are saved
  davit uninstall etcd -n data --delete-crds --backup etcd-objects.yaml

  # Leave a chart running, as a Helm release
  davit uninstall cert-manager -n cert-manager --to-helm`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.Backup != "" && (request.KeepObjects || request.ToHelm) {
				return usagef("--backup would have nothing to save: with --keep-objects and --to-helm nothing is deleted")
			}
			var err error
			if request.ID, err = a.installID(args[0]); err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanUninstall(ctx, request, o)
			}})
		},
	}
	flags.addForRecord(cmd)
	cmd.Flags().BoolVar(&request.DeleteCRDs, "delete-crds", false, "Delete its CRDs too; refused while they have objects, unless --backup is given")
	cmd.Flags().BoolVar(&request.KeepObjects, "keep-objects", false, "Forget the install, and leave its objects running with no owner")
	cmd.Flags().BoolVar(&request.ToHelm, "to-helm", false, "Forget the install, and leave each of its charts running as a Helm release")
	cmd.MarkFlagsMutuallyExclusive("delete-crds", "keep-objects", "to-helm")
	return cmd
}
