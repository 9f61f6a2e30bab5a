package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

type listOutput struct {
	Installs []installOutput `json:"installs"`
	Findings finding.List    `json:"findings,omitempty"`
}

// installOutput is an install's latest revision.
type installOutput struct {
	release.ID
	Package   string         `json:"package"`
	Version   string         `json:"version,omitempty"`
	Revision  int            `json:"revision"`
	Status    record.Status  `json:"status"`
	Message   string         `json:"message,omitempty"`
	Updated   time.Time      `json:"updated"`
	Origin    release.Origin `json:"origin"`
	Watch     []string       `json:"watch,omitempty"`
	DependsOn []release.ID   `json:"dependsOn,omitempty"`
	// Driver is the object for which the controller runs it.
	Driver *release.Driver `json:"driver,omitempty"`
}

func installOf(r *record.Record) installOutput {
	latest := r.Latest()
	return installOutput{
		ID: r.Install, Package: latest.Info.Package, Version: latest.Info.Version,
		Revision: latest.Number, Status: latest.Status, Message: latest.Message, Updated: latest.Time,
		Origin: publicOrigin(latest.Info.Origin), Watch: latest.Info.Watch, DependsOn: latest.Info.DependsOn, Driver: latest.Info.Driver,
	}
}

// publicOrigin leaves out the queries of URLs, which may hold tokens.
func publicOrigin(origin release.Origin) release.Origin {
	public := func(location string) string {
		if strings.Contains(location, "://") {
			location, _, _ = strings.Cut(location, "?")
		}
		return location
	}
	catalogs := origin.Catalogs
	origin.Location, origin.Catalog, origin.Catalogs = public(origin.Location), public(origin.Catalog), nil
	for _, location := range catalogs {
		origin.Catalogs = append(origin.Catalogs, public(location))
	}
	return origin
}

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
	e, _, err := a.engine()
	if err != nil {
		return err
	}
	records, unreadable, err := e.List(ctx)
	if err != nil {
		return err
	}
	result := listOutput{Installs: []installOutput{}}
	for _, r := range records {
		if all || r.Install.Namespace == namespace {
			result.Installs = append(result.Installs, installOf(r))
		}
	}
	for _, err := range unreadable {
		result.Findings = append(result.Findings, record.Unreadable.On("", "%v", err))
	}
	return a.print(result, func(w *term.Writer) {
		switch {
		case len(result.Installs) > 0:
			w.Table(installTable(result.Installs, all))
		case len(records) > 0:
			a.log.Printf("Nothing is installed in namespace %s. See the other namespaces with -A.\n", namespace)
		default:
			a.log.Printf("Nothing is installed.\n")
		}
		printFindings(a.log, result.Findings)
	})
}

func installTable(installs []installOutput, withNamespace bool) *term.Table {
	table := term.NewTable("NAMESPACE", "NAME", "PACKAGE", "VERSION", "CHANNEL", "FORMAT", "REVISION", "STATUS", "UPDATED", "RUN BY")
	table.Compact, table.Spare = true, []string{"FORMAT", "PACKAGE", "UPDATED", "REVISION", "CHANNEL"}
	renamed := slices.ContainsFunc(installs, func(i installOutput) bool { return i.Package != i.Name })
	for _, i := range installs {
		if !withNamespace {
			i.Namespace = ""
		}
		if !renamed {
			i.Package = ""
		}
		table.Row(i.Namespace, i.Name, i.Package, cmp.Or(i.Version, "-"), cmp.Or(i.Origin.Channel, "-"), i.Origin.Format, i.Revision, statusText(i.Status), ago(i.Updated), runBy(i.Driver))
	}
	return table
}

// runBy is empty for the command line's own installs.
func runBy(driver *release.Driver) string {
	if driver == nil {
		return ""
	}
	return driver.Handle().Kind + "/" + driver.Handle().Name
}

func statusText(status record.Status) term.Text {
	switch status {
	case record.Deployed:
		return term.Green.Of(string(status))
	case record.Failed:
		return term.Red.Of(string(status))
	case record.Superseded:
		return term.Plain.Of(string(status))
	}
	return term.Yellow.Of(string(status))
}

func ago(moment time.Time) string {
	return duration.HumanDuration(max(time.Since(moment), 0)) + " ago"
}
