package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "history NAME",
		Short:             "List an install's last ten revisions",
		Example:           "  davit history etcd -n data",
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.history(cmd.Context(), args[0]) },
	}
}

func (a *app) history(ctx context.Context, name string) error {
	id, err := a.installID(name)
	if err != nil {
		return err
	}
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	history, err := cluster.History(ctx, id)
	if err != nil {
		return err
	}
	table := term.NewTable("REVISION", "VERSION", "OPERATION", "STATUS", "TIME", "MANAGED BY", "NOTE")
	table.Compact, table.Clip = true, true
	for _, rev := range history.Revisions {
		table.Row(rev.Revision, cmp.Or(rev.Version, "-"), rev.Operation, statusText(rev.Status), rev.Time.Local().Format(time.DateTime), managedBy(rev.Manager), rev.Message)
	}
	return a.print(history, func(w *term.Writer) { w.Table(table) })
}
