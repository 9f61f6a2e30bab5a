package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
)

func (a *app) listCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List what is installed",
		Long: `List what is installed, by the command line or the controller. A narrow terminal
gets fewer columns; a pipe gets them all.`,
		Example: `  davit list -n data
  davit list -A -o json`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.list(cmd.Context(), all) },
	}
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "List the installs of every namespace")
	return cmd
}

func (a *app) list(ctx context.Context, all bool) error {
	namespace, err := a.namespace()
	if err != nil {
		return err
	}
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	if all {
		namespace = ""
	}
	result, err := cluster.List(ctx, namespace)
	if err != nil {
		return err
	}
	result.Findings = a.worded(result.Findings)
	return a.print(result, func(w *term.Writer) {
		switch {
		case len(result.Installs) > 0:
			w.Table(installTable(result.Installs, all))
		case result.Elsewhere > 0:
			a.log.Printf("Nothing is installed in namespace %s. See the other namespaces with -A.\n", namespace)
		default:
			a.log.Printf("Nothing is installed.\n")
		}
		printFindings(a.log, result.Findings)
	})
}

func installTable(installs []ops.Install, withNamespace bool) *term.Table {
	table := term.NewTable("NAMESPACE", "NAME", "PACKAGE", "VERSION", "CHANNEL", "FORMAT", "REVISION", "STATUS", "UPDATED", "MANAGED BY")
	table.Compact, table.Spare = true, []string{"FORMAT", "PACKAGE", "UPDATED", "REVISION", "CHANNEL"}
	renamed := slices.ContainsFunc(installs, func(i ops.Install) bool { return i.Package != i.Name })
	for _, i := range installs {
		if !withNamespace {
			i.Namespace = ""
		}
		if !renamed {
			i.Package = ""
		}
		table.Row(i.Namespace, i.Name, i.Package, cmp.Or(i.Version, "-"), cmp.Or(i.Origin.Channel, "-"), i.Origin.Format, i.Revision, statusText(i.Status), ago(i.Updated), managedBy(i.Manager))
	}
	return table
}

// managedBy is empty for the command line's own installs.
func managedBy(manager *release.Manager) string {
	if manager == nil {
		return ""
	}
	return manager.Handle().Kind + "/" + manager.Handle().Name
}

func statusText(status ops.RevisionStatus) term.Text {
	switch status {
	case ops.RevisionDeployed:
		return term.Green.Of(string(status))
	case ops.RevisionFailed:
		return term.Red.Of(string(status))
	case ops.RevisionSuperseded:
		return term.Plain.Of(string(status))
	}
	return term.Yellow.Of(string(status))
}

func ago(moment time.Time) string {
	return duration.HumanDuration(max(time.Since(moment), 0)) + " ago"
}
