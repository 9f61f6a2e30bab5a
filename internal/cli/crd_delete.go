package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// crdDeletion is the plan for one CRD.
type crdDeletion struct {
	CRD     string `json:"crd"`
	Objects int    `json:"objects"`
	// Along is what those objects own.
	Along []release.Ref `json:"along,omitempty"`
}

func (a *app) crdDeleteCommand() *cobra.Command {
	var flags reviewFlags
	cmd := &cobra.Command{
		Use:   "delete CRD...",
		Short: "Delete a CRD, but not its objects by surprise",
		Long: `Delete CRDs. One that has objects is refused, unless --backup saves them first or
--allow CRDHasObjects says that they can go. The objects are deleted before the
CRD, so leave their controller running: it may have finalizers to clear.`,
		Example:           `  davit crd delete widgets.example.com --backup widgets.jsonl`,
		Args:              someCRDs,
		ValidArgsFunction: a.completeCRDs(false),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.crdDelete(cmd.Context(), &flags, args) },
	}
	flags.add(cmd, 5*time.Minute)
	flags.addCRDBackup(cmd)
	return cmd
}

func (a *app) crdDelete(ctx context.Context, flags *reviewFlags, names []string) error {
	e, client, err := a.engine()
	if err != nil {
		return err
	}
	crds, err := liveCRDs(ctx, client, names)
	if err != nil {
		return err
	}
	request := engine.CRDDeletionRequest{Waivers: finding.Waivers(flags.allow), BacksUp: flags.backup != ""}
	along, err := e.JudgeCRDDeletion(ctx, request, crds...)
	if err != nil {
		return err
	}
	findings := along.Findings
	var plan []crdDeletion
	table := term.NewTable("ACTION", "CRD", "OBJECTS", "NOTE")
	table.Compact = true
	for _, crd := range crds {
		n, err := objects.Count(ctx, client, crd)
		if err != nil {
			return err
		}
		plan = append(plan, crdDeletion{CRD: crd.Name, Objects: n, Along: along.Effects[crd.Name].Objects})
		findings = slices.Concat(findings, removal.Guard(crd, n, flags.backup != ""), removal.Holders(crd))
		table.Row(term.Red.Of("delete"), crd.Name, n, term.Faint.Of(strings.Join(along.Effects[crd.Name].Notes(), "; ")))
	}
	change := &procedure{
		Plan: plan, Findings: findings.Waive(finding.Waivers(flags.allow), flags.backup != ""),
		identity: plan, pending: true, crds: crds,
		show:     func(w *term.Writer) { w.Table(table) },
		question: "Delete?",
		done:     fmt.Sprintf("Deleted %s.", prose.Count(len(crds), "CRD")),
	}
	change.run = func(ctx context.Context, progress *activity) (finding.List, error) {
		var saved *backup.Saved
		if change.Backup != nil {
			var err error
			if saved, err = backup.Open(change.Backup.File); err != nil {
				return nil, err
			}
		}
		return nil, removal.Delete(ctx, client, func(crd *versions.CRD, left removal.Remaining) {
			progress.report(crd.Name+": "+left.String(), 0, 0)
		}, removal.Targets(crds, change.Findings, saved, e.CRDGate(request, saved, crds...))...)
	}
	return a.perform(ctx, client, flags, change)
}
