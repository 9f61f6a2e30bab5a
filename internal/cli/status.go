package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// outlookTimeout keeps a catalog that is out of reach from holding up the rest of a status.
const outlookTimeout = 30 * time.Second

type statusOutput struct {
	installOutput
	Health  health `json:"health"`
	Healthy bool   `json:"healthy"`
	Ready   bool   `json:"ready"`
	Drifted bool   `json:"drifted"`
	// UpgradeBlocked means that a newer version cannot be reached or would be refused. Findings says why.
	UpgradeBlocked bool `json:"upgradeBlocked"`
	// Upgrades is the versions that an upgrade would pass through.
	Upgrades     []string               `json:"upgrades"`
	NeededBy     []release.ID           `json:"neededBy,omitempty"`
	Objects      []*plan.ObjectStanding `json:"objects"`
	Certificates []certs.Issued         `json:"certificates,omitempty"`
	Findings     finding.List           `json:"findings"`

	// upgradable means that an upgrade exists, and has passed its preview.
	upgradable bool
	// unattended means that OLM is installed and its controller runs nowhere.
	unattended bool
	// driven is how the object that drives it stands, if there is one.
	driven doctor.DriverState
	// awaited is the missing objects that it leaves to someone else.
	awaited []release.Ref
	// next is the advice that ends the text.
	next string
}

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
			result, err := a.status(cmd.Context(), args[0], catalogs)
			if err != nil {
				return err
			}
			return a.print(result, result.print)
		},
	}
	addCatalogFlag(cmd, &catalogs)
	return cmd
}

func (a *app) status(ctx context.Context, name string, catalogs []string) (*statusOutput, error) {
	id, err := a.installID(name)
	if err != nil {
		return nil, err
	}
	e, client, err := a.engine()
	if err != nil {
		return nil, err
	}
	status, err := e.Status(ctx, id)
	if err != nil {
		return nil, suggestInstall(ctx, e, id, err)
	}
	loader, err := a.loader(ctx, e, client, id.Namespace)
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, outlookTimeout)
	defer cancel()
	previewer := &doctor.Previewer{Client: client, Engine: e, Loader: func(context.Context, string) (*source.Loader, error) { return loader, nil }}
	result := statusOf(status)
	result.lookAhead(bounded, previewer, loader, status.Release, catalogs)
	result.conclude()
	if a.output == outputText {
		result.next = result.nextStep(ctx, previewer)
	}
	for _, other := range loader.Installed {
		if slices.Contains(other.DependsOn, id) {
			result.NeededBy = append(result.NeededBy, other.ID)
		}
	}
	return result, ctx.Err()
}

func statusOf(status *engine.Status) *statusOutput {
	return &statusOutput{
		installOutput: installOf(status.Record),
		Ready:         status.Ready(),
		Drifted:       status.Drifted(),
		Upgrades:      []string{},
		Objects:       orEmpty(status.Objects),
		Certificates:  status.Certificates,
		Findings:      orEmpty(status.Findings),
		awaited:       doctor.Awaited(status),
	}
}

func (s *statusOutput) print(w *term.Writer) {
	w.Printf("%s\n", term.Bold.Of(words(s.Name, s.Version, "in namespace", s.Namespace)))
	w.Table(s.facts())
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
	if s.next != "" {
		w.Printf("\n%s\n", s.next)
	}
}

func (s *statusOutput) facts() *term.Table {
	table := &term.Table{Indent: "  "}
	row := func(label string, value any) {
		if value != "" {
			table.Row(term.Faint.Of(label+":"), value)
		}
	}
	row("Health", s.healthText())
	row("Revision", fmt.Sprintf("%d, %s, %s", s.Revision, s.Status, ago(s.Updated)))
	row("Note", s.Message)
	row("Run by", runBy(s.Driver))
	if s.Package != s.Name {
		row("Package", s.Package)
	}
	if from := cmp.Or(s.Origin.Location, s.Origin.Catalog); from != "" {
		row("Source", fmt.Sprintf("%s (%s)", from, s.Origin.Format))
	}
	row("Channel", s.Origin.Channel)
	row("Held to", s.Origin.Range)
	if s.Origin.Format == release.FormatBundle {
		row("Watches", cmp.Or(strings.Join(s.Watch, ", "), "all namespaces"))
	}
	row("Depends on", s.names(s.DependsOn))
	row("Needed by", s.names(s.NeededBy))
	for _, certificate := range s.Certificates {
		row("Certificate", certificate.Secret.Name+" expires on "+certificate.Expires.Format(time.DateOnly))
	}
	row("Upgrade", strings.Join(s.Upgrades, ", then "))
	return table
}

func (s *statusOutput) names(ids []release.ID) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = strings.TrimPrefix(id.String(), s.Namespace+"/")
	}
	return strings.Join(names, ", ")
}

func troubleOf(object *plan.ObjectStanding) string {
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
