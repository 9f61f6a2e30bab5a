package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) upgradeCommand() *cobra.Command {
	var from sourceFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "upgrade NAME",
		Short: "Move an install to the newest allowed version",
		Long: `Follow the catalog's edges to the newest allowed version, hop by hop, with the
install's recorded catalogs, channel, version range and values. Flags go over
those. Each hop is planned, shown and confirmed once the one before is ready.

An install that came from a path, URL or image is read from there again.`,
		Example: `  # See the route and the first hop, then go
  davit upgrade etcd -n data --dry-run
  davit upgrade etcd -n data

  # Cross a gap in the edges on purpose
  davit upgrade etcd -n data --version 0.9.4 --allow UpgradeEdgeMissing`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			from.Name = args[0]
			source, err := a.source(&from, "")
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanUpgrade(ctx, source, o)
			}})
		},
	}
	from.add(cmd)
	from.addRegenerate(cmd)
	flags.addForSource(cmd)
	flags.addForVersions(cmd)
	return cmd
}
