package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

// crdVersionFlags are the flags that migrate and retire share.
type crdVersionFlags struct {
	changeFlags
	to, via string
}

func (f *crdVersionFlags) add(cmd *cobra.Command, toUsage string) {
	f.addForCRDs(cmd, 0)
	cmd.Flags().StringVar(&f.to, "to", "", toUsage)
	cmd.Flags().StringVar(&f.via, "via", "davit", "`Who` rewrites the objects: davit, or cluster for its StorageVersionMigration API, with a default --timeout of 30m")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		// The cluster's migrator shows no progress, and may not be running at all.
		if f.via == "cluster" && !cmd.Flags().Changed("timeout") {
			f.Timeout = 30 * time.Minute
		}
	}
	completeFlag(cmd, "via", cobra.FixedCompletions([]string{"davit", "cluster"}, cobra.ShellCompDirectiveNoFileComp))
}

func (a *app) crdMigrateCommand() *cobra.Command {
	var (
		flags crdVersionFlags
		all   bool
	)
	cmd := &cobra.Command{
		Use:   "migrate CRD|--all [--to VERSION]",
		Short: "Store every object of a CRD in one version",
		Long: `Rewrite every object of a CRD in its storage version, and only then take the
other versions out of status.storedVersions. With --to, the storage version is
set first. A migration that would drop a stored value is refused, and one that
is interrupted is finished by the next run. --rules moves the values that the
new version keeps elsewhere.`,
		Example: `  # Make v1 the storage version, and move every object to it
  davit crd migrate widgets.example.com --to v1

  # See which CRDs still have objects in old versions
  davit crd migrate --all --dry-run`,
		Args:              exactArgs("[CRD]"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) == 1) || slices.Contains(args, "") {
				return usagef("name one CRD, or pass --all")
			}
			request, err := flags.request(strings.Join(args, ""))
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags.changeFlags, operation{
				show: printMigrations, question: "Migrate?", done: describeMigrations,
				plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
					return c.PlanCRDMigration(ctx, request, o)
				},
			})
		},
	}
	flags.add(cmd, "The `version` to store objects in (default: the storage version)")
	flags.addRules(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "Migrate every CRD that has more than one stored version; with --to, every one that serves that version")
	return cmd
}

func (f *crdVersionFlags) request(crd string) (ops.MigrationRequest, error) {
	if f.via != "davit" && f.via != "cluster" {
		return ops.MigrationRequest{}, usagef("--via takes davit or cluster")
	}
	if f.via == "cluster" && len(f.ruleFiles) > 0 {
		return ops.MigrationRequest{}, usagef("the cluster's migrator knows no --rules; leave out --via")
	}
	return ops.MigrationRequest{CRD: crd, To: f.to, ViaCluster: f.via == "cluster"}, nil
}

// printMigrations numbers the steps of each CRD.
func printMigrations(w *term.Writer, plan *ops.Plan) {
	var crd string
	var number int
	for _, change := range plan.Changes {
		if change.Name != crd {
			if crd, number = change.Name, 0; change.Objects == nil {
				w.Printf("%s:\n", term.Bold.Of(crd))
			} else {
				w.Printf("%s, %s:\n", term.Bold.Of(crd), prose.Count(*change.Objects, "object"))
			}
		}
		number++
		w.Printf("  %d. %s\n", number, change.Note)
	}
	printDiffs(w, plan.Changes)
}

func describeMigrations(plan *ops.Plan) string {
	crds := slices.CompactFunc(slices.Clone(plan.Changes), func(a, b ops.Change) bool { return a.Name == b.Name })
	if len(crds) == 1 && crds[0].Objects != nil {
		return fmt.Sprintf("Migrated %s: %s.", crds[0].Name, prose.Count(*crds[0].Objects, "object"))
	}
	return fmt.Sprintf("Migrated %s.", prose.Count(len(crds), "CRD"))
}
