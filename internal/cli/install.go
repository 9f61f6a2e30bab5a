package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) installCommand() *cobra.Command {
	var from sourceFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "install SOURCE",
		Short: "Make the cluster match a package, bundle, chart or manifests",
		Long: `Make the cluster match SOURCE: a first install, a change, or nothing. davit
resolves dependencies, shows a plan, asks, applies it and waits until it is
ready. It creates the namespace. Run again, it finishes an interrupted run.

` + sourceHelp,
		Example: `  # An operator and its dependencies, from a catalog
  davit install kuadrant-operator --catalog ./operators -n kuadrant

  # A bundle image that serves two namespaces
  davit install registry.example.com/shop/bundle:v1.2.0 --watch shop,billing

  # Review in one step of a pipeline, and apply just that in the next
  davit install ./manifests --dry-run --diff
  davit install ./manifests --expect-plan sha256:4f1c… -y`,
		Args:              exactArgs("SOURCE"),
		ValidArgsFunction: a.completePackages(&from.Catalogs),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := a.source(&from, args[0])
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanInstall(ctx, source, o)
			}})
		},
	}
	from.addWithName(cmd)
	from.addRegenerate(cmd)
	flags.addForSource(cmd)
	flags.addForVersions(cmd)
	return cmd
}
