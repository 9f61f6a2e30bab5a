package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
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
		Args:              someCRDs,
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
	client, err := a.client()
	if err != nil {
		return err
	}
	crds, err := liveCRDs(ctx, client, names)
	if err != nil {
		return err
	}
	summary, err := a.backUpCRDs(ctx, client, file, crds)
	if err != nil {
		return err
	}
	return a.print(summary, func(w *term.Writer) { w.Printf("%s\n", describeBackup(summary)) })
}

func (a *app) backUpCRDs(ctx context.Context, client *kube.Client, file string, crds []*versions.CRD) (backup.Summary, error) {
	a.log.Live(term.Plain.Of("Backing up " + prose.Count(len(crds), "CRD")))
	defer a.log.Live()
	summary, err := backup.Write(ctx, client, file, crds...)
	if err == nil && summary.File != file {
		a.log.Printf("%s exists, and is left as it is.\n", file)
	}
	printFindings(a.log, summary.Findings)
	return summary, err
}

func describeBackup(s backup.Summary) string {
	return fmt.Sprintf("Saved %s and %s to %s.", prose.Count(len(s.CRDs), "CRD"), prose.Count(s.Objects, "object"), s.File)
}
