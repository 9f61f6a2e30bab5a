package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// noCatalog is the catalog index of a bundle that is installed, or was handed in.
const noCatalog = -1

// node is a bundle as the search sees it: on offer, or installed.
type node struct {
	*catalog.Bundle
	from    *listing
	install *release.Info
	offers  []catalog.Offer

	// needs and unreadable are set by world.needsOf.
	needs      []*need
	unreadable error
	parsed     bool

	// chosen is true while the bundle is among the search's choices.
	chosen bool
}

func (n *node) String() string { return n.Package + " " + n.Version.String() }

func (n *node) catalog() int {
	if n.from == nil {
		return noCatalog
	}
	return n.from.catalog
}

func (n *node) withdrawn() bool {
	return slices.ContainsFunc(n.Properties, func(p release.Property) bool { return p.Type == catalog.PropertyDeprecated })
}

// counts reports whether an installed node can meet a need in the namespace.
func (n *node) counts(namespace string) bool {
	return n.install.Namespace == namespace || n.install.Serves(namespace)
}

func installedNode(info release.Info) *node {
	// A version that is not semantic, as plain manifests may have, counts as 0.0.0.
	version, _ := semver.ParseTolerant(info.Version)
	return &node{
		Bundle:  &catalog.Bundle{Name: info.Origin.Bundle, Package: info.Package, Version: version, Properties: info.Properties},
		install: &info,
		offers:  catalog.Offers(info.Properties),
	}
}

// candidate is a bundle, and the channel through which it would come.
type candidate struct {
	*node
	channel string
}

// listing is a package in one catalog.
type listing struct {
	*catalog.Package
	catalog int
	nodes   map[string]*node
}

// channels returns the named channels that exist; for no names all, the default first.
func (l *listing) channels(names []string) []*catalog.Channel {
	var channels []*catalog.Channel
	for _, c := range l.Channels {
		switch {
		case len(names) > 0 && !slices.Contains(names, c.Name):
		case c.Name == l.DefaultChannel:
			channels = slices.Insert(channels, 0, c)
		default:
			channels = append(channels, c)
		}
	}
	return channels
}

// newestFirst returns the bundles of some channels, each through the first that has it.
func (l *listing) newestFirst(channels []*catalog.Channel) []candidate {
	var found []candidate
	for _, c := range channels {
		for _, b := range l.BundlesOf(c) {
			found = append(found, candidate{l.nodes[b.Name], c.Name})
		}
	}
	found = distinct(found)
	slices.SortStableFunc(found, func(a, b candidate) int { return b.Compare(a.Bundle) })
	return found
}

func distinct(candidates []candidate) []candidate {
	seen := make(map[*node]bool, len(candidates))
	return slices.DeleteFunc(candidates, func(c candidate) bool {
		repeated := seen[c.node]
		seen[c.node] = true
		return repeated
	})
}

type listingKey struct {
	catalog int
	name    string
}

type optionsKey struct {
	need *need
	home int
}

// options is what the catalogs offer for one need, best first.
type options struct{ candidates []candidate }

// world is what one call has learned from the catalogs. It is not safe for concurrent use.
type world struct {
	Request
	versions versionRange
	// current is the install being changed, or nil; others is the rest.
	current *node
	others  []*node

	listings map[listingKey]*listing
	needs    map[string]*need
	options  map[optionsKey]*options
	// effort is spent by every search of the call.
	effort int
	// unreachable is for the Result.
	unreachable string
}

