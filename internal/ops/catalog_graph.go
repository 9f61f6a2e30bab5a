package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// installsTimeout is short because a graph is worth having without the cluster.
const installsTimeout = 10 * time.Second

// Graph is a package's upgrade graph, and what is wrong with the package or with the records of installs.
type Graph struct {
	*graph.Graph
	Findings finding.List `json:"-"`
}

// Graph draws a package's channels. It shows the way from a version if one is given, and otherwise from each install in the cluster, if there is one.
func (c *Client) Graph(ctx context.Context, r PackageRequest, from *semver.Version) (*Graph, error) {
	choice, _, _, err := c.preferred(ctx, r)
	if err != nil {
		return nil, err
	}
	p := choice.Package
	g := &Graph{Graph: graph.New(p), Findings: slices.Clone(p.Findings)}
	if from == nil {
		if err := c.markInstalls(ctx, g, p.DefaultChannel); err != nil && !errors.Is(err, ErrNoCluster) {
			c.notify("Installs are not shown, because the cluster could not be read: %v", err)
		}
	}
	g.Channels = slices.DeleteFunc(g.Channels, func(channel *Channel) bool { return r.Channel != "" && channel.Name != r.Channel })
	if from != nil {
		supposed := &catalog.Bundle{Name: p.Name + ".v" + from.String(), Version: *from}
		if i := slices.IndexFunc(p.Bundles, func(b *catalog.Bundle) bool { return b.Version.String() == from.String() }); i >= 0 {
			supposed = p.Bundles[i]
		}
		for _, channel := range g.Channels {
			channel.AddInstall("", supposed)
		}
	}
	return g, nil
}

func (c *Client) markInstalls(ctx context.Context, g *Graph, defaultChannel string) error {
	cluster, err := c.Cluster()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, installsTimeout)
	defer cancel()
	records, unreadable, err := cluster.engine.List(ctx)
	for _, r := range records {
		info := cmp.Or(r.Working(), r.Latest()).Info
		version, err := semver.ParseTolerant(info.Version)
		if info.Package != g.Package || err != nil {
			continue
		}
		channel := cmp.Or(info.Origin.Channel, defaultChannel)
		if drawn := g.Channel(channel); drawn != nil {
			drawn.AddInstall(r.Install.String(), &catalog.Bundle{Name: info.Origin.Bundle, Version: version})
		} else {
			c.notify("%s is at %s in channel %s, which the catalog lacks.", r.Install, info.Version, prose.Printable(channel))
		}
	}
	for _, err := range unreadable {
		g.Findings = append(g.Findings, record.Unreadable.On("", "%v", err))
	}
	return err
}
