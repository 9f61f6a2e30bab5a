package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/ops"
)

func (a *app) istioManifestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "manifest",
		Short:   "Work with the objects of an Istio installation",
		Example: "  davit istio manifest generate --set profile=demo",
	}
	cmd.AddCommand(a.istioGenerateCommand())
	return cmd
}

func (a *app) istioGenerateCommand() *cobra.Command {
	var flags istioFlags
	var online bool
	var explain string
	cmd := &cobra.Command{
		Use:   "generate [--explain [PATH]]",
		Short: "Print the objects of an Istio installation",
		Example: `  # The objects of the demo profile
  davit istio manifest generate --set profile=demo

  # Why istiod has as many replicas as it has
  davit istio manifest generate -f istio.yaml --explain pilot.replicaCount`,
		Args: func(cmd *cobra.Command, args []string) error {
			if explain == explainAll && len(args) > 0 {
				explain, args = args[0], args[1:]
			}
			return exactArgs()(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := a.istioRequest(cmd, &flags)
			if err != nil {
				return err
			}
			if explain != "" {
				return a.printExplanation(a.ops().ExplainIstio(cmd.Context(), request, online, explainedPath(explain)))
			}
			return a.printIstioManifests(a.ops().RenderIstio(cmd.Context(), request, online))
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&online, "cluster-specific", false, "Take the Kubernetes version, the platform and the installed Istio version from the cluster")
	addExplainFlag(cmd, &explain)
	return cmd
}

// printIstioManifests is printManifests with istioctl's form of YAML.
func (a *app) printIstioManifests(m *ops.Manifests, err error) error {
	if err != nil || a.output == outputJSON {
		return a.printManifests(m, err)
	}
	a.warn(m.Findings)
	return render.Write(a.out, m.Objects)
}
