package plan

import (
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// staleHooks returns the Secrets and ConfigMaps that hooks have made and that must be applied although this run
// does not reach those hooks: one whose generated value is replaced, one that is missing and had such a value or is used by pods, and in a
// rollback one whose generated value goes back, or whose keys an upgrade has changed.
func (d *Draft) staleHooks(c *component) []*object {
	var stale []*object
	rollsBack := d.plan.Options.RollbackTo > 0
	for _, spec := range c.Hooks {
		ref := release.RefOf(spec.Manifest)
		if !generated.HasKeys(ref) || spec.Deletes(release.OnSuccess) || manifestIn(c.Component, ref) != nil ||
			slices.ContainsFunc(c.hooks, func(h *hook) bool { return h.Ref == ref }) || slices.ContainsFunc(stale, func(o *object) bool { return o.Ref == ref }) {
			continue
		}
		live := d.state.Live[ref]
		made := slices.ContainsFunc(d.state.Record.Inventory, func(e record.Entry) bool { return e.Ref == ref })
		due := slices.ContainsFunc(d.target.Given.GeneratedValues, func(gen release.GeneratedValue) bool {
			return slices.ContainsFunc(gen.Places, func(place release.Place) bool {
				return place.Object == ref && (live == nil && made || live != nil && (place.Replaced != "" || rollsBack && made && !generated.Has(live, place)))
			})
		})
		due = due || live == nil && made && c.namedByPods()[ref]
		upgraded := slices.Contains(spec.Events, release.PreUpgrade) || slices.Contains(spec.Events, release.PostUpgrade)
		if due || rollsBack && upgraded && made && live != nil && !fields.Has(valueAt(live, "data"), valueAt(spec.Manifest, "data")) {
			o := &object{Claim: newClaim(d.by, d.target.placeOf(spec.Manifest), release.Object{Manifest: spec.Manifest}), live: live, ofHook: true}
			o.decide()
			stale = append(stale, o)
		}
	}
	return stale
}

// noteUnreached tells of each object that a hook made at install, that the chart now has otherwise, and that this run leaves as it is.
func (d *Draft) noteUnreached(c *component) {
	for _, spec := range c.Hooks {
		ref := release.RefOf(spec.Manifest)
		live := d.state.Live[ref]
		if !d.by.Revised || live == nil || ref.RunsToCompletion() || release.MarkOf(live).Hash == hashOf(spec.Manifest) ||
			slices.ContainsFunc(c.hooks, func(h *hook) bool { return h.Ref == ref }) || slices.ContainsFunc(c.objects, func(o *object) bool { return o.Ref == ref }) {
			continue
		}
		paths := slices.DeleteFunc(fields.Ignored(spec.Manifest, live, live), func(path string) bool { return strings.HasPrefix(path, "metadata.") })
		if len(paths) > 0 {
			d.note(HookNotRun.On(ref.String(), "the chart has another %s, but this run does not reach the hook, so the object stays as it is", prose.Some(paths, 3)).
				WithFix("Change the object yourself, or have the chart run the hook on upgrades too."))
		}
	}
}
