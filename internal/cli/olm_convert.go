package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/door/olmv1/convert"
	"github.com/davit-k8s/davit/internal/finding"
)

func (a *app) olmConvertCommand() *cobra.Command {
	var allow waiversFlag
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
			return a.convertOLM(cmd.Context(), args, allow)
		},
	}
	allow.add(cmd)
	return cmd
}

func (a *app) convertOLM(ctx context.Context, locations []string, allow waiversFlag) error {
	namespace, err := a.namespace()
	if err != nil {
		return err
	}
	var objects []*unstructured.Unstructured
	for _, location := range locations {
		files, err := a.fetcher().Open(ctx, location)
		if err != nil {
			return err
		}
		data, err := files.Bytes()
		if err != nil {
			return err
		}
		more, err := convert.Read(location, data)
		if err != nil {
			return err
		}
		objects = append(objects, more...)
	}
	converted, found, err := convert.Objects(objects, namespace)
	if err != nil {
		return err
	}
	if found = allow.waive(found); found.Err() != nil {
		return &finding.Refusal{Findings: found}
	}
	printFindings(a.log, found)
	return a.printObjects(converted)
}
