package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/suggest"
)

func (a *app) crdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "crd",
		Short: "Check, migrate, retire, back up and delete CRDs",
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
		a.crdMigrateCommand(),
		a.crdRetireCommand(),
		a.crdBackupCommand(),
		a.crdRestoreCommand(),
		a.crdDeleteCommand(),
	)
	return cmd
}

// liveCRD reads the CRD that the user named.
func liveCRD(ctx context.Context, client *kube.Client, name string) (*versions.CRD, error) {
	name = strings.TrimPrefix(name, "crd/")
	crd, err := migrate.Get(ctx, client, name)
	if !apierrors.IsNotFound(err) {
		return crd, err
	}
	names := crdNames(ctx, client)
	near := slices.DeleteFunc(slices.Clone(names), func(full string) bool { return !strings.HasPrefix(full, strings.ToLower(name)) })
	if closest := suggest.Nearest(name, names); len(near) == 0 && closest != "" {
		near = []string{closest}
	}
	if len(near) == 0 || len(near) > 3 {
		return nil, fmt.Errorf("the cluster has no CRD %s\nTo list them: davit crd status", name)
	}
	return nil, fmt.Errorf("the cluster has no CRD %s\nDid you mean %s?", name, strings.Join(near, " or "))
}

func liveCRDs(ctx context.Context, client *kube.Client, names []string) ([]*versions.CRD, error) {
	var crds []*versions.CRD
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		crd, err := liveCRD(ctx, client, name)
		if err != nil {
			return nil, err
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

// crdNames is for hints, so it gives none where the CRDs cannot be listed.
func crdNames(ctx context.Context, client *kube.Client) []string {
	list, err := client.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Name
	}
	return names
}

// completeCRDs completes the first argument with a CRD's name. Later ones are
// its versions if thenVersion is set, and else more CRDs.
func (a *app) completeCRDs(thenVersion bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		client, err := a.client()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if len(args) == 0 || !thenVersion {
			return crdNames(ctx, client), cobra.ShellCompDirectiveNoFileComp
		}
		if crd, err := migrate.Get(ctx, client, args[0]); err == nil && len(args) == 1 {
			return versions.Names(crd), cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

func someCRDs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("CRD is missing\nUsage: %s", cmd.UseLine())
	}
	return nil
}
