package resolve

import (
	"cmp"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// Policy is the caller's order of preference: Newest, Subscription or Extension.
type Policy interface {
	// roots returns the bundles that would do for the request, best first, or why there is none.
	roots(w *world, listings []*listing) ([]candidate, finding.List)
	// order returns the bundles of some packages of one catalog, best first, for a dependency.
	order(listings []*listing) []candidate
	// exclusive means that the requested bundle may not share its package or an API with an install.
	exclusive() bool
}

// Newest is the command line's policy: the first catalog, its default channel
// before the others, and there the newest version that is not deprecated.
type Newest struct{}

func (p Newest) roots(w *world, listings []*listing) ([]candidate, finding.List) {
	if len(w.Channels) == 0 && w.Version == "" && w.current != nil {
		// An install stays in its channel unless it is told otherwise.
		if own := w.current.install.Origin.Channel; own != "" && len(listings) > 0 && listings[0].Channel(own) != nil {
			w.Channels = []string{own}
		}
	}
	for _, l := range listings {
		all := p.order([]*listing{l})
		if len(w.Channels) > 0 {
			all = undeprecatedFirst(l.newestFirst(l.channels(w.Channels)))
		}
		if w.current != nil {
			// Going back is the last resort, even from a version that has been deprecated.
			slices.SortStableFunc(all, func(a, b candidate) int {
				return falseFirst(a.Version.LT(w.current.Version), b.Version.LT(w.current.Version))
			})
		}
		// A later catalog never stands in for a package that an earlier one offers.
		if allowed := w.allowed(all); len(allowed) > 0 {
			return allowed, nil
		}
	}
	return nil, nil
}

func (Newest) order(listings []*listing) []candidate {
	var defaults, others []candidate
	for _, l := range listings {
		defaults = append(defaults, l.newestFirst(l.channels([]string{l.DefaultChannel}))...)
		others = append(others, l.newestFirst(l.Channels)...)
	}
	return distinct(slices.Concat(undeprecatedFirst(defaults), undeprecatedFirst(others)))
}

// exclusive is false because the plan judges who owns a CRD, and can name it.
// Judging here would pick an old version that happens to lack the CRD.
func (Newest) exclusive() bool { return false }

func undeprecatedFirst(candidates []candidate) []candidate {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return falseFirst(a.Deprecation != "", b.Deprecation != "") })
	return candidates
}

func (w *world) allowed(candidates []candidate) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !w.versions(c.Version) })
}

// successors returns the bundles that an edge in one of the channels leads to from the current install.
func (w *world) successors(l *listing, channels []*catalog.Channel) map[candidate]bool {
	found := map[candidate]bool{}
	for _, c := range channels {
		for _, e := range c.Entries {
			if n := l.nodes[e.Name]; n != nil && e.Follows()(w.current.Name, w.current.Version) {
				found[candidate{n, c.Name}] = true
			}
		}
	}
	return found
}

func (w *world) stay() candidate { return candidate{w.current, w.current.install.Origin.Channel} }

// Subscription is OLM v0's policy: the order of a channel from its head, and one
// edge at a time. Request.Catalogs is sorted by priority, own namespace and name.
type Subscription struct {
	// Catalog is the Name of the one that the package must come from.
	Catalog string
	// StartingCSV is the bundle of a first install, if not the head.
	StartingCSV string
	// NeedsNoEdge, if set, is true of a newer version that may follow the installed one with no edge.
	NeedsNoEdge func(version string) bool
}

func (p Subscription) roots(w *world, listings []*listing) ([]candidate, finding.List) {
	at := slices.IndexFunc(listings, func(l *listing) bool { return w.Catalogs[l.catalog].Name() == p.Catalog })
	if at < 0 {
		if len(listings) == 0 {
			return nil, nil
		}
		return nil, finding.List{PackageNotFound.On(w.Package, "catalog %s has no package %s", p.Catalog, w.Package).
			WithFix("Name the catalog that has it: %s.", w.Catalogs[listings[0].catalog].Name())}
	}
	l := listings[at]
	channels := l.channels(w.Channels)
	if len(channels) == 0 {
		return nil, w.notOffered([]*listing{l})
	}
	if w.current == nil && p.StartingCSV != "" {
		return p.start(w, l, channels)
	}
	var chain []candidate
	for _, c := range channels {
		part, err := l.fromHead(c)
		if err != nil {
			return nil, finding.List{ChannelInvalid.On(w.Package, "%v", err).At(c.Place.File, c.Place.Line).
				WithFix("Choose another channel, or ask the publisher to fix this one.")}
		}
		chain = append(chain, part...)
	}
	if w.current != nil {
		next := w.successors(l, channels)
		// Edges are followed for as long as there are any.
		stalled := len(next) == 0
		for _, c := range chain {
			if stalled && p.NeedsNoEdge != nil && c.Version.GT(w.current.Version) && p.NeedsNoEdge(c.Version.String()) {
				next[c] = true
			}
		}
		return append(distinct(p.nextHops(w, chain, next)), w.stay()), nil
	}
	return distinct(w.allowed(chain)), nil
}

