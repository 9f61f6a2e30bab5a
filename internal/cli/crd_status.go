package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) crdStatusCommand() *cobra.Command {
	var auditLog string
	cmd := &cobra.Command{
		Use:   "status [CRD]",
		Short: "Show the versions of CRDs, who uses them, and the next step",
		Long: `Show each CRD's served, storage and stored versions, its objects, its owner, the
health of its conversion webhook, and the next step. For one CRD it also shows
the clients of each version, and what else names it. It only reads.`,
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
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	name := strings.Join(names, "")
	out, err := cluster.CRDStatus(ctx, name, auditLog)
	if err != nil {
		return err
	}
	return a.print(out, func(w *term.Writer) {
		if name != "" {
			printCRDStatus(w, out.CRDs[0], out.Limits)
		} else {
			printCRDTable(w, out.CRDs)
		}
	})
}

func printCRDTable(w *term.Writer, crds []ops.CRDStatus) {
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

func printCRDStatus(w *term.Writer, s ops.CRDStatus, limits []string) {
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
	printDependents(w, s.Dependents)
	w.Printf("\nNext step: %s\n", cmp.Or(s.Next, "none"))
}

// printDependents gives one row to each version and role, since an operator may own thousands of objects.
func printDependents(w *term.Writer, dependents []ops.CRDDependent) {
	if len(dependents) == 0 {
		return
	}
	w.Printf("\nNamed without being written:\n")
	table := term.NewTable("VERSION", "AS", "OF")
	table.Indent = "  "
	var names []string
	for i, d := range dependents {
		names = append(names, d.Name())
		if i+1 == len(dependents) || dependents[i+1].Role != d.Role || !slices.Equal(dependents[i+1].Versions, d.Versions) {
			table.Row(strings.Join(d.Versions, ","), string(d.Role), prose.Some(names, 5))
			names = nil
		}
	}
	w.Table(table)
}

func objectCount(s ops.CRDStatus) string {
	if s.Objects == nil {
		return "unknown"
	}
	return strconv.Itoa(*s.Objects)
}

func webhookHealth(s ops.CRDStatus) term.Text {
	if s.Webhook == ops.WebhookFailing {
		return term.Red.Of(string(s.Webhook))
	}
	return term.Plain.Of(string(s.Webhook))
}

func printClients(w *term.Writer, title string, clients []ops.CRDClient, limits []string) {
	if len(clients) == 0 {
		w.Printf("%s: none seen.\n", title)
	} else {
		w.Printf("%s:\n", title)
		table := term.NewTable("VERSION", "CLIENT", "DOES", "SEEN IN", "LAST", "SOURCE")
		table.Indent = "  "
		for _, c := range clients {
			seen, last := prose.Count(c.Count, "request"), "-"
			if c.Source == ops.FromManagedFields {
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
