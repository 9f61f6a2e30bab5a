package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) olmInstallCommand() *cobra.Command {
	var f olmFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade the controller, the package server and OLM's APIs",
		Long: `Install OLM's CRDs, davit's controller and package server, the namespaces olm and
operators with their OperatorGroups, and the catalog of OperatorHub.io. Run it
again, with all the flags that you want, to upgrade or to change a setting.`,
		Example: `  davit olm install

  # With no published image and no Docker: make one from this binary
  davit olm install --push-image registry.example.com/tools/davit:dev

  # With no way to the internet
  davit olm install --image registry.example.com/tools/davit:v1 --no-default-catalog \
    --mirror-settings davit-mirror/settings.yaml --pull-secret config.json --signature-policy cosign.pub`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := f.request()
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), &flags, operation{plan: func(ctx context.Context, c *ops.Cluster, o ops.Options) (*ops.Plan, error) {
				return c.PlanOLMInstall(ctx, request, o)
			}})
		},
	}
	f.add(cmd.Flags())
	f.addPush(cmd.Flags())
	flags.addForSource(cmd)
	return cmd
}

func (a *app) olmManifestsCommand() *cobra.Command {
	var f olmFlags
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print what olm install would apply",
		Long: `Print the objects of "davit olm install" as a YAML stream, for kubectl or for Git.
It needs no cluster, and the same flags give the same output.`,
		Example: "  davit olm manifests --image registry.example.com/tools/davit:v1 > olm.yaml",
		Args:    exactArgs(),
		RunE: func(*cobra.Command, []string) error {
			request, err := f.request()
			if err != nil {
				return err
			}
			return a.printManifests(a.ops().RenderOLM(request))
		},
	}
	f.add(cmd.Flags())
	return cmd
}
