// Package graph follows a package's upgrade edges: where each version can go,
// which are stranded, and the way from an installed one. It draws them too,
// and does no I/O.
package graph

import (
	"slices"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/source/catalog"
)

// Kind is the field of a channel's entry that makes an edge.
type Kind string

// The kinds of edge. Where several join two versions, the first of these names it.
const (
	Replaces  Kind = "replaces"
	Skips     Kind = "skips"
	SkipRange Kind = "skipRange"
)

// Graph is the upgrades of one package.
type Graph struct {
	Package string `json:"package"`
	// Channels has the default one first.
	Channels []*Channel `json:"channels"`
}

// Channel is the upgrades that a subscriber of one channel gets.
type Channel struct {
	Name       string `json:"name"`
	Default    bool   `json:"default,omitempty"`
	Deprecated bool   `json:"deprecated,omitempty"`
	// Versions is newest first, and never empty.
	Versions []*Version `json:"versions"`
	Edges    []Edge     `json:"edges"`
	Installs []Install  `json:"installs,omitempty"`

	// Tip is where upgrades should end: the newest head, else the newest version.
	Tip *Version `json:"-"`
}

// Version is a bundle in a channel.
type Version struct {
	catalog.Entry
	Version string `json:"version"`
	// Head means that no entry replaces or skips it.
	Head bool `json:"head,omitempty"`
	// Stranded means that no edges lead from it to the channel's tip.
	Stranded   bool `json:"stranded,omitempty"`
	Deprecated bool `json:"deprecated,omitempty"`

	Bundle *catalog.Bundle `json:"-"`

	inRange semver.Range
	// hops is the fewest that lead to the tip, and next is the first of them.
	hops int
	next *Version
}

// Edge is an upgrade from one bundle of a channel to another.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	Kind Kind   `json:"kind"`
}

// Install is a version in use, which the channel need not contain.
type Install struct {
	// Name is how the user knows the install. It is empty for one that is only supposed.
	Name    string `json:"name,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	Version string `json:"version"`
	// Path is the fewest hops to the tip.
	Path     []Edge `json:"path,omitempty"`
	Stranded bool   `json:"stranded,omitempty"`
}

// New returns the graph of a package.
func New(p *catalog.Package) *Graph {
	g := &Graph{Package: p.Name}
	for _, written := range p.Channels {
		if c := newChannel(p, written); c.Default {
			g.Channels = slices.Insert(g.Channels, 0, c)
		} else {
			g.Channels = append(g.Channels, c)
		}
	}
	return g
}

// Channel returns the channel of that name, or nil.
func (g *Graph) Channel(name string) *Channel {
	if i := slices.IndexFunc(g.Channels, func(c *Channel) bool { return c.Name == name }); i >= 0 {
		return g.Channels[i]
	}
	return nil
}

func newChannel(p *catalog.Package, written *catalog.Channel) *Channel {
	c := &Channel{Name: written.Name, Default: written.Name == p.DefaultChannel, Deprecated: written.Deprecation != "", Edges: []Edge{}}
	entries, heads := map[string]catalog.Entry{}, written.Heads()
	for _, e := range slices.Backward(written.Entries) {
		entries[e.Name] = e
	}
	for _, b := range p.BundlesOf(written) {
		v := &Version{Entry: entries[b.Name], Version: b.Version.String(), Head: slices.Contains(heads, b.Name), Deprecated: b.Deprecation != "", Bundle: b}
		if b.Release != "" {
			v.Version += "-" + b.Release
		}
		// A range that does not parse contains no version.
		v.inRange, _ = catalog.ParseRange(v.SkipRange)
		c.Versions = append(c.Versions, v)
	}
	c.Tip = c.Versions[max(slices.IndexFunc(c.Versions, func(v *Version) bool { return v.Head }), 0)]
	c.link()
	return c
}

// link makes the edges, and walks them back from the tip, breadth first.
func (c *Channel) link() {
	sources := map[*Version][]*Version{}
	for _, to := range c.Versions {
		to.Stranded = to != c.Tip
		for _, from := range c.Versions {
			if kind := to.edgeFrom(from.Bundle); kind != "" {
				c.Edges, sources[to] = append(c.Edges, Edge{from.Name, to.Name, kind}), append(sources[to], from)
			}
		}
	}
	for queue := []*Version{c.Tip}; len(queue) > 0; queue = queue[1:] {
		for _, from := range sources[queue[0]] {
			if from.Stranded {
				from.Stranded, from.hops, from.next = false, queue[0].hops+1, queue[0]
				queue = append(queue, from)
			}
		}
	}
}

// edgeFrom is empty if there is no edge. A range leads only from older versions.
func (v *Version) edgeFrom(b *catalog.Bundle) Kind {
	switch {
	case b.Name == v.Name:
		return ""
	case b.Name != "" && b.Name == v.Replaces:
		return Replaces
	case b.Name != "" && slices.Contains(v.Skips, b.Name):
		return Skips
	case v.inRange != nil && v.inRange(b.Version) && b.Compare(v.Bundle) < 0:
		return SkipRange
	}
	return ""
}

// Version returns the version with that bundle name, or nil.
func (c *Channel) Version(name string) *Version {
	if i := slices.IndexFunc(c.Versions, func(v *Version) bool { return v.Name == name }); i >= 0 {
		return c.Versions[i]
	}
	return nil
}

// PathFrom returns the fewest hops to the tip from a bundle, which the channel
// need not contain. It reports false if the bundle is stranded.
func (c *Channel) PathFrom(b *catalog.Bundle) ([]Edge, bool) {
	if b.Name == c.Tip.Name {
		return nil, true
	}
	var next *Version
	for _, v := range c.Versions {
		if !v.Stranded && (next == nil || v.hops < next.hops) && v.edgeFrom(b) != "" {
			next = v
		}
	}
	var path []Edge
	for ; next != nil; b, next = next.Bundle, next.next {
		path = append(path, Edge{b.Name, next.Name, next.edgeFrom(b)})
	}
	return path, path != nil
}

// AddInstall marks a bundle as in use. If it has no name, the channel's bundle of its version is meant.
func (c *Channel) AddInstall(name string, b *catalog.Bundle) {
	for _, v := range c.Versions {
		if v.Name == b.Name || b.Name == "" && v.Version == b.Version.String() {
			b = v.Bundle
		}
	}
	path, ok := c.PathFrom(b)
	c.Installs = append(c.Installs, Install{Name: name, Bundle: b.Name, Version: b.Version.String(), Path: path, Stranded: !ok})
}

// Marks returns what there is to say of a version, in a word each.
func (c *Channel) Marks(v *Version) []string {
	var marks []string
	mark := func(applies bool, word string) {
		if applies {
			marks = append(marks, word)
		}
	}
	mark(v.Head, "head")
	mark(v.Stranded, "stranded")
	mark(v.Deprecated, "deprecated")
	mark(c.IsInstalled(v), "installed")
	return marks
}

// IsInstalled reports whether any install is at v.
func (c *Channel) IsInstalled(v *Version) bool {
	return slices.ContainsFunc(c.Installs, func(i Install) bool { return i.Bundle == v.Name })
}

// Title is the channel's name, and what there is to say of it.
func (c *Channel) Title() string {
	title := c.Name
	if c.Default {
		title += " (default)"
	}
	if c.Deprecated {
		title += " (deprecated)"
	}
	return title
}
