package chart

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
)

// recall works out the generated values of an install whose record does not say where they stand: one of Helm's, or one of format 1.
// It renders with the values that the objects were made from, so that the words around each generated value are those in the cluster.
// A run that changes values then does what it would have done after a run that changed none.
func (c *Chart) recall(ctx context.Context, in Install) []release.GeneratedValue {
	before := in
	before.Values, before.EarlierValues, before.Regenerate = in.EarlierValues, nil, nil
	if in.Adopting != nil && in.Earlier == nil {
		before.Values = values.New(in.Adopting.Layer())
	}
	if before.Values == nil || in.Lookup == nil || hashOf(before.Values.Map()) == hashOf(in.Values.Map()) {
		return in.GeneratedValues
	}
	// The earlier values may not render with this chart, which says nothing against the present ones.
	built, _ := c.Build(ctx, before)
	if built == nil || built.Findings.Has(GeneratedValueConflict) {
		return in.GeneratedValues
	}
	recalled, placed := built.kept, map[place]bool{}
	for _, gen := range recalled {
		for _, at := range gen.Places {
			placed[place{at.Object, at.Path}] = true
		}
	}
	for _, gen := range in.GeneratedValues {
		gen.Places = slices.DeleteFunc(slices.Clone(gen.Places), func(at release.Place) bool { return placed[place{at.Object, at.Path}] })
		if len(gen.Places) > 0 || gen.Call != "" {
			recalled = append(recalled, gen)
		}
	}
	return recalled
}
