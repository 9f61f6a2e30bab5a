package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

type doctorOutput struct {
	Healthy  bool              `json:"healthy"`
	Findings []*doctor.Finding `json:"findings"`
}

func (a *app) doctorCommand() *cobra.Command {
	var noCatalogs bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find and explain what is stuck or at risk",
		Long: `Examine operators, catalogs, CRDs, webhooks, aggregated APIs and namespaces, on a
cluster that runs upstream OLM, davit or neither. Each root cause comes first,
with its symptoms under it and, where one exists, the command that mends it.
A command that deletes or replaces something is previewed first, and is left out
if it would be refused, lose data or leave no operator running.

It only reads. It exits with status 3 if it finds a problem, or may not see
enough to rule one out. With -n it reports only on that namespace.`,
		Example: `  davit doctor
  davit doctor -n operators

  # The root causes alone
  davit doctor -o json | jq '.findings[] | select(.causedBy == null)'`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd, noCatalogs) },
	}
	cmd.Flags().BoolVar(&noCatalogs, "no-catalogs", false, "Contact only the cluster: download no catalog to look for stalled upgrades")
	return cmd
}

func (a *app) doctor(cmd *cobra.Command, noCatalogs bool) error {
	namespace, err := a.namespace()
	if err != nil {
		return err
	}
	e, client, err := a.engine()
	if err != nil {
		return err
	}
	options := doctor.Options{Namespace: namespace, RecordNamespace: a.recordNamespace}
	// The flags that choose a cluster, and none that holds a credential.
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user"} {
		if flag := cmd.Flag(name); flag.Changed {
			options.ConnectionFlags = append(options.ConnectionFlags, "--"+name+"="+flag.Value.String())
		}
	}
	previewer := &doctor.Previewer{Client: client, Engine: e}
	if loader := a.offlineLoader(); !noCatalogs {
		previewer.Loader = func(ctx context.Context, namespace string) (*source.Loader, error) {
			return a.loader(ctx, e, client, namespace)
		}
		options.OpenCatalog = func(ctx context.Context, location string) (resolve.Catalog, error) {
			opened, err := loader.OpenCatalogs(ctx, []string{location})
			if err != nil {
				return nil, err
			}
			return opened[0], nil
		}
	}
	found, err := doctor.Diagnose(cmd.Context(), previewer, options, *a.connection.Namespace)
	if err != nil {
		return err
	}
	result := doctorOutput{Healthy: true, Findings: orEmpty(found)}
	for _, f := range result.Findings {
		result.Healthy = result.Healthy && f.Severity == finding.Note
	}
	if err := a.print(result, result.print); err != nil || result.Healthy {
		return err
	}
	return errProblems
}

func (d doctorOutput) print(w *term.Writer) {
	var problems, symptoms, notes int
	for _, f := range d.Findings {
		indent := ""
		switch {
		case f.CausedBy != nil:
			indent = "    "
			symptoms++
		case f.Severity == finding.Note:
			notes++
		default:
			problems++
		}
		printDiagnosis(w, f, indent)
	}
	summary := term.Green.Of("No problems found")
	if !d.Healthy {
		summary = term.Red.Of(prose.Count(max(problems, 1), "problem"))
	}
	rest := ""
	if symptoms > 0 {
		rest = ", with " + prose.Count(symptoms, "symptom")
	}
	if notes > 0 {
		rest += "; " + prose.Count(notes, "note")
	}
	w.Printf("%s%s.\n", summary, rest)
}

// printDiagnosis never wraps a command, so that it can be copied.
func printDiagnosis(w *term.Writer, f *doctor.Finding, indent string) {
	lead, olm := "", ""
	if f.CausedBy != nil {
		lead = "so: "
	}
	if f.OLM != "" {
		olm = fmt.Sprintf(" (OLM %s)", f.OLM)
	}
	w.Printf("%s%s%s %s %s%s\n", indent, lead, severityLabel(f.Finding), term.Bold.Of(string(f.Code)), term.OneLine(f.Object), term.Faint.Of(olm))
	indent += "  "
	w.Paragraph(indent, f.Cause)
	if f.Fix != "" {
		w.Paragraph(indent, "Fix: "+f.Fix)
	}
	for _, command := range f.Commands {
		w.Printf("%s  %s\n", indent, term.Cyan.Of(command.String()))
	}
	if f.Look != nil {
		w.Printf("%sSee: %s\n", indent, f.Look.String())
	}
	w.Printf("\n")
}
