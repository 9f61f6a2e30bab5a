package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/usage"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
)

type crdStatusOutput struct {
	CRDs []status.Status `json:"crds"`
	// Limits says what the evidence of clients cannot see.
	Limits []string `json:"limits"`
}

func (a *app) crdStatusCommand() *cobra.Command {
	var auditLog string
	cmd := &cobra.Command{
		Use:   "status [CRD]",
		Short: "Show the versions of CRDs, who uses them, and the next step",
		Long: `Show each CRD's served, storage and stored versions, its objects, its owner, the
health of its conversion webhook, and the next step. For one CRD it also shows
the clients of each version. It only reads.`,
		Example: `  davit crd status
  davit crd status widgets.example.com --audit-log /var/log/kubernetes/audit.log`,
		Args:              exactArgs("[CRD]"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.crdStatus(cmd.Context(), args, auditLog) },
	}
	addAuditLogFlag(cmd, &auditLog)
	return cmd
}

func addAuditLogFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "audit-log", "", "An API server's audit log `file`, which names readers as well as writers")
}

func (a *app) crdStatus(ctx context.Context, names []string, auditLog string) error {
	client, err := a.client()
	if err != nil {
		return err
	}
	one := len(names) == 1
	crds, err := liveCRDs(ctx, client, names)
	if !one {
		crds, err = migrate.List(ctx, client)
	}
	if err != nil {
		return err
	}
	evidence, err := gatherEvidence(ctx, client, auditLog)
	if err != nil {
		return err
	}
	out := crdStatusOutput{CRDs: make([]status.Status, len(crds)), Limits: evidence.limits}
	err = kube.EachOf(ctx, objects.MaxSweeps, crds, func(ctx context.Context, crd *versions.CRD) error {
		out.CRDs[slices.Index(crds, crd)] = status.Of(ctx, client, crd, one, evidence.traffic...)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return a.print(out, func(w *term.Writer) {
		if one {
			printCRDStatus(w, out.CRDs[0], out.Limits)
		} else {
			printCRDTable(w, out.CRDs)
		}
	})
}

// clientEvidence is what is known of clients beyond the objects' managedFields.
type clientEvidence struct {
	traffic []usage.Traffic
	limits  []string
}

func gatherEvidence(ctx context.Context, client *kube.Client, auditLog string) (clientEvidence, error) {
	var e clientEvidence
	limit := func(source usage.Source, text string) {
		e.limits = append(e.limits, fmt.Sprintf("%s: %s", source, text))
	}
	limit(usage.ManagedFields, usage.ManagedFields.Limits())
	if metrics, err := usage.FromMetrics(ctx, client); err != nil {
		limit(usage.Metrics, fmt.Sprintf("not seen: %v", err))
	} else {
		e.traffic = append(e.traffic, metrics)
		limit(usage.Metrics, usage.Metrics.Limits())
	}
	if auditLog == "" {
		limit(usage.AuditLog, "not seen; only --audit-log FILE can name readers")
		return e, nil
	}
	audit, err := usage.FromAuditLog(auditLog)
	e.traffic = append(e.traffic, audit)
	limit(usage.AuditLog, usage.AuditLog.Limits())
	if audit.Skipped > 0 {
		limit(usage.AuditLog, prose.Count(audit.Skipped, "line")+" could not be read")
	}
	return e, err
}

func printCRDTable(w *term.Writer, crds []status.Status) {
	if len(crds) == 0 {
		w.Printf("The cluster has no CRDs.\n")
		return
	}
	table := term.NewTable("NAME", "SERVED", "STORAGE", "STORED", "OBJECTS", "WEBHOOK", "OWNER", "NEXT STEP")
	for _, s := range crds {
		table.Row(s.Name, cmp.Or(strings.Join(s.Served, ","), "-"), s.Storage, strings.Join(s.Stored, ","),
			objectCount(s), webhookHealth(s), cmp.Or(s.Owner, "-"), cmp.Or(s.Next, "-"))
	}
	w.Table(table)
	for _, s := range crds {
		if s.Problem != "" {
			w.Paragraph("", s.Problem)
		}
	}
}

func printCRDStatus(w *term.Writer, s status.Status, limits []string) {
	table := term.NewTable()
	table.Row("Name:", s.Name)
	table.Row("Owner:", cmp.Or(s.Owner, "unknown"))
	table.Row("Objects:", objectCount(s))
	table.Row("Conversion webhook:", webhookHealth(s))
	if s.Terminating {
		table.Row("State:", term.Red.Of("being deleted"))
	}
	w.Table(table)
	if s.Problem != "" {
		w.Paragraph("  ", s.Problem)
	}
	w.Printf("\n")
	answer := map[bool]string{true: "yes", false: "no"}
	table = term.NewTable("VERSION", "SERVED", "STORAGE", "STORED", "DEPRECATED")
	for _, name := range s.Versions {
		table.Row(name, answer[slices.Contains(s.Served, name)], answer[name == s.Storage],
			answer[slices.Contains(s.Stored, name)], answer[slices.Contains(s.Deprecated, name)])
	}
	w.Table(table)
	w.Printf("\n")
	printClients(w, "Clients", s.Clients, limits)
	w.Printf("\nNext step: %s\n", cmp.Or(s.Next, "none"))
}

func objectCount(s status.Status) string {
	if s.Objects == nil {
		return "unknown"
	}
	return strconv.Itoa(*s.Objects)
}

func webhookHealth(s status.Status) term.Text {
	if s.Webhook == status.Failing {
		return term.Red.Of(string(s.Webhook))
	}
	return term.Plain.Of(string(s.Webhook))
}

func printClients(w *term.Writer, title string, clients []usage.Client, limits []string) {
	if len(clients) == 0 {
		w.Printf("%s: none seen.\n", title)
	} else {
		w.Printf("%s:\n", title)
		table := term.NewTable("VERSION", "CLIENT", "DOES", "SEEN IN", "LAST", "SOURCE")
		table.Indent = "  "
		for _, c := range clients {
			seen, last := prose.Count(c.Count, "request"), "-"
			if c.Source == usage.ManagedFields {
				seen = prose.Count(c.Count, "object")
			}
			if !c.Last.IsZero() {
				last = c.Last.Format(time.RFC3339)
			}
			table.Row(c.Version, cmp.Or(c.Name, "(anyone)"), c.Does(), seen, last, string(c.Source))
		}
		w.Table(table)
	}
	for _, limit := range limits {
		w.Paragraph("  ", term.Faint.Of(limit))
	}
}
