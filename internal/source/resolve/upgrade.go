package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Upgrade finds the fewest hops along a catalog's edges from the install
// req.ID to the newest allowed version that can be reached, and says why any
// newer one cannot. The path is there to take if its blocking findings are waived.
//
// Leave req.Channels empty unless the user names one: the install then stays in
// its channel, but for a req.Version that only another has. Package and Policy are ignored.
func Upgrade(ctx context.Context, req Request) (Path, error) {
	at := slices.IndexFunc(req.Installed, func(i release.Info) bool { return i.ID == req.ID })
	if at < 0 {
		return Path{}, fmt.Errorf("%s is not installed", req.ID)
	}
	req.Package, req.Policy = req.Installed[at].Package, nil
	w, err := newWorld(req)
	if err != nil {
		return Path{}, err
	}
	listings, err := w.listingsOf(ctx, w.Package)
	if err != nil {
		return Path{}, err
	}
	g := w.upgradeGraph(listings)
	if g == nil {
		refusal, err := w.notFound(ctx, listings)
		return Path{Findings: refusal}, err
	}
	path, err := g.path(ctx)
	if errors.Is(err, errTooHard) {
		return Path{Findings: finding.List{tooHard(w.current)}}, nil
	}
	if goals := g.goals(); len(goals) > 0 && !goals[0].linked {
		path.Unreachable = goals[0].Version.String()
	}
	if len(path.Hops) == 0 {
		path.Findings = append(path.Findings, g.standing()...)
	}
	return path, err
}

func (g *graph) path(ctx context.Context) (Path, error) {
	goals := g.goals()
	// A version that the user asks for and the install lacks must be reached, not just sought.
	demanded := !g.versions(g.current.Version)
	if len(goals) == 0 {
		if demanded {
			return g.downgrade(ctx)
		}
		return Path{Findings: g.excluded(g.current)}, nil
	}
	top := goals[0]
	var why finding.List
	if !top.linked {
		from, to := g.gap(top)
		why = finding.List{g.stall(from, to, top)}
		if demanded && !slices.ContainsFunc(goals, func(s *stop) bool { return s.linked }) {
			g.bridge(from, to)
		} else {
			why[0].Severity = finding.Warning
		}
	}
	if err := g.travel(ctx, goals); err != nil {
		return Path{}, err
	}
	goals = slices.DeleteFunc(goals, func(s *stop) bool { return !s.linked })
	if len(goals) == 0 {
		return Path{Findings: why}, nil
	}

	best := goals[0]
	if i := slices.IndexFunc(goals, func(s *stop) bool { return s.reached && len(g.breaks(s.node)) == 0 }); i >= 0 {
		for _, f := range g.obstacles(ctx, best) {
			f.Cause = fmt.Sprintf("the upgrade stops at %s, short of %s: %s", goals[i].Version, best.Version, f.Cause)
			why = append(why, f.As(finding.Warning))
		}
		if goals[i] == top {
			why = append(why, g.excluded(top.node)...)
		}
		return Path{Hops: goals[i].hops(), Findings: why}, nil
	}
	if i := slices.IndexFunc(goals, func(s *stop) bool { return s.reached }); i >= 0 {
		return Path{Hops: goals[i].hops(), Findings: append(why, g.breaks(goals[i].node)...)}, nil
	}
	return Path{Findings: append(why, g.obstacles(ctx, best)...)}, nil
}

// obstacles says why an upgrade cannot end at a version that edges lead to.
func (g *graph) obstacles(ctx context.Context, s *stop) finding.List {
	if s.reached {
		return g.breaks(s.node)
	}
	for s.failed == nil && len(s.refusal) == 0 {
		s = s.via
	}
	if len(s.refusal) > 0 {
		return s.refusal
	}
	return finding.List{g.explain(ctx, s.node, s.failed)}
}

func (g *graph) stall(from, to, top *stop) finding.Finding {
	cause := fmt.Sprintf("%s is installed and %s is in channel %s, but no edge leads there", g.current.Version, top.Version, top.channel)
	if from.node != g.current {
		cause += fmt.Sprintf(" from %s, where the edges end", from.Version)
	}
	return UpgradeEdgeMissing.On(g.Package, "%s: %s lacks `replaces: %s`", cause, to.Name, from.Name).
		WithFix("Ask the publisher to add it.").Or("Or cross the gap with: %s", g.ID.Command("upgrade").With(remedy.Version.Is(top.Version.String()), UpgradeEdgeMissing.Allow("")))
}

func (g *graph) downgrade(ctx context.Context) (Path, error) {
	goal := g.allowed(g.offered)[0]
	s := g.newSearch(g.others)
	picks, failed, err := s.solve(ctx, goal)
	if err != nil {
		return Path{}, err
	}
	if failed != nil {
		return Path{Findings: finding.List{g.explain(ctx, goal.node, failed)}}, nil
	}
	backwards := UpgradeEdgeMissing.On(g.Package, "%s is older than the installed %s, and no edge leads back", goal.Version, g.current.Version).
		WithFix("Return to an earlier revision with `%s`.", g.ID.Command("rollback")).Or("Or add %s.", UpgradeEdgeMissing.Allow(""))
	return Path{Hops: []Result{s.result(picks)}, Findings: append(g.breaks(goal.node), backwards)}, nil
}

// excluded notes a version newer than end that the range or the channel keeps out.
func (g *graph) excluded(end *node) finding.List {
	if newest := g.offered[0]; newest.Version.GT(end.Version) && !g.versions(newest.Version) {
		return finding.List{NewerVersionExcluded.On(g.Package, "%s is on offer, but the install is pinned to version %s", newest.Version, g.Version).
			WithFix("To move on, run: %s", g.ID.Command("upgrade").With(remedy.Version.Is(newest.Version.String())))}
	}
	if latest := g.listing.Latest(); latest != nil && latest.Version.GT(g.offered[0].Version) && latest.Version.GT(end.Version) {
		return finding.List{NewerVersionExcluded.On(g.Package, "%s is on offer in the default channel, %s", latest.Version, g.listing.DefaultChannel).
			WithFix("To move there, run: %s", g.ID.Command("upgrade").With(remedy.Channel.Is(g.listing.DefaultChannel)))}
	}
	return nil
}

// standing is what the catalog says of an install that stays as it is.
func (g *graph) standing() finding.List {
	here := g.stay()
	if n := g.listing.nodes[g.current.Name]; n != nil {
		here.node = n
	}
	return append(g.listing.deprecations(here), g.listing.Findings...)
}
