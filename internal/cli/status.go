package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

func (a *app) statusCommand() *cobra.Command {
	var catalogs []string
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show an install's health, drift and upgrades",
		Long: `Show whether an install is ready, which of its fields others have changed, when
its certificates expire, and what an upgrade would do or why there is none.
It is healthy only if its pods are ready and up to date, its last run has
succeeded, nothing has drifted and no upgrade is blocked. It only reads.`,
		Example: `  davit status etcd -n data
  davit status etcd -n data -o json | jq .healthy`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := a.installID(args[0])
			if err != nil {
				return err
			}
			cluster, err := a.cluster()
			if err != nil {
				return err
			}
			status, err := cluster.Status(cmd.Context(), ops.StatusRequest{ID: id, Catalogs: catalogs, Advise: a.output == outputText})
			if err != nil {
				return err
			}
			status.Findings = a.worded(status.Findings)
			return a.print(status, func(w *term.Writer) { a.printStatus(w, status) })
		},
	}
	addCatalogFlag(cmd, &catalogs)
	return cmd
}

func (a *app) printStatus(w *term.Writer, s *ops.InstallStatus) {
	w.Printf("%s\n", term.Bold.Of(words(s.Name, s.Version, "in namespace", s.Namespace)))
	w.Table(statusFacts(s))
	gap := "\n"
	for _, object := range s.Objects {
		if trouble := troubleOf(object); trouble != "" {
			w.Printf("%s%s: %s\n", gap, term.Bold.Of(describe(object.Ref)), trouble)
			gap = ""
		}
		for _, detail := range object.Details {
			w.Paragraph("    ", detail)
		}
	}
	if len(s.Findings) > 0 {
		w.Printf("\n")
		printFindings(w, s.Findings)
	}
	if next := s.Advice.Word(a.wording()); next != "" {
		w.Printf("\n%s\n", next)
	}
}

func statusFacts(s *ops.InstallStatus) *term.Table {
	table := &term.Table{Indent: "  "}
	row := func(label string, value any) {
		if value != "" {
			table.Row(term.Faint.Of(label+":"), value)
		}
	}
	row("Health", healthText(s))
	row("Revision", fmt.Sprintf("%d, %s, %s", s.Revision, s.Status, ago(s.Updated)))
	row("Note", s.Message)
	row("Managed by", managedBy(s.Manager))
	if s.Package != s.Name {
		row("Package", s.Package)
	}
	if from := cmp.Or(s.Origin.Location, s.Origin.Catalog); from != "" {
		row("Source", fmt.Sprintf("%s (%s)", from, s.Origin.Format))
	}
	row("Channel", s.Origin.Channel)
	row("Pinned to", s.Origin.Range)
	if s.Origin.Format == release.FormatBundle {
		row("Watches", cmp.Or(strings.Join(s.Watch, ", "), "all namespaces"))
	}
	row("Depends on", installNames(s.Namespace, s.DependsOn))
	row("Needed by", installNames(s.Namespace, s.NeededBy))
	for _, certificate := range s.Certificates {
		row("Certificate", certificate.Secret.Name+" expires on "+certificate.Expires.Format(time.DateOnly))
	}
	row("Upgrade", strings.Join(s.Upgrades, ", then "))
	return table
}

func installNames(namespace string, ids []release.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strings.TrimPrefix(id.String(), namespace+"/")
	}
	return strings.Join(names, ", ")
}

func troubleOf(object *ops.ObjectStatus) string {
	if object.Missing {
		return "missing"
	}
	var troubles []string
	if !object.Ready {
		troubles = append(troubles, cmp.Or(object.Message, "not ready"))
	}
	if object.Notice != "" {
		troubles = append(troubles, object.Notice)
	} else if object.Ready && object.Pods != nil && object.Pods.Wanted == 0 {
		troubles = append(troubles, "runs no pod")
	}
	if len(object.Drift) > 0 {
		troubles = append(troubles, "drifted in "+strings.Join(object.Drift, ", "))
	}
	if object.TakenBy != nil {
		troubles = append(troubles, "taken over by "+object.TakenBy.String())
	}
	if object.Outdated {
		troubles = append(troubles, "not yet as this revision has it")
	}
	return strings.Join(troubles, "; ")
}

func healthText(s *ops.InstallStatus) term.Text {
	ready := 0
	for _, object := range s.Objects {
		if object.Ready {
			ready++
		}
	}
	text := fmt.Sprintf("%s, %d of %s ready", s.Health, ready, prose.Count(len(s.Objects), "object"))
	switch s.Health {
	case ops.HealthGood:
		return term.Green.Of(text)
	case ops.HealthStuck, ops.HealthNotReady, ops.HealthFailed:
		return term.Red.Of(text)
	default:
		return term.Yellow.Of(text)
	}
}
