package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) crdRestoreCommand() *cobra.Command {
	var (
		flags     changeFlags
		overwrite bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back the CRDs and objects of a backup",
		Long: `Create the CRDs, namespaces and objects of a backup that the cluster lacks, with
their status, and point owner references at the restored owners. That includes
the objects of other kinds that a deletion took along. An object that exists is
left as it is unless you pass --overwrite; a CRD that exists always is. An
interrupted restore is finished by the next run.`,
		Example: `  davit crd restore shop.jsonl --dry-run

  # Also put back the objects that have changed since
  davit crd restore shop.jsonl --overwrite`,
		Args: exactArgs("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), &flags, operation{
				show: printRestores, question: "Restore?", done: describeRestores,
				plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
					return c.PlanRestore(ctx, args[0], overwrite, o)
				},
			})
		},
	}
	flags.add(cmd, 0)
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "Replace the objects that differ from the backup")
	return cmd
}

func printRestores(w *term.Writer, plan *ops.Plan) {
	table, repointed := term.NewTable("CRD", "DEFINITION", "CREATE", "OVERWRITE", "UNCHANGED", "KEPT"), 0
	for _, c := range plan.Restores {
		definition := "exists"
		if c.CreateCRD {
			definition = "create"
		} else if c.Included {
			definition = "not saved"
		}
		table.Row(c.Name, definition, c.Create, c.Overwrite, c.Unchanged, c.Kept)
		repointed += c.Repoint
	}
	if w.Table(table); repointed > 0 {
		w.Printf("Owner references are repaired in %s that the garbage collector would delete.\n", prose.Count(repointed, "object"))
	}
}

func describeRestores(plan *ops.Plan) string {
	restored := 0
	for _, change := range plan.Changes {
		restored += *change.Objects
	}
	return fmt.Sprintf("Restored %s.", prose.Count(restored, "object"))
}
