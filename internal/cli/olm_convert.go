package cli

import (
	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/finding"
)

func (a *app) olmConvertCommand() *cobra.Command {
	var allow finding.Waivers
	cmd := &cobra.Command{
		Use:   "convert FILE...",
		Short: "Rewrite OLM v0 manifests as ClusterExtensions and ClusterCatalogs",
		Long: `Print the files' objects, with Subscriptions, OperatorGroups, CatalogSources and
the early v1alpha1 kinds rewritten for OLM v1. It needs no cluster, and changes
no file. What has no equivalent is reported.

Each ClusterExtension takes over the v0 install of its package as it runs,
whether it is synced before or after the Subscription is pruned.`,
		Example: "  davit olm convert subscription.yaml group.yaml catalog.yaml > extension.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("name at least one FILE, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			namespace, err := a.namespace()
			if err != nil {
				return err
			}
			return a.printManifests(a.ops().ConvertOLM(cmd.Context(), args, namespace, allow))
		},
	}
	addAllowFlag(cmd, &allow)
	return cmd
}