// start takes any entry of the channels, so a manifest goes on working after its bundle has been skipped.
func (p Subscription) start(w *world, l *listing, channels []*catalog.Channel) ([]candidate, finding.List) {
	entries := l.newestFirst(channels)
	if i := slices.IndexFunc(entries, func(c candidate) bool { return c.Name == p.StartingCSV }); i >= 0 {
		return w.allowed(entries[i : i+1]), nil
	}
	return nil, finding.List{VersionNotFound.On(w.Package, "startingCSV %s is not in %s",
		p.StartingCSV, channelsText(channels)).WithFix("Choose one of %s.", bundlesText(entries))}
}

// nextHops keeps the successors that are allowed, or lie on the way to a version that is.
func (Subscription) nextHops(w *world, chain []candidate, successors map[candidate]bool) []candidate {
	allowed := w.allowed(chain)
	return slices.DeleteFunc(chain, func(c candidate) bool {
		return !successors[c] || !slices.ContainsFunc(allowed, func(goal candidate) bool { return goal.Compare(c.Bundle) >= 0 })
	})
}

func (l *listing) fromHead(c *catalog.Channel) ([]candidate, error) {
	entries, err := c.Chain()
	var chain []candidate
	for _, e := range entries {
		if n := l.nodes[e.Name]; n != nil {
			chain = append(chain, candidate{n, c.Name})
		}
	}
	return chain, err
}

func (Subscription) order(listings []*listing) []candidate {
	var defaults, others []candidate
	for _, l := range listings {
		for _, c := range l.Channels {
			// A channel that has no order offers nothing.
			chain, _ := l.fromHead(c)
			if c.Name == l.DefaultChannel {
				defaults = append(defaults, chain...)
			} else {
				others = append(others, chain...)
			}
		}
	}
	return distinct(slices.Concat(defaults, others))
}

func (Subscription) exclusive() bool { return true }

// Extension is OLM v1's policy: the highest version, from the catalog of the
// highest priority. Request.Catalogs is sorted by priority, for dependencies.
type Extension struct {
	// SelfCertified allows any change of version. Otherwise it takes an edge.
	SelfCertified bool
	// Priority is each catalog's, by Name. The default is 0.
	Priority map[string]int32
	// NeedsNoEdge is as for a Subscription.
	NeedsNoEdge func(version string) bool
}

func (p Extension) roots(w *world, listings []*listing) ([]candidate, finding.List) {
	if len(w.Catalogs) == 0 && w.current != nil && w.versions(w.current.Version) {
		return []candidate{w.stay()}, nil
	}
	var offers [][]candidate
	for _, l := range listings {
		if found := p.offered(w, l); len(found) > 0 {
			offers = append(offers, found)
		}
	}
	if len(offers) == 0 {
		return nil, p.noSuccessor(w, listings)
	}
	name := func(offer []candidate) string { return w.Catalogs[offer[0].catalog()].Name() }
	better := func(a, b []candidate) int {
		return cmp.Or(falseFirst(a[0].Deprecation != "", b[0].Deprecation != ""), cmp.Compare(p.Priority[name(b)], p.Priority[name(a)]))
	}
	slices.SortStableFunc(offers, better)
	var tied []string
	for _, offer := range offers {
		if better(offers[0], offer) == 0 {
			tied = append(tied, name(offer))
		}
	}
	if len(tied) > 1 {
		slices.Sort(tied)
		return nil, finding.List{CatalogsTied.On(w.Package, "found bundles for package %q in multiple catalogs with the same priority %v", w.Package, tied).
			WithFix("Raise one catalog's priority, or select one.")}
	}
	return offers[0], nil
}

func (p Extension) offered(w *world, l *listing) []candidate {
	channels := l.channels(w.Channels)
	found := undeprecatedFirst(w.allowed(l.newestFirst(channels)))
	if w.current == nil || p.SelfCertified {
		return found
	}
	next := map[*node]bool{}
	for c := range w.successors(l, channels) {
		next[c.node] = true
	}
	return slices.DeleteFunc(found, func(c candidate) bool {
		return !next[c.node] && c.Version.String() != w.current.Version.String() && (p.NeedsNoEdge == nil || !p.NeedsNoEdge(c.Version.String()))
	})
}

// noSuccessor explains the case where versions are allowed, and only an edge is wanting.
func (Extension) noSuccessor(w *world, listings []*listing) finding.List {
	for _, l := range listings {
		if allowed := w.allowed(l.newestFirst(l.channels(w.Channels))); len(allowed) > 0 {
			w.unreachable = allowed[0].Version.String()
			return finding.List{UpgradeEdgeMissing.On(w.Package, "no edge leads from the installed %s to any of %s", w.current, versionsText(allowed)).
				WithFix("Allow a version that follows it, or set upgradeConstraintPolicy to SelfCertified.").Or("Or add %s.", UpgradeEdgeMissing.Allow(""))}
		}
	}
	return nil
}

func (Extension) order(listings []*listing) []candidate {
	var all []candidate
	for _, l := range listings {
		all = append(all, l.newestFirst(l.channels(nil))...)
	}
	return undeprecatedFirst(all)
}

func (Extension) exclusive() bool { return true }
