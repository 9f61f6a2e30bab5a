package resolve

import (
	"cmp"
	"context"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// graph is the versions ahead of an install. Edges that lead to an older
// version are no upgrade, so it has no cycle.
type graph struct {
	*world
	listing *listing
	// offered is all that the channels contain, newest first.
	offered []candidate
	// stops is the installed version, then each newer one, oldest first.
	stops []*stop
}

// stop is a version on the way.
type stop struct {
	candidate
	edges []func(name string, version semver.Version) bool
	// before is the older stops that edges may come from, oldest first: those named, or with a range all.
	before []*stop
	// bridge is an edge that the catalog lacks and the user may allow.
	bridge *stop

	// linked means that edges lead here; reached, that every hop also resolves.
	linked, reached bool
	via             *stop
	distance        int
	// hop arrives here from via, and leaves others installed. Else failed or refusal says why not.
	hop     Result
	others  []*node
	failed  *failure
	refusal finding.List
}

func (s *stop) follows(from *stop) bool {
	return s.bridge == from || slices.ContainsFunc(s.edges, func(edge func(string, semver.Version) bool) bool {
		return edge(from.Name, from.Version)
	})
}

func (s *stop) hops() []Result {
	hops := make([]Result, s.distance)
	for ; s.via != nil; s = s.via {
		hops[s.distance-1] = s.hop
	}
	return hops
}

// upgradeGraph picks the catalog and the channels. It returns nil if none has what is asked for.
func (w *world) upgradeGraph(listings []*listing) *graph {
	origin := w.current.install.Origin
	slices.SortStableFunc(listings, func(a, b *listing) int {
		return falseFirst(w.Catalogs[a.catalog].Name() != origin.Catalog, w.Catalogs[b.catalog].Name() != origin.Catalog)
	})
	for _, l := range listings {
		choices := [][]string{w.Channels}
		if len(w.Channels) == 0 {
			choices[0] = []string{cmp.Or(origin.Channel, l.DefaultChannel)}
			if !w.versions(w.current.Version) {
				choices = append(choices, nil)
			}
		}
		for _, names := range choices {
			offered := l.newestFirst(l.channels(names))
			if len(w.allowed(offered)) > 0 || len(offered) > 0 && w.versions(w.current.Version) {
				return w.newGraph(l, names, offered)
			}
		}
	}
	if len(w.Channels) == 0 && origin.Channel != "" && w.versions(w.current.Version) {
		w.Channels = []string{origin.Channel}
	}
	return nil
}

func (w *world) newGraph(l *listing, channels []string, offered []candidate) *graph {
	// The catalog knows the installed bundle's release, and its name if the record does not.
	for _, b := range l.Bundles {
		if b.Version.String() == w.current.Version.String() && (w.current.Name == "" || w.current.Name == b.Name) {
			w.current.Name, w.current.Release = b.Name, b.Release
		}
	}
	g := &graph{world: w, listing: l, offered: offered}
	g.stops = []*stop{{candidate: w.stay(), linked: true, reached: true, others: w.others}}
	entries := map[string][]catalog.Entry{}
	for _, c := range l.channels(channels) {
		for _, e := range c.Entries {
			entries[e.Name] = append(entries[e.Name], e)
		}
	}
	places := map[string][]int{w.current.Name: {0}}
	for _, c := range slices.Backward(offered) {
		if c.Compare(w.current.Bundle) > 0 {
			s := g.newStop(c, entries[c.Name], places)
			places[c.Name], g.stops = append(places[c.Name], len(g.stops)), append(g.stops, s)
		}
	}
	g.link()
	return g
}

// newStop makes the stop that comes after those so far, whose places are given by name.
func (g *graph) newStop(c candidate, entries []catalog.Entry, places map[string][]int) *stop {
	s := &stop{candidate: c}
	var named []int
	for _, e := range entries {
		s.edges = append(s.edges, e.Follows())
		if e.SkipRange != "" {
			s.before = slices.Clip(g.stops)
		}
		for _, name := range append([]string{e.Replaces}, e.Skips...) {
			named = append(named, places[name]...)
		}
	}
	if s.before == nil {
		slices.Sort(named)
		for _, i := range slices.Compact(named) {
			s.before = append(s.before, g.stops[i])
		}
	}
	return s
}

// bridge adds an edge that the catalog lacks.
func (g *graph) bridge(from, to *stop) {
	to.bridge, to.before = from, g.stops[:slices.Index(g.stops, to)]
	g.link()
}

func (g *graph) link() {
	for _, s := range g.stops[1:] {
		for _, from := range slices.Backward(s.before) {
			if s.linked {
				break
			}
			if from.linked && s.follows(from) {
				s.linked, s.via = true, from
			}
		}
	}
}

// goals returns the versions that an upgrade may end at, best first.
func (g *graph) goals() []*stop {
	var goals []*stop
	for _, s := range slices.Backward(g.stops[1:]) {
		if g.versions(s.Version) {
			goals = append(goals, s)
		}
	}
	shunned := func(s *stop) bool { return s.Deprecation != "" || s.withdrawn() }
	slices.SortStableFunc(goals, func(a, b *stop) int { return falseFirst(shunned(a), shunned(b)) })
	return goals
}

// gap returns the one edge that would lead on to goal: from the newest version
// before it that is linked, to the oldest after that from which goal follows.
func (g *graph) gap(goal *stop) (from, to *stop) {
	leading := []*stop{goal}
	for _, s := range slices.Backward(g.stops[:slices.Index(g.stops, goal)]) {
		if from = s; s.linked {
			break
		}
		if slices.ContainsFunc(leading, func(later *stop) bool { return later.follows(s) }) {
			leading = append(leading, s)
		}
	}
	return from, leading[len(leading)-1]
}

// travel resolves the last hop of the shortest way to each version up to the goals.
func (g *graph) travel(ctx context.Context, goals []*stop) error {
	newest := slices.MaxFunc(goals, func(a, b *stop) int { return a.Compare(b.Bundle) })
	for _, s := range g.stops[1 : slices.Index(g.stops, newest)+1] {
		var via *stop
		for _, from := range s.before {
			if from.reached && (via == nil || from.distance <= via.distance) && s.follows(from) {
				via = from
			}
		}
		if via == nil {
			continue
		}
		if err := g.arrive(ctx, s, via); err != nil {
			return err
		}
	}
	return nil
}

func (g *graph) arrive(ctx context.Context, s, via *stop) error {
	search := g.newSearch(via.others)
	picks, failed, err := search.solve(ctx, s.candidate)
	if s.failed = failed; failed != nil || err != nil {
		return err
	}
	s.hop = search.result(picks)
	if s.refusal = s.hop.Findings.Blocking(); len(s.refusal) > 0 {
		return nil
	}
	s.reached, s.via, s.distance, s.others = true, via, via.distance+1, slices.Clip(via.others)
	for _, step := range s.hop.Steps[:len(s.hop.Steps)-1] {
		b := step.Bundle
		s.others = append(s.others, installedNode(release.Info{
			ID: step.ID, Package: b.Package, Version: b.Version.String(), Properties: b.Properties, DependsOn: step.DependsOn,
		}))
	}
	return nil
}
