package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) catalogLintCommand() *cobra.Command {
	var request ops.LintRequest
	cmd := &cobra.Command{
		Use:   "lint CATALOG [--from OLD]",
		Short: "Find what is wrong with a catalog, before its users do",
		Long: `Check a catalog by opm's rules; a breach is a blocking finding. Then warn of what
opm lets through: versions that cannot upgrade, dependencies that nothing meets,
a CRD that two packages own, and upgrades that drop a CRD's field or version.

With --from it also names each version that the older catalog upgrades and this
one strands. The exit status is 3 if there are problems; notes alone are not problems.`,
		Example: `  davit catalog lint ./operators
  davit catalog lint ./catalog --from registry.example.com/acme/catalog:latest --pull`,
		Args: exactArgs("CATALOG"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.lintCatalog(cmd.Context(), args[0], request) },
	}
	cmd.Flags().StringVar(&request.From, "from", "", "The `catalog` that this one takes the place of")
	cmd.Flags().StringArrayVar(&request.With, "with", nil, "Another `catalog` that may meet dependencies; repeatable")
	cmd.Flags().BoolVar(&request.Pull, "pull", false, "Pull the bundles that are images, to compare their CRDs")
	cmd.Flags().Var((*waiversFlag)(&request.Waivers), "allow", "Do not count a finding as a problem: `CODE[:OBJECT]`; repeatable")
	return cmd
}

func (a *app) lintCatalog(ctx context.Context, location string, request ops.LintRequest) error {
	request.Location = location
	result, err := a.ops().LintCatalog(ctx, request)
	if err != nil {
		return err
	}
	result.Findings = a.worded(result.Findings)
	return a.printVerdict(result, result.Problems, func(w *term.Writer) {
		printCatalogFindings(w, result.Findings)
		verdict := term.Green.Of("no problems")
		if result.Problems {
			verdict = term.Red.Of(tally(result.Findings))
		}
		w.Printf("Checked %s with %s: %s.\n", prose.Count(result.Packages, "package"), prose.Count(result.Bundles, "bundle"), verdict)
	})
}

func tally(findings finding.List) string {
	warnings := 0
	for _, f := range findings {
		if f.Severity == finding.Warning && !f.Waived {
			warnings++
		}
	}
	return fmt.Sprintf("%d blocking, %s", len(findings.Blocking()), prose.Count(warnings, "warning"))
}
