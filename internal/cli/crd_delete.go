package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) crdDeleteCommand() *cobra.Command {
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "delete CRD...",
		Short: "Delete a CRD, but not its objects by surprise",
		Long: `Delete CRDs. One that has objects is refused, unless --backup saves them first or
--allow CRDHasObjects says that they can go. The objects are deleted before the
CRD, so leave their controller running: it may have finalizers to clear.`,
		Example:           `  davit crd delete widgets.example.com --backup widgets.jsonl`,
		Args:              someArgs("CRD"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), &flags, operation{
				show: printCRDChanges, question: "Delete?",
				done: func(p *ops.Plan) string { return fmt.Sprintf("Deleted %s.", prose.Count(len(p.Changes), "CRD")) },
				plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
					return c.PlanCRDDeletion(ctx, args, o)
				},
			})
		},
	}
	flags.addForCRDs(cmd, 5*time.Minute)
	return cmd
}

func printCRDChanges(w *term.Writer, plan *ops.Plan) {
	table := term.NewTable("ACTION", "CRD", "OBJECTS", "NOTE")
	table.Compact = true
	for _, change := range plan.Changes {
		count := "unknown"
		if change.Objects != nil {
			count = strconv.Itoa(*change.Objects)
		}
		table.Row(term.Red.Of(string(change.Action)), change.Name, count, term.Faint.Of(change.Note))
	}
	w.Table(table)
}
