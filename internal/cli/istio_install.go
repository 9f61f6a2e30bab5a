package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/door/istio"
	"github.com/davit-k8s/davit/internal/finding"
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
			ctx := cmd.Context()
			request, warnings, err := a.istioRequest(cmd, &flags)
			if err != nil {
				return err
			}
			return a.change(&change, func(c *changer) error {
				return c.changeIstio(ctx, func(door *istio.Door) (*istio.Change, error) {
					setup, err := door.Configure(ctx, request, flags.source)
					if err == nil {
						setup, err = door.Inherit(ctx, setup, change.adopt)
					}
					if err != nil {
						return nil, err
					}
					// The charts may fail on invalid values, with a worse message.
					setup.Findings = flags.forced(append(setup.Findings, warnings...))
					if err := setup.Findings.Waive(finding.Waivers(change.allow), false).Err(); err != nil {
						return nil, err
					}
					install, err := door.Install(ctx, setup)
					if err != nil {
						return nil, err
					}
					install.Findings = flags.forced(install.Findings)
					return install, nil
				})
			})
		},
	}
	flags.add(cmd.Flags())
	change.addForInstall(cmd)
	addIstioYesFlag(cmd, &change)
	cmd.Flags().DurationVar(&change.timeout, "readiness-timeout", change.timeout, "The same as --timeout")
	acceptFlags(cmd, map[string]string{"verify": ""})
	return cmd
}
