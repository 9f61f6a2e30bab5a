package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) crdRestoreCommand() *cobra.Command {
	var (
		flags     reviewFlags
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
			return a.crdRestore(cmd.Context(), &flags, args[0], overwrite)
		},
	}
	flags.add(cmd, 0)
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "Replace the objects that differ from the backup")
	return cmd
}

func (a *app) crdRestore(ctx context.Context, flags *reviewFlags, file string, overwrite bool) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	plan, err := backup.PlanRestore(ctx, client, file, overwrite)
	if err != nil {
		return err
	}
	// Whatever does not fit the cluster's CRD is still in the file.
	plan.Findings = plan.Findings.Waive(finding.Waivers(flags.allow), true)
	table, restored := term.NewTable("CRD", "DEFINITION", "CREATE", "OVERWRITE", "UNCHANGED", "KEPT"), 0
	repointed := 0
	for _, c := range plan.CRDs {
		definition := "exists"
		if c.CreateCRD {
			definition = "create"
		} else if c.Included {
			definition = "not saved"
		}
		table.Row(c.Name, definition, c.Create, c.Overwrite, c.Unchanged, c.Kept)
		restored += c.Create + c.Overwrite
		repointed += c.Repoint
	}
	return a.perform(ctx, client, flags, &procedure{
		Plan: plan.CRDs, Findings: plan.Findings, identity: plan.CRDs, pending: !plan.Empty(),
		show: func(w *term.Writer) {
			w.Table(table)
			if repointed > 0 {
				w.Printf("Owner references are mended in %s that the garbage collector would delete.\n", prose.Count(repointed, "object"))
			}
		},
		run: func(ctx context.Context, progress *activity) (finding.List, error) {
			return backup.Restore(ctx, client, plan, func(done, total int) { progress.report("restoring objects", done, total) })
		},
		question: "Restore?",
		done:     fmt.Sprintf("Restored %s.", prose.Count(restored, "object")),
	})
}
