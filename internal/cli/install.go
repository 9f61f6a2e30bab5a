package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source"
)

func (a *app) installCommand() *cobra.Command {
	var from sourceFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "install SOURCE",
		Short: "Make the cluster match a package, bundle, chart or manifests",
		Long: `Make the cluster match SOURCE: a first install, a change, or nothing. davit
resolves dependencies, shows a plan, asks, applies it and waits until it is
ready. It creates the namespace. Run again, it finishes an interrupted run.

` + sourceHelp,
		Example: `  # An operator and its dependencies, from a catalog
  davit install kuadrant-operator --catalog ./operators -n kuadrant

  # A bundle image that serves two namespaces
  davit install registry.example.com/shop/bundle:v1.2.0 --watch shop,billing

  # Review in one step of a pipeline, and apply just that in the next
  davit install ./manifests --dry-run --diff
  davit install ./manifests --expect-plan sha256:4f1c… -y`,
		Args:              exactArgs("SOURCE"),
		ValidArgsFunction: a.completePackages(&from.Catalogs),
		RunE: func(cmd *cobra.Command, args []string) error {
			req, err := a.request(&from, args[0])
			if err != nil {
				return err
			}
			return a.change(&flags, func(c *changer) error { return c.install(cmd.Context(), req) })
		},
	}
	from.addWithName(cmd)
	from.addRegenerate(cmd)
	flags.addForInstall(cmd)
	return cmd
}

func (c *changer) install(ctx context.Context, req source.Request) error {
	req.Adopt = c.flags.adopt
	return c.carryOut(ctx, func() (*engine.Change, error) {
		loader, err := c.loader(ctx, c.engine, c.client, req.Namespace)
		if err != nil {
			return nil, err
		}
		result, err := loader.Load(ctx, req)
		if errors.Is(err, source.ErrNoName) {
			return nil, usageError{err}
		}
		if err != nil {
			return nil, err
		}
		return c.plan(ctx, result, nil)
	})
}

// plan plans what a source gave, beside any other findings.
func (c *changer) plan(ctx context.Context, result *source.Result, more finding.List) (*engine.Change, error) {
	findings := slices.Concat(more, result.Findings)
	if len(result.Releases) == 0 {
		return nil, &finding.Refusal{Findings: findings}
	}
	c.loaded = result
	request := c.mindingHelm(c.flags.engineRequest(findings), result.Adopted)
	request.Read, request.Records = c.takeLookedUp(), *c.listed.Load()
	return c.engine.Plan(ctx, request, result.Releases...)
}
