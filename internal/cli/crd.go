package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) crdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "crd",
		Short: "Check, convert, migrate, retire, back up and delete CRDs",
		Long: `Look after CustomResourceDefinitions and the objects stored under them. These
commands work on any CRD, whoever installed it.`,
		Example: `  # Which CRDs need attention, and what to do about each
  davit crd status

  # What a release would do to the objects in this cluster
  davit crd check ./manifests`,
	}
	cmd.AddCommand(
		a.crdCheckCommand(),
		a.crdStatusCommand(),
		a.crdConvertCommand(),
		a.crdMigrateCommand(),
		a.crdRetireCommand(),
		a.crdBackupCommand(),
		a.crdRestoreCommand(),
		a.crdDeleteCommand(),
	)
	return cmd
}

// completeCRDs completes the first argument with a CRD's name. Later ones are
// its versions if thenVersion is set, and else more CRDs.
func (a *app) completeCRDs(thenVersion bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		cluster, err := a.cluster()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if len(args) == 0 || !thenVersion {
			return cluster.CRDNames(ctx), cobra.ShellCompDirectiveNoFileComp
		}
		if len(args) == 1 {
			return cluster.CRDVersions(ctx, args[0]), cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}
