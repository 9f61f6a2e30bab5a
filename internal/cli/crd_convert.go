package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

type crdConvertFlags struct {
	changeFlags
	source   sourceFlags
	crds, to string
}

func (a *app) crdConvertCommand() *cobra.Command {
	var flags crdConvertFlags
	cmd := &cobra.Command{
		Use:   "convert PATH... [--crds SOURCE] [--to VERSION] [--rules FILE]",
		Short: "Rewrite manifests in place for another version of their CRDs",
		Long: `Take the manifests in files and folders to another version, by the cluster's CRDs
or those of SOURCE. Each result goes through the new schema with the API
server's own code, and if one would lose a value, no file is written.

Only what must change changes. References between objects and kustomize's
targets and patches follow. What cannot be rewritten safely, such as a Helm
template, is listed. With - as PATH, it goes from standard input to standard
output, and asks nothing.`,
		Example: `  # Every manifest in a repository, to its CRD's storage version
  davit crd convert ./clusters

  # Ahead of an upgrade that moves fields, with no cluster
  davit crd convert ./kafka --crds strimzi-kafka-operator --version 1.0.0 --rules strimzi.yaml

  # In CI: fail while there is something to rewrite
  davit crd convert . --dry-run --exit-code`,
		Args: someArgs("PATH"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.crdConvert(cmd.Context(), &flags, args) },
	}
	flags.source.addWithName(cmd)
	flags.add(cmd, 0)
	flags.addRules(cmd)
	cmd.Flags().StringVar(&flags.crds, "crds", "", "Convert by the CRDs of this `source`, and use no cluster")
	cmd.Flags().StringVar(&flags.to, "to", "", "The `version` to convert to (default: the one that the rules name, or else the storage version)")
	for _, name := range []string{"only-crds", "skip-crds", "no-deps", "no-hooks", "timeout", "name", "watch", "certs", "update-lock"} {
		if flag := cmd.Flags().Lookup(name); flag != nil {
			flag.Hidden = true
		}
	}
	return cmd
}

func (a *app) crdConvert(ctx context.Context, flags *crdConvertFlags, paths []string) (err error) {
	request := ops.ConversionRequest{Paths: paths, To: flags.to}
	piped := slices.Contains(paths, "-")
	switch {
	case piped && (len(paths) > 1 || flags.crds == "-" || a.output != outputText):
		return usagef("standard input (-) goes with no other path, no -o and no --crds -")
	case flags.crds == "" && flags.source.Version != "":
		return usagef("--version is that of --crds; the version to convert to is --to")
	case flags.crds != "":
		if request.CRDs, err = a.source(&flags.source, flags.crds); err != nil {
			return err
		}
	}
	if piped {
		return a.convertInput(ctx, &flags.changeFlags, request)
	}
	return a.change(ctx, &flags.changeFlags, operation{
		offline: true, show: printFileChanges, question: "Rewrite the files?",
		plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
			return c.PlanConversion(ctx, request, o)
		},
		done: func(p *ops.Plan) string { return fmt.Sprintf("Rewrote %s.", prose.Count(len(p.Files), "file")) },
	})
}

func (a *app) convertInput(ctx context.Context, flags *changeFlags, request ops.ConversionRequest) error {
	if err := flags.check(); err != nil {
		return err
	}
	text, changed, findings, err := a.ops().ConvertInput(ctx, request, flags.Options)
	if err != nil {
		return err
	}
	if a.warn(findings); findings.Err() != nil {
		return errProblems
	}
	if _, err := a.streams.Out.Write(text); err != nil || !changed || !flags.exitCode {
		return err
	}
	return errPending
}

// printFileChanges shows the lines that change, and none around them: a neighbour may be a Secret's.
func printFileChanges(w *term.Writer, plan *ops.Plan) {
	if plan.Refused() {
		return
	}
	for _, file := range plan.Files {
		for _, hunk := range file.Hunks {
			w.Printf("%s\n", term.Bold.Of(fmt.Sprintf("%s:%d", file.Path, hunk.Line)))
			for _, line := range hunk.Removed {
				w.Printf("%s\n", term.Red.Of("-"+line))
			}
			for _, line := range hunk.Added {
				w.Printf("%s\n", term.Green.Of("+"+line))
			}
		}
	}
	if len(plan.Files) > 0 {
		w.Printf("\n%s\n", term.Bold.Of(fmt.Sprintf("%s in %s.", prose.Count(len(plan.Changes), "conversion"), prose.Count(len(plan.Files), "file"))))
	}
}
