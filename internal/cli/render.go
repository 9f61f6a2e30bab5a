package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/ops"
)

// objectList is a Kubernetes List, which kubectl reads.
type objectList struct {
	APIVersion string                       `json:"apiVersion"`
	Kind       string                       `json:"kind"`
	Items      []*unstructured.Unstructured `json:"items"`
}

type renderFlags struct {
	sourceFlags
	allow   finding.Waivers
	explain string
	// installer is the account whose roles are printed in place of the objects.
	installer string
}

func (a *app) renderCommand() *cobra.Command {
	var flags renderFlags
	cmd := &cobra.Command{
		Use:   "render SOURCE [--explain [PATH]]",
		Short: "Print the objects that an install would have",
		Long: `Print the objects of SOURCE, and of its dependencies, as a YAML stream. It needs
no cluster. With -o json they come as one List.

` + sourceHelp,
		Example: `  # A bundle, with certificates from cert-manager, for a GitOps repository
  davit render ./bundle -n shop --certs cert-manager > operator.yaml

  # Only the CRDs of one version of a package
  davit render strimzi-kafka-operator --version 0.51.0 --only-crds

  # The roles for a ClusterExtension's service account
  davit render strimzi-kafka-operator -n kafka --installer-rbac installer

  # Why a value of a chart or a stack is what it is
  davit render stack.yaml --profile production --explain web.replicas`,
		Args: func(cmd *cobra.Command, args []string) error {
			if flags.explain == explainAll && len(args) == 2 {
				flags.explain, args = args[1], args[:1]
			}
			return exactArgs("SOURCE")(cmd, args)
		},
		ValidArgsFunction: a.completePackages(&flags.Catalogs),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.render(cmd.Context(), &flags, args[0]) },
	}
	flags.addWithName(cmd)
	addAllowFlag(cmd, &flags.allow)
	addExplainFlag(cmd, &flags.explain)
	cmd.Flags().StringVar(&flags.installer, "installer-rbac", "", "Print the roles that this service `account` needs in order to install it, in place of the objects")
	cmd.MarkFlagsMutuallyExclusive("installer-rbac", "explain")
	cmd.Flags().BoolVar(&flags.UpdateLock, "update-lock", false, "Choose a stack's versions afresh, and write its lock file")
	return cmd
}

func (a *app) render(ctx context.Context, flags *renderFlags, location string) error {
	source, err := a.source(&flags.sourceFlags, location)
	if err != nil {
		return err
	}
	if flags.installer != "" && len(validation.IsDNS1123Subdomain(flags.installer)) > 0 {
		return usagef("--installer-rbac takes the name of a service account in the install's namespace, not %q", flags.installer)
	}
	request := ops.RenderRequest{Source: source, Waivers: flags.allow, NamespaceGiven: *a.connection.Namespace != "", Installer: flags.installer}
	if flags.explain != "" {
		return a.printExplanation(a.ops().Explain(ctx, request, explainedPath(flags.explain)))
	}
	return a.printManifests(a.ops().Render(ctx, request))
}

// printManifests prints what an operation returns, unless that is an error.
func (a *app) printManifests(m *ops.Manifests, err error) error {
	if err != nil {
		return err
	}
	a.warn(m.Findings)
	if a.output == outputJSON {
		return a.encode(objectList{APIVersion: "v1", Kind: "List", Items: orEmpty(m.Objects)})
	}
	return manifest.Write(a.out, m.Objects...)
}
