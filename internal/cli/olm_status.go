package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
)

func (a *app) olmStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the health of the controller, the package server and the catalogs",
		Example: "  davit olm status -o json | jq .healthy",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.olmStatus(cmd.Context()) },
	}
}

func (a *app) olmStatus(ctx context.Context) error {
	cluster, err := a.cluster()
	if err != nil {
		return err
	}
	result, err := cluster.OLMStatus(ctx, a.output == outputText)
	if err != nil {
		return err
	}
	result.Findings = a.worded(result.Findings)
	return a.print(result, func(w *term.Writer) {
		a.printStatus(w, result.InstallStatus)
		if result.NoPods {
			w.Printf("\nNo pod runs the controller. Unless it runs elsewhere, start it with: %s controller\n", a.self)
		}
		if len(result.Catalogs) > 0 {
			table := term.NewTable("KIND", "NAMESPACE", "CATALOG", "STATE", "MESSAGE")
			for _, row := range result.Catalogs {
				table.Row(row.Kind, row.Namespace, row.Name, row.State, row.Message)
			}
			w.Printf("\n")
			w.Table(table)
		}
	})
}
