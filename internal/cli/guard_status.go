package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) guardStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show whether the guard answers, and the consents that are in force",
		Example: "  davit guard status -o json | jq .healthy",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.guardStatus(cmd.Context()) },
	}
}

func (a *app) guardStatus(ctx context.Context) error {
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	s, err := cluster.GuardStatus(ctx)
	if err != nil {
		return err
	}
	s.Findings = a.worded(s.Findings)
	err = a.print(s, func(w *term.Writer) {
		w.Table(guardFacts(s))
		if len(s.Consents) > 0 {
			table := term.NewTable("CRD", "ALLOWS", "UNTIL")
			for _, given := range s.Consents {
				table.Row(given.CRD, prose.Some(given.Codes, len(given.Codes)), given.Until.Format(time.RFC3339))
			}
			w.Printf("\n")
			w.Table(table)
		}
		if len(s.Findings) > 0 {
			w.Printf("\n")
			printFindings(w, s.Findings)
		}
		if s.Install != nil && !s.Install.Healthy {
			w.Printf("\n")
			a.printStatus(w, s.Install)
		}
	})
	if err == nil && s.Findings.Err() != nil {
		return errProblems
	}
	return err
}

func guardFacts(s *ops.GuardStatus) *term.Table {
	answers, checks := "unknown, since finding out takes the right to create CRDs", "deletions and updates of CRDs, by their objects"
	if s.Answers != nil {
		answers = map[bool]string{true: "yes", false: "no"}[*s.Answers]
	}
	if s.PolicyOnly {
		checks = "only deletions of CRDs, whether or not they have objects"
	}
	table := &term.Table{}
	table.Row(term.Faint.Of("Answers:"), answers)
	table.Row(term.Faint.Of("Mode:"), string(s.Mode))
	table.Row(term.Faint.Of("Checks:"), checks)
	if len(s.Exempt) > 0 {
		table.Row(term.Faint.Of("Exempt:"), strings.Join(s.Exempt, ", "))
	}
	return table
}
