package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) doctorCommand() *cobra.Command {
	var noCatalogs bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find and explain what is stuck or at risk",
		Long: `Examine operators, catalogs, CRDs, webhooks, aggregated APIs and namespaces, on a
cluster that runs upstream OLM, davit or neither. Each root cause comes first,
with its symptoms under it and, where one exists, the command that fixes it.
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
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	request := ops.DoctorRequest{Namespace: namespace, Only: *a.connection.Namespace, NoCatalogs: noCatalogs, Wording: a.wording()}
	// The flags that choose a cluster, and none that takes a credential.
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user"} {
		if flag := cmd.Flag(name); flag.Changed {
			request.Connection = append(request.Connection, "--"+name+"="+flag.Value.String())
		}
	}
	result, err := cluster.Doctor(cmd.Context(), request)
	if err != nil {
		return err
	}
	return a.printVerdict(result, !result.Healthy, func(w *term.Writer) { a.printDiagnosis(w, result) })
}

func (a *app) printDiagnosis(w *term.Writer, d *ops.Diagnosis) {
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
		a.printDoctorFinding(w, f, indent)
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

func (a *app) printDoctorFinding(w *term.Writer, f *doctor.Finding, indent string) {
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
		w.Printf("%s  %s\n", indent, term.Cyan.Of(command.Line(a.self)))
	}
	if f.Look != nil {
		w.Printf("%sSee: %s\n", indent, f.Look.Line(a.self))
	}
	w.Printf("\n")
}