func newWorld(req Request) (*world, error) {
	versions, err := parseVersions(req.Version)
	if err != nil {
		return nil, err
	}
	if req.Policy == nil {
		req.Policy = Newest{}
	}
	w := &world{
		Request: req, versions: versions,
		listings: map[listingKey]*listing{}, needs: map[string]*need{}, options: map[optionsKey]*options{},
	}
	for _, info := range req.Installed {
		switch {
		case info.ID != req.ID:
			w.others = append(w.others, installedNode(info))
		case info.Package == req.Package:
			w.current = installedNode(info)
		}
	}
	// The nearest install meets a need, whatever order they were listed in.
	slices.SortFunc(w.others, func(a, b *node) int {
		return cmp.Or(
			falseFirst(a.install.Namespace != req.ID.Namespace, b.install.Namespace != req.ID.Namespace),
			cmp.Compare(a.install.Namespace, b.install.Namespace), cmp.Compare(a.install.Name, b.install.Name))
	})
	return w, nil
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

// listing returns nil if the catalog lacks the package.
func (w *world) listing(ctx context.Context, index int, name string) (*listing, error) {
	key := listingKey{index, name}
	if l, known := w.listings[key]; known {
		return l, nil
	}
	p, err := w.Catalogs[index].Package(ctx, name)
	if errors.Is(err, catalog.ErrNoPackage) {
		w.listings[key] = nil
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look for %s in %s: %w", name, w.Catalogs[index].Name(), err)
	}
	l := &listing{Package: p, catalog: index, nodes: make(map[string]*node, len(p.Bundles))}
	for _, b := range p.Bundles {
		l.nodes[b.Name] = &node{Bundle: b, from: l, offers: catalog.Offers(b.Properties)}
	}
	w.listings[key] = l
	return l, nil
}

// listingsOf returns a package from each catalog that has it.
func (w *world) listingsOf(ctx context.Context, name string) ([]*listing, error) {
	var listings []*listing
	for i := range w.Catalogs {
		l, err := w.listing(ctx, i, name)
		if err != nil {
			return nil, err
		}
		if l != nil {
			listings = append(listings, l)
		}
	}
	return listings, nil
}

// needsOf returns the needs that can be read, and why the others cannot. Needs
// that are spelt alike are one value, so what is learned of them is shared.
func (w *world) needsOf(n *node) ([]*need, error) {
	if n.parsed {
		return n.needs, n.unreadable
	}
	n.parsed = true
	if n.Unresolvable != "" {
		n.unreadable = errors.New(n.Unresolvable)
	}
	for _, p := range n.Properties {
		key := p.Type + string(p.Value)
		parsed, known := w.needs[key]
		if !known {
			var err error
			if parsed, err = parseNeed(p); err != nil {
				n.unreadable = err
				continue
			}
			w.needs[key] = parsed
		}
		if parsed != nil && !slices.Contains(n.needs, parsed) {
			n.needs = append(n.needs, parsed)
		}
	}
	slices.SortStableFunc(n.needs, func(a, b *need) int { return cmp.Compare(a.kind, b.kind) })
	return n.needs, n.unreadable
}

// optionsFor lists what meets a need: from the dependent's own catalog, then from the others in order.
func (w *world) optionsFor(ctx context.Context, n *need, home int) (*options, error) {
	key := optionsKey{n, home}
	if o, known := w.options[key]; known {
		return o, nil
	}
	var own, others []candidate
	for i := range w.Catalogs {
		listings, err := w.listingsFor(ctx, n, i)
		if err != nil {
			return nil, err
		}
		found := slices.DeleteFunc(w.Policy.order(listings), func(c candidate) bool {
			pinned := w.Pinned[c.Package]
			return !n.metBy(c.node) || pinned != "" && pinned != c.Version.String()
		})
		if i == home {
			own = found
		} else {
			others = append(others, found...)
		}
	}
	w.options[key] = &options{slices.Concat(own, others)}
	return w.options[key], nil
}

// listingsFor returns, by name, the packages of one catalog that might meet a need.
func (w *world) listingsFor(ctx context.Context, n *need, index int) ([]*listing, error) {
	names, err := packagesFor(ctx, n, w.Catalogs[index])
	if err != nil {
		return nil, fmt.Errorf("look for %s in %s: %w", n, w.Catalogs[index].Name(), err)
	}
	var listings []*listing
	for _, name := range names {
		l, err := w.listing(ctx, index, name)
		if err != nil {
			return nil, err
		}
		if l != nil {
			listings = append(listings, l)
		}
	}
	return listings, nil
}

func packagesFor(ctx context.Context, n *need, c Catalog) ([]string, error) {
	leads := n.leads()
	if leads == nil {
		return c.Names(ctx)
	}
	var names []string
	for _, lead := range leads {
		if lead.kind == needPackage {
			names = append(names, lead.pkg)
			continue
		}
		providers, err := c.Providers(ctx, lead.offer)
		if err != nil {
			return nil, err
		}
		names = append(names, providers...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
