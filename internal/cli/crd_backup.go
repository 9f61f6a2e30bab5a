package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
)

func (a *app) crdBackupCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "backup CRD... --to FILE",
		Short: "Save CRDs and all their objects to a file",
		Long: `Save CRDs with their objects and status. The file appears whole or not at all,
and only you can read it. An existing file is never replaced: if FILE is taken,
the backup gets the next free number, as in widgets.2.jsonl.`,
		Example:           `  davit crd backup widgets.example.com gadgets.example.com --to shop.jsonl`,
		Args:              someArgs("CRD"),
		ValidArgsFunction: a.completeCRDs(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			if file == "" || file == "-" {
				return usagef("name the file to write with --to FILE")
			}
			return a.crdBackup(cmd.Context(), args, file)
		},
	}
	cmd.Flags().StringVar(&file, "to", "", "The `file` to write")
	return cmd
}

func (a *app) crdBackup(ctx context.Context, names []string, file string) error {
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	summary, err := cluster.BackUpCRDs(ctx, names, file)
	if err != nil {
		return err
	}
	summary.Findings = a.worded(summary.Findings)
	printFindings(a.log, summary.Findings)
	return a.print(summary, func(w *term.Writer) { w.Printf("%s\n", summary.String()) })
}
