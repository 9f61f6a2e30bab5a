package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) istioInstallCommand() *cobra.Command {
	var flags istioFlags
	var change changeFlags
	cmd := &cobra.Command{
		Use:     "install",
		Aliases: []string{"apply", "upgrade"},
		Short:   "Install Istio, or change or upgrade an installation",
		Long: `Make the cluster match an IstioOperator: the profile, then what is detected in
the cluster, then each -f, then each --set. What an earlier run had and this one
lacks is removed, unless a profile or a file seems to have been left out by
mistake. An installation that istioctl made is taken over in place, and with
--adopt so is one that Helm made, with its values.`,
		Example: `  davit istio install --set profile=demo

  # A new version beside the old one
  davit istio install -f istio.yaml --version 1.30.3 --revision 1-30`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := a.istioRequest(cmd, &flags)
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &change, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanIstioInstall(ctx, request, o)
			}})
		},
	}
	flags.add(cmd.Flags())
	change.addForSource(cmd)
	addIstioYesFlag(cmd, &change)
	cmd.Flags().DurationVar(&change.Timeout, "readiness-timeout", change.Timeout, "The same as --timeout")
	acceptFlags(cmd, map[string]string{"verify": ""})
	return cmd
}
