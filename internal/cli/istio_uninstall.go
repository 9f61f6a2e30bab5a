package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) istioUninstallCommand() *cobra.Command {
	var flags istioFlags
	var change changeFlags
	var purge bool
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove a revision of Istio, or all of it",
		Long: `Remove a revision with its gateways and tags, whether davit or istioctl installed
it. With an IstioOperator that has a name, remove only what that one made. CRDs
stay unless --purge is given. It is refused while pods use the revision, or while
a tag points at it and another revision remains.`,
		Example: `  davit istio uninstall --revision 1-29

  # Everything, once the mesh's configuration is saved
  davit istio uninstall --purge --backup istio-config.yaml`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := a.istioRequest(cmd, &flags)
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &change, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanIstioUninstall(ctx, request, purge, o)
			}})
		},
	}
	flags.add(cmd.Flags())
	change.addForInstalls(cmd)
	addIstioYesFlag(cmd, &change)
	cmd.Flags().BoolVar(&purge, "purge", false, "Remove every revision and the CRDs; refused while these have objects, unless --backup is given")
	cmd.Flags().Lookup("force").Usage = "Accepted for istioctl's sake; use -y and --allow"
	acceptFlags(cmd, map[string]string{"verbose": "v"})
	return cmd
}
