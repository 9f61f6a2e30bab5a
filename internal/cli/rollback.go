package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Go back to an earlier revision of an install",
		Long: `Restore a revision from the install's record; its source is not needed. The
default is the last revision that worked before the latest.`,
		Example: `  davit rollback etcd -n data

  # A revision that davit history lists
  davit rollback etcd 3 -n data`,
		Args:              exactArgs("NAME", "[REVISION]"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			revision := 0
			id, err := a.installID(args[0])
			if err != nil {
				return err
			}
			if len(args) > 1 {
				if revision, err = strconv.Atoi(args[1]); err != nil || revision < 1 {
					return usagef("%q is not a revision\nGive a number that davit history lists.", args[1])
				}
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanRollback(ctx, id, revision, o)
			}})
		},
	}
	flags.addForRecord(cmd)
	flags.addForVersions(cmd)
	return cmd
}
