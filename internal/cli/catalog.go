package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/prose"
)

func (a *app) catalogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "catalog",
		Short: "Build, check, draw and serve catalogs",
		Example: `  davit catalog build ./operators --out ./catalog --push registry.example.com/acme/catalog:latest
  davit catalog serve ./catalog --grpc localhost:50051`,
	}
	cmd.AddCommand(a.catalogBuildCommand(), a.catalogLintCommand(), a.catalogGraphCommand(), a.catalogServeCommand())
	return cmd
}

// printCatalogFindings keeps each part on its line, so that a name in a catalog cannot pose as a finding or a fix.
func printCatalogFindings(w *term.Writer, findings finding.List) {
	flat := slices.Clone(findings)
	for i := range flat {
		for _, text := range []*string{&flat[i].Object, &flat[i].File, &flat[i].Cause, &flat[i].Fix} {
			*text = term.OneLine(*text)
		}
	}
	printFindings(w, flat)
}

func (a *app) catalogBuildCommand() *cobra.Command {
	var request ops.BuildRequest
	cmd := &cobra.Command{
		Use:   "build DIR|TEMPLATE|IMAGE... --out DIR",
		Short: "Make a file-based catalog from bundles, package manifests or a template",
		Long: `Write a file-based catalog, one file for each package. The same input gives the
same bytes. The input is a tree of bundle directories or of package manifests,
one of opm's basic or semver templates, or bundle images. A bundle of a tree that
cannot be read is left out, with a warning.

With --push, each bundle of a tree becomes an image in the same repository, the
catalog names those by digest, and it is pushed too. No Docker is needed. Without
it, the catalog holds their manifests, so it installs with no registry.`,
		Example: `  davit catalog build ./operators --out ./catalog
  davit catalog build ./operators --out ./catalog --push registry.example.com/acme/catalog:latest
  davit catalog build semver.yaml --out ./catalog
  davit catalog build registry.example.com/acme/bundle:v1.0.0 registry.example.com/acme/bundle:v1.1.0 --out ./catalog`,
		Args: someArgs("the input"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.buildCatalog(cmd.Context(), args, request) },
	}
	cmd.Flags().StringVar(&request.Out, "out", "", "The `folder` to write: a new one, or the result of an earlier build")
	cmd.Flags().StringVar(&request.Push, "push", "", "Publish the bundles, and the catalog as this `image`")
	return cmd
}

func (a *app) buildCatalog(ctx context.Context, inputs []string, request ops.BuildRequest) error {
	if request.Inputs = inputs; request.Out == "" {
		return usagef("--out is required: the folder to write the catalog to")
	}
	result, err := a.ops().BuildCatalog(ctx, request)
	if result != nil {
		result.Findings = a.worded(result.Findings)
	}
	if result != nil && (err != nil || a.output == outputText) {
		printCatalogFindings(a.log, result.Findings)
	}
	if err != nil {
		return err
	}
	return a.print(result, func(w *term.Writer) {
		w.Printf("Wrote %s with %s to %s.\n", prose.Count(result.Packages, "package"), prose.Count(result.Bundles, "bundle"), request.Out)
		if result.Image != "" {
			w.Printf("Pushed %s as %s\n", request.Push, result.Image)
		}
	})
}
