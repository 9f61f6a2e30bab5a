package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
)

// crdVersionFlags are the flags that migrate and retire share.
type crdVersionFlags struct {
	reviewFlags
	to, via string
}

func (f *crdVersionFlags) add(cmd *cobra.Command, toUsage string) {
	f.reviewFlags.add(cmd, 0)
	f.addCRDBackup(cmd)
	cmd.Flags().StringVar(&f.to, "to", "", toUsage)
	cmd.Flags().StringVar(&f.via, "via", "davit", "`Who` rewrites the objects: davit, or cluster for its StorageVersionMigration API, with a default --timeout of 30m")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		// The cluster's migrator shows no progress, and may not be running at all.
		if f.via == "cluster" && !cmd.Flags().Changed("timeout") {
			f.timeout = 30 * time.Minute
		}
	}
	completeFlag(cmd, "via", cobra.FixedCompletions([]string{"davit", "cluster"}, cobra.ShellCompDirectiveNoFileComp))
}

func (a *app) migrator(flags *crdVersionFlags) (*migrate.Migrator, error) {
	if flags.via != "davit" && flags.via != "cluster" {
		return nil, usagef("--via takes davit or cluster")
	}
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	return &migrate.Migrator{Client: client, LockNamespace: a.recordNamespace, ViaCluster: flags.via == "cluster"}, nil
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
is interrupted is finished by the next run.`,
		Example: `  # Make v1 the storage version, and move every object to it
  davit crd migrate widgets.example.com --to v1

  # See which CRDs still have objects in old versions
  davit crd migrate --all --dry-run`,
		Args:              exactArgs("[CRD]"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) == 1) {
				return usagef("name one CRD, or pass --all")
			}
			return a.crdMigrate(cmd.Context(), &flags, args)
		},
	}
	flags.add(cmd, "The `version` to store objects in (default: the storage version)")
	cmd.Flags().BoolVar(&all, "all", false, "Migrate every CRD that has more than one stored version; with --to, every one that serves that version")
	return cmd
}

func (a *app) crdMigrate(ctx context.Context, flags *crdVersionFlags, names []string) error {
	m, err := a.migrator(flags)
	if err != nil {
		return err
	}
	crds, err := liveCRDs(ctx, m.Client, names)
	if len(names) == 0 {
		crds, err = migrate.List(ctx, m.Client)
		crds = slices.DeleteFunc(crds, func(crd *versions.CRD) bool {
			to := cmp.Or(flags.to, versions.Storage(crd))
			return slices.Equal(versions.Stored(crd), []string{to}) && !fence.IsUp(crd) || flags.to != "" && !versions.Serves(crd, to) || versions.IsTerminating(crd)
		})
	}
	if err != nil {
		return err
	}
	plans := make([]*migrate.Plan, len(crds))
	for i, crd := range crds {
		if plans[i], err = m.PlanMigration(ctx, crd, flags.to); err != nil {
			return err
		}
	}
	change := crdVersionChange(m, flags, crds, plans)
	change.question, change.done = "Migrate?", fmt.Sprintf("Migrated %s.", prose.Count(len(crds), "CRD"))
	// Objects that could not be listed have not been counted.
	if len(crds) == 1 && !slices.ContainsFunc(plans[0].Steps, isRescue) {
		change.done = fmt.Sprintf("Migrated %s: %s.", crds[0].Name, prose.Count(plans[0].Objects, "object"))
	}
	return a.perform(ctx, m.Client, &flags.reviewFlags, change)
}

func isRescue(step migrate.Step) bool { return step.Action == migrate.Rescue }

// crdVersionChange waives what the flags allow, and makes one change of the plans.
func crdVersionChange(m *migrate.Migrator, flags *crdVersionFlags, crds []*versions.CRD, plans []*migrate.Plan) *procedure {
	change := &procedure{Plan: plans, crds: crds}
	var identity []any
	for i, p := range plans {
		p.Findings = p.Findings.Waive(finding.Waivers(flags.allow), flags.backup != "")
		change.Findings = append(change.Findings, p.Findings...)
		change.pending = change.pending || len(p.Steps) > 0
		identity = append(identity, crds[i].UID, crds[i].Generation, p.Steps)
	}
	change.identity = identity
	change.show = func(w *term.Writer) {
		for _, p := range plans {
			if slices.ContainsFunc(p.Steps, isRescue) {
				w.Printf("%s:\n", term.Bold.Of(p.CRD))
			} else if len(p.Steps) > 0 {
				w.Printf("%s, %s:\n", term.Bold.Of(p.CRD), prose.Count(p.Objects, "object"))
			}
			for i, step := range p.Steps {
				w.Printf("  %d. %s\n", i+1, step.Description)
			}
		}
	}
	change.tidy = func(ctx context.Context, progress *activity) error {
		m.Progress = func(p migrate.Progress) { progress.report(p.Doing, 0, 0) }
		return m.ClearLocks(ctx, crds...)
	}
	change.run = func(ctx context.Context, progress *activity) (finding.List, error) {
		m.Progress = func(p migrate.Progress) { progress.report(p.CRD+": "+p.Doing, p.Done, p.Total) }
		if change.Backup != nil {
			saved, err := backup.Open(change.Backup.File)
			if err != nil {
				return nil, err
			}
			m.Checked = func(ctx context.Context, crd *versions.CRD) error { return saved.CatchUp(ctx, m.Client, crd) }
		}
		// One CRD that cannot be migrated is no reason to leave the others.
		var failures []error
		for _, p := range plans {
			if failures = append(failures, m.Run(ctx, p)); ctx.Err() != nil {
				break
			}
		}
		return nil, errors.Join(failures...)
	}
	return change
}
