package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

func (a *app) upgradeCommand() *cobra.Command {
	var from sourceFlags
	var flags changeFlags
	cmd := &cobra.Command{
		Use:   "upgrade NAME",
		Short: "Move an install to the newest allowed version",
		Long: `Follow the catalog's edges to the newest allowed version, hop by hop, with the
install's recorded catalogs, channel, version range and values. Flags go over
those. Each hop is planned, shown and confirmed once the one before is ready.

An install that came from a path, URL or image is read from there again.`,
		Example: `  # See the route and the first hop, then go
  davit upgrade etcd -n data --dry-run
  davit upgrade etcd -n data

  # Cross a gap in the edges on purpose
  davit upgrade etcd -n data --version 0.9.4 --allow UpgradeEdgeMissing`,
		Args:              exactArgs("NAME"),
		ValidArgsFunction: a.completeInstalls,
		RunE: func(cmd *cobra.Command, args []string) error {
			from.Name = args[0]
			req, err := a.request(&from, "")
			if err != nil {
				return err
			}
			return a.change(&flags, func(c *changer) error { return c.upgrade(cmd.Context(), req) })
		},
	}
	from.add(cmd)
	from.addRegenerate(cmd)
	flags.addForInstall(cmd)
	return cmd
}

// upgrade takes the first hop of the way until none is left. The way is found
// anew each time, from catalogs that are read once.
func (c *changer) upgrade(ctx context.Context, req source.Request) error {
	// Before any catalog is read: a controller's install has none that the command line knows.
	if r, err := c.engine.Record(ctx, release.ID{Namespace: req.Namespace, Name: req.Name}); err == nil {
		if err := plan.GuardDoor(r, "", record.Upgrade).Waive(finding.Waivers(c.flags.allow), false).Err(); err != nil {
			return err
		}
	}
	loader, err := c.loader(ctx, c.engine, c.client, req.Namespace)
	if err != nil {
		return err
	}
	// As in Helm, it lasts for this run. Only an install records it.
	req.Adopt, c.flags.noHooks, req.NoHooks = c.flags.adopt, req.NoHooks, false
	var way *source.Upgrade
	noWait := c.flags.noWait
	for way == nil || len(way.Hops) > 1 && !c.flags.dryRun {
		err := c.carryOut(ctx, func() (_ *engine.Change, err error) {
			if way != nil {
				if err := c.refresh(ctx, loader, c.engine, c.client, req.Namespace); err != nil {
					return nil, err
				}
			}
			if way, err = loader.Upgrade(ctx, req); err != nil {
				return nil, err
			}
			// The next hop may start only once this one works.
			c.flags.noWait = noWait && len(way.Hops) == 1
			return c.planHop(ctx, way)
		})
		if err != nil {
			return err
		}
	}
	if len(c.result.Route) > 0 && !c.flags.dryRun {
		c.report(finding.Waivers(c.flags.allow).Unused(c.result.Findings))
	}
	return nil
}

func (c *changer) planHop(ctx context.Context, way *source.Upgrade) (*engine.Change, error) {
	if len(way.Hops) == 0 {
		return nil, &finding.Refusal{Findings: way.Findings}
	}
	result, err := way.Hops[0].Load(ctx)
	if err != nil {
		return nil, err
	}
	if len(way.Hops) == 1 && len(c.result.Route) == 0 {
		return c.plan(ctx, result, way.Findings)
	}

	findings, content := way.Findings, []byte(nil)
	if len(c.result.Route) == 0 {
		c.announce(way)
		later, digest, err := preview(ctx, way.Hops[1:])
		if err != nil {
			return nil, err
		}
		findings, content = slices.Concat(findings, later), digest
	} else {
		c.text().Printf("\n")
	}
	change, err := c.plan(ctx, result, findings)
	if err != nil {
		return nil, err
	}
	change.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(append(content, change.Digest...)))
	// A waiver may be meant for another hop.
	change.Findings = slices.DeleteFunc(change.Findings, func(f finding.Finding) bool { return f.Code == finding.WaiverUnused })
	return change, nil
}

func (c *changer) announce(way *source.Upgrade) {
	c.result.Route = []string{way.From}
	for _, hop := range way.Hops {
		c.result.Route = append(c.result.Route, hop.Version)
	}
	c.text().Printf("%s %s\n%s\n\n", term.Bold.Of("Route:"), strings.Join(c.result.Route, " → "),
		term.Faint.Of("Each hop is planned once the one before is ready."))
}

// preview loads the hops that cannot be planned yet, so that a bundle that is
// missing or unfit stops the run before its first write. It returns their
// blocking findings, and a digest of their content.
func preview(ctx context.Context, hops []source.Hop) (finding.List, []byte, error) {
	var blocking finding.List
	sum := sha256.New()
	for _, hop := range hops {
		result, err := hop.Load(ctx)
		if err != nil {
			return nil, nil, err
		}
		blocking = append(blocking, result.Findings.Blocking()...)
		if err := json.NewEncoder(sum).Encode(result.Releases); err != nil {
			return nil, nil, err
		}
	}
	return blocking, sum.Sum(nil), nil
}
