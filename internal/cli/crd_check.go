package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

type crdCheckFlags struct {
	sourceFlags
	from, fromVersion string
	allow             finding.Waivers
	ruleFiles         []string
}

func (a *app) crdCheckCommand() *cobra.Command {
	var flags crdCheckFlags
	cmd := &cobra.Command{
		Use:   "check SOURCE [--from OLD]",
		Short: "Say what a release's CRDs would do to stored objects",
		Long: `Run the cluster's objects through the CRDs of SOURCE, with the API server's own
pruning, defaulting, validation and CEL. It reports each value that would be
dropped and each object that would become invalid, and writes nothing.

With --from it needs no cluster: it compares SOURCE with an older release, and
reports what could harm any object that the older one accepts.

The exit status is 3 if there are problems; notes alone are not problems.

` + sourceHelp,
		Example: `  # Before an upgrade, or a GitOps sync
  davit crd check strimzi-kafka-operator --version 1.0.0

  # In an operator's own CI
  davit crd check ./config/crd --from ./last-release/crd`,
		Args:              exactArgs("SOURCE"),
		ValidArgsFunction: a.completePackages(&flags.Catalogs),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.crdCheck(cmd.Context(), &flags, args[0]) },
	}
	flags.addWithName(cmd)
	addAllowFlag(cmd, &flags.allow)
	addRulesFlag(cmd, &flags.ruleFiles)
	cmd.Flags().StringVar(&flags.from, "from", "", "Compare with this older `source`, and use no cluster")
	cmd.Flags().StringVar(&flags.fromVersion, "from-version", "", "The `version` of --from, if that is a package or a chart in a repository")
	for _, name := range []string{"only-crds", "skip-crds", "no-deps"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return cmd
}

func (a *app) crdCheck(ctx context.Context, flags *crdCheckFlags, location string) error {
	if flags.fromVersion != "" && flags.from == "" {
		return usagef("--from-version needs --from")
	}
	if flags.from == "-" && location == "-" {
		return usagef("standard input (-) can be read only once")
	}
	if flags.from != "" && len(flags.ruleFiles) > 0 {
		return usagef("--rules needs objects to convert, and --from reads none; try them on manifests with davit crd convert --dry-run")
	}
	rules, err := ops.ReadRules(flags.ruleFiles...)
	if err != nil {
		return err
	}
	source, err := a.source(&flags.sourceFlags, location)
	if err != nil {
		return err
	}
	out, err := a.ops().CheckCRDs(ctx, ops.CRDCheckRequest{Source: source, From: flags.from, FromVersion: flags.fromVersion, Waivers: flags.allow, Rules: rules})
	if err != nil {
		return err
	}
	out.Findings = a.worded(out.Findings)
	return a.printVerdict(out, out.Problems, func(w *term.Writer) {
		for _, conversion := range out.Conversions {
			w.Printf("%s: would convert %s\n", term.Bold.Of(conversion.Name), conversion.Note)
		}
		if printDiffs(w, out.Conversions); len(out.Conversions) > 0 {
			w.Printf("\n")
		}
		printFindings(w, out.Findings)
		verdict := term.Green.Of("no problems")
		if out.Problems {
			verdict = term.Red.Of("problems found")
		}
		w.Printf("Checked %s: %s.\n", prose.Count(len(out.CRDs), "CRD"), verdict)
	})
}
