package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
)

type olmMigrateFlags struct {
	changeFlags
	all bool
	to  string
}

func (a *app) olmMigrateCommand() *cobra.Command {
	var f olmMigrateFlags
	cmd := &cobra.Command{
		Use:   "migrate SUBSCRIPTION|--all [--to v0]",
		Short: "Move a running operator from OLM v0 to v1, or back",
		Long: `Turn a Subscription into a ClusterExtension of the same name, with a
ClusterCatalog where one is needed. Its pods are not restarted. Channel, config,
watched namespace and account are carried over, and Manual approval becomes a pin
at the installed version. With --to v0, name a ClusterExtension.

davit's controller must be running. If the command is stopped, run it again.`,
		Example: `  davit olm migrate etcd -n data
  davit olm migrate --all --dry-run
  davit olm migrate etcd --to v0`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.to != "v0" && f.to != "v1":
				return usagef("--to is v0 or v1, not %q", f.to)
			case f.all:
				return exactArgs()(cmd, args)
			}
			return exactArgs("SUBSCRIPTION")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error { return a.migrateOLM(cmd.Context(), &f, args) },
	}
	f.add(cmd, 10*time.Minute)
	cmd.Flags().BoolVar(&f.all, "all", false, "Move every one in the cluster")
	cmd.Flags().StringVar(&f.to, "to", "v1", "The `version` of OLM to move to: v1 or v0")
	return cmd
}

func (a *app) migrateOLM(ctx context.Context, f *olmMigrateFlags, args []string) (err error) {
	var id release.ID
	if f.all && *a.connection.Namespace != "" {
		return usagef("--all moves those of every namespace, so leave out -n")
	}
	if !f.all {
		if id.Name = args[0]; id.Name == "" {
			return usagef("the name is empty")
		}
		if id.Namespace, err = a.namespace(); err != nil {
			return err
		}
	}
	return a.change(ctx, &f.changeFlags, operation{
		question: "Migrate?", done: func(*ops.Plan) string { return "Moved to OLM " + f.to + "." },
		show: func(w *term.Writer, p *ops.Plan) {
			if p.Writes() && !p.Refused() {
				w.Table(stepTable(p))
			}
		},
		plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
			return c.PlanOLMMigration(ctx, id, f.to == "v0", o)
		},
	})
}
