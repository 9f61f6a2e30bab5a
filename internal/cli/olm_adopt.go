package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
)

type olmAdoptFlags struct {
	changeFlags
	own  olmFlags
	undo bool
}

func (a *app) olmAdoptCommand() *cobra.Command {
	var f olmAdoptFlags
	cmd := &cobra.Command{
		Use:   "adopt [--undo]",
		Short: "Take a cluster over from upstream OLM, v0 or v1, or hand it back",
		Long: `Stop upstream OLM's controllers, record each operator as it runs, and install
davit's controller in their place. No operator is changed: each upgrade, retry or
revert that davit would make, and each account that lacks rights, is listed and
held until "davit approve". The flags for the image and for registries are those
of "davit olm install".

If the command is stopped, run it again. Later runs list what is still held.`,
		Example: `  davit olm adopt --image registry.example.com/tools/davit:v1 --dry-run
  davit olm adopt --image registry.example.com/tools/davit:v1
  davit olm adopt --undo`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.recordNamespace != "" {
				return errOtherRecords
			}
			return a.change(cmd.Context(), &f.changeFlags, f.operation())
		},
	}
	f.own.addServers(cmd.Flags())
	f.own.addPush(cmd.Flags())
	f.add(cmd, 10*time.Minute)
	cmd.Flags().BoolVar(&f.undo, "undo", false, "Hand the cluster back to upstream OLM")
	return cmd
}

func (f *olmAdoptFlags) operation() operation {
	if f.undo {
		return operation{
			show: printAdoption, question: "Hand back?", done: func(*ops.Plan) string { return "Handed back to upstream OLM." },
			plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanHandBack(ctx, o)
			},
		}
	}
	done := "Adopted. To hand the cluster back: davit olm adopt --undo"
	if f.own.noController {
		done += "\nNo pod runs the controller. Start it with: davit controller"
	}
	return operation{
		show: printAdoption, question: "Adopt?", done: func(*ops.Plan) string { return done },
		plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
			return c.PlanAdoption(ctx, ops.AdoptionRequest{Servers: f.own.request, NoController: f.own.noController}, o)
		},
	}
}

func printAdoption(w *term.Writer, plan *ops.Plan) {
	operators := term.NewTable("API", "NAMESPACE", "PACKAGE", "VERSION", "OBJECTS")
	for _, o := range plan.Operators {
		operators.Row(o.API, o.Namespace, o.Name, cmp.Or(o.Version, "not installed"), o.Objects)
	}
	if len(plan.Operators) > 0 {
		w.Table(operators)
		w.Printf("\n")
	}
	if plan.Writes() {
		w.Table(stepTable(plan))
		w.Printf("\n")
	}
}
