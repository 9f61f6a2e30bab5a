package chart

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// recall works out the draws of an install whose record does not say where they stand: one of Helm's, or one of format 1.
// It renders with the values that the objects were made from, so that the words around each draw are those in the cluster.
// A run that changes values then does what it would have done after a run that changed none.
func (c *Chart) recall(ctx context.Context, in Install) []release.GeneratedValue {
	before := in
	before.Values, before.EarlierValues, before.Regenerate = in.EarlierValues, nil, nil
	if in.Adopting != nil && in.Earlier == nil {
		before.Values = values.New(in.Adopting.Layer())
	}
	if before.Values == nil || in.Lookup == nil || hashOf(before.Values.Map()) == hashOf(in.Values.Map()) {
		return in.Draws
	}
	// The earlier values may not render with this chart, which says nothing against the present ones.
	built, _ := c.Build(ctx, before)
	if built == nil || built.Findings.Has(GeneratedValueConflict) {
		return in.Draws
	}
	recalled, placed := built.kept, map[place]bool{}
	for _, draw := range recalled {
		for _, at := range draw.Places {
			placed[place{at.Object, at.Path}] = true
		}
	}
	for _, draw := range in.Draws {
		draw.Places = slices.DeleteFunc(slices.Clone(draw.Places), func(at release.Place) bool { return placed[place{at.Object, at.Path}] })
		if len(draw.Places) > 0 || draw.Call != "" {
			recalled = append(recalled, draw)
		}
	}
	return recalled
}
