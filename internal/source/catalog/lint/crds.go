package lint

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/big"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const kindCRD = "CustomResourceDefinition"

type step struct{ from, to *catalog.Bundle }

// steps returns the upgrades of all channels, oldest first, less each that a
// chain of others spans. What such a shortcut drops, a step of the chain drops
// too, and with skipRange there would be one for every pair of versions.
func (s *subject) steps() []step {
	position, sources := map[string]int{}, make([][]int, len(s.Bundles))
	for i, b := range s.Bundles {
		position[b.Name] = i
	}
	for _, c := range s.graph.Channels {
		for _, e := range c.Edges {
			if from, to := position[e.From], position[e.To]; from < to {
				sources[to] = append(sources[to], from)
			}
		}
	}
	var steps []step
	ancestors := make([]big.Int, len(s.Bundles))
	for to := range s.Bundles {
		slices.Sort(sources[to])
		for _, from := range slices.Backward(sources[to]) {
			if known := &ancestors[to]; known.Bit(from) == 0 {
				known.Or(known, &ancestors[from]).SetBit(known, from, 1)
				steps = append(steps, step{s.Bundles[from], s.Bundles[to]})
			}
		}
	}
	return steps
}

// comparer keeps the last version read of each CRD: one step's new is most often the next one's old.
type comparer struct {
	*subject
	last   map[string]parsedCRD
	opened map[*catalog.Bundle]fs.FS
}

type parsedCRD struct {
	sum uint64
	crd *versions.CRD
	err error
}

func (s *subject) checkCRDs(ctx context.Context) error {
	c := &comparer{subject: s, last: map[string]parsedCRD{}}
	var unreadable []step
	var reason error
	for _, st := range s.steps() {
		old, next := s.contents[st.from.Name], s.contents[st.to.Name]
		if old == nil || next == nil {
			if s.compareOffers(st) {
				s.inImages.Add(1)
			}
			continue
		}
		if err := c.compare(ctx, st, old, next); err != nil {
			unreadable, reason = append(unreadable, st), err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if n := len(unreadable); n > 0 {
		last := unreadable[n-1]
		s.report(s.bundleSpot(last.to), CRDsNotCompared.On(s.Name, "some CRDs were not compared along %d of its edges, the last from %s to %s: %v",
			n, last.from.Version, last.to.Version, reason))
	}
	return nil
}

// compareOffers finds dropped versions from properties alone. It reports whether the bundles share a kind.
func (s *subject) compareOffers(st step) (shared bool) {
	offered := catalog.Offers(st.to.Properties)
	for _, was := range catalog.Offers(st.from.Properties) {
		if was.Label != "" || !slices.ContainsFunc(offered, func(o catalog.Offer) bool { return o.API.GroupKind() == was.API.GroupKind() }) {
			continue
		}
		if shared = true; !slices.Contains(offered, was) {
			s.report(s.bundleSpot(st.to), check.VersionRemoved.On(st.to.Name, "from %s, %s loses version %s", st.from.Version, was.API.GroupKind(), was.API.Version).
				WithFix("Keep the version in the CRD until no cluster stores objects in it."))
		}
	}
	return shared
}

// compare goes on past a CRD that it cannot read, and returns the last such error.
func (c *comparer) compare(ctx context.Context, st step, old, next *content) (unread error) {
	c.opened = map[*catalog.Bundle]fs.FS{}
	for _, name := range slices.Sorted(maps.Keys(next.crds)) {
		was, is := old.crds[name], next.crds[name]
		if was == nil || was.sum == is.sum {
			continue
		}
		before := c.parse(ctx, st.from, was)
		if before.err != nil {
			unread = before.err
			continue
		}
		after := c.parse(ctx, st.to, is)
		if after.err != nil {
			unread = after.err
			continue
		}
		at := c.bundleSpot(st.to)
		if next.dir != "" {
			at = next.crdSpot(is, "spec", "versions")
		}
		c.reportChanges(st, name, at, check.Compare(before.crd, after.crd))
	}
	return unread
}

// reportChanges gives one warning for each kind of change that loses data or stops the upgrade.
func (c *comparer) reportChanges(st step, name string, at spot, changes finding.List) {
	for _, code := range []finding.Code{check.FieldRemoved, check.VersionRemoved, check.ScopeChanged, check.KindChanged} {
		var causes []string
		var fix string
		for _, f := range changes {
			if f.Code == code && f.Severity != finding.Note {
				causes, fix = append(causes, f.Cause), f.Fix
			}
		}
		if len(causes) > 0 {
			c.report(at, code.On(st.to.Name, "from %s, in CRD %s: %s", st.from.Version, name, prose.Some(causes, 5)).WithFix("%s", fix).As(finding.Warning))
		}
	}
}

func (c *comparer) parse(ctx context.Context, b *catalog.Bundle, o *outline) parsedCRD {
	if last, ok := c.last[o.name]; ok && last.sum == o.sum {
		return last
	}
	parsed := parsedCRD{sum: o.sum}
	if c.opened[b] == nil {
		if c.opened[b], parsed.err = c.open(ctx, b); c.opened[b] == nil {
			return parsedCRD{err: cmp.Or(parsed.err, fs.ErrNotExist)}
		}
	}
	parsed.crd, parsed.err = readCRD(c.opened[b], o)
	c.last[o.name] = parsed
	return parsed
}

func readCRD(fsys fs.FS, o *outline) (*versions.CRD, error) {
	data, err := manifest.ReadBytes(fsys, o.file)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Parse(o.file, undescribed(data), manifest.Lenient)
	if err != nil {
		// Either a description is not laid out by indentation, or the error needs its true line.
		if documents, err = manifest.Parse(o.file, data, manifest.Lenient); err != nil {
			return nil, err
		}
	}
	for _, d := range slices.Backward(manifest.Items(documents)) {
		if object, err := d.Object(); err == nil && object.GetKind() == kindCRD && object.GetName() == o.name {
			delete(object.Object, "status")
			return versions.FromUnstructured(object)
		}
	}
	return nil, fmt.Errorf("CRD %s in %s is not a whole object", o.name, o.file)
}
