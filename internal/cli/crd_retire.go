package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/ops"
)

type crdRetireFlags struct {
	crdVersionFlags
	until, auditLog string
	since           daysFlag
}

func (a *app) crdRetireCommand() *cobra.Command {
	flags := crdRetireFlags{since: daysFlag(ops.DefaultSince)}
	cmd := &cobra.Command{
		Use:   "retire CRD VERSION",
		Short: "Remove a version from a CRD, in the safe order",
		Long: `Show who still uses a version, and then:

  1. mark it deprecated                (--until deprecated stops here)
  2. migrate the objects stored in it
  3. repair managedFields
  4. stop serving it                   (--until unserved stops here)
  5. remove it, and the conversion webhook once nothing needs that

A client that wrote the version within --since blocks steps 2 to 5, and so does
whatever still names it, such as a Helm release. Steps that are done are
skipped, so the command can be run again weeks later. With --repair it also
heals Helm releases that name a version which has gone already.`,
		Example: `  # Warn its clients today
  davit crd retire widgets.example.com v1alpha1 --until deprecated

  # Finish next month, if nobody has written it for two weeks
  davit crd retire widgets.example.com v1alpha1 --since 14d --audit-log audit.log`,
		Args:              exactArgs("CRD", "VERSION"),
		ValidArgsFunction: a.completeCRDs(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(ops.RetirementStages(), flags.until) {
				return usagef("--until takes deprecated, unserved or removed")
			}
			return a.crdRetire(cmd.Context(), &flags, args[0], args[1])
		},
	}
	flags.add(cmd, "The `version` to move storage to (default: the newest other, if VERSION is the storage version)")
	cmd.Flags().StringVar(&flags.until, "until", "removed", "The `stage` to stop at: deprecated, unserved or removed")
	cmd.Flags().Var(&flags.since, "since", "How long ago a write of the version still blocks, such as 36h or 14d")
	addAuditLogFlag(cmd, &flags.auditLog)
	flags.addForVersions(cmd)
	completeFlag(cmd, "until", cobra.FixedCompletions(ops.RetirementStages(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) crdRetire(ctx context.Context, flags *crdRetireFlags, name, version string) error {
	migration, err := flags.request(name)
	if err != nil {
		return err
	}
	request := ops.RetirementRequest{MigrationRequest: migration, Version: version, Until: flags.until, Since: time.Duration(flags.since), AuditLog: flags.auditLog}
	return a.change(ctx, &flags.changeFlags, operation{
		plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
			return c.PlanCRDRetirement(ctx, request, o)
		},
		show: func(w *term.Writer, p *ops.Plan) {
			if p.Clients != nil {
				printClients(w, "Clients of "+version, p.Clients, p.Limits)
				w.Printf("\n")
			}
			printMigrations(w, p)
		},
		question: "Go ahead?",
		done: func(p *ops.Plan) string {
			if slices.ContainsFunc(p.Changes, func(c ops.Change) bool { return c.Action == ops.ActionConvert }) {
				return describeMigrations(p)
			}
			return fmt.Sprintf("Version %s of %s is %s.", version, p.Changes[0].Name, flags.until)
		},
	})
}

// daysFlag is a duration that may also be given in days.
type daysFlag time.Duration

const day = 24 * time.Hour

func (f *daysFlag) Type() string { return "duration" }

func (f *daysFlag) String() string {
	if d := time.Duration(*f); d%day != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(*f)/day)
}

func (f *daysFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * day //nolint:gosec // 16 bits of days fit
	}
	if err != nil || d < 0 {
		return errors.New("give a duration such as 90m, 36h or 14d")
	}
	*f = daysFlag(d)
	return nil
}
