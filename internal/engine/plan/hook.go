package plan

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// hook is a Hook that this run reaches.
type hook struct {
	*object
	spec release.Hook
	// inPlace means that it exists and is reviewed and updated as any object is.
	inPlace bool
	// twin means that the component has an ordinary object of the same name, which stands for it.
	twin bool
	// cleanUp is what its success does to an object that is there before the run.
	cleanUp Write
}

func (h *hook) removal() *Departure {
	return &Departure{Place: h.Place, By: h.By, Unmarked: true, Hook: true}
}

// deletes reports whether the hook's object goes at that moment. What contains data never does.
func (h *hook) deletes(when release.HookDeletion) bool {
	return h.spec.Deletes(when) && !h.IsDataKind() && !h.twin
}

// remade reports whether a live object is deleted before the hook is applied. That is only for a hook that runs
// something: making any other again would stop its pods, void its tokens, or erase what others keep in it.
// Whatever the policy, what a failed or killed run has left must not stand in for this run's work, nor an earlier test for this one.
func (h *hook) remade(live *unstructured.Unstructured) bool {
	ended := ready.HasEnded(live)
	if live == nil || !h.RunsToCompletion() && !ended {
		return false
	}
	return h.deletes(release.BeforeCreation) || ended && (h.deletes(release.OnSuccess) || slices.Contains(h.spec.Events, release.Test)) || ready.EndedBadly(live)
}

// operationOn returns what the run is to one component, or "" if it is nothing.
func (d *Draft) operationOn(component string) record.Operation {
	working := d.state.Record.Working()
	if d.plan.Operation == record.Install || d.plan.Operation == record.Uninstall || working == nil {
		return d.plan.Operation
	}
	stamp := d.plan.Release.Stamps[component]
	// It may have had another name.
	has := func(r record.Revision) bool {
		return slices.Contains(slices.Collect(maps.Values(r.Info.Stamps)), stamp)
	}
	switch {
	case stamp == "":
	case !has(*working) && working.Info.Stamps[component] == "":
		return record.Install
	case !slices.ContainsFunc(d.state.Record.Revisions, func(r record.Revision) bool { return r.Number >= working.Number && !has(r) }):
		return ""
	}
	return d.plan.Operation
}

// events returns the hook events before and after what the run does to a component.
func (d *Draft) events(component string) (pre, post release.HookEvent) {
	switch d.operationOn(component) {
	case "":
		return "", ""
	case record.Install:
		return release.PreInstall, release.PostInstall
	case record.Rollback:
		return release.PreRollback, release.PostRollback
	case record.Uninstall:
		return release.PreDelete, release.PostDelete
	default:
		return release.PreUpgrade, release.PostUpgrade
	}
}

// mayOnlyRecordTests is true of a run that makes a revision of the same version over one that lacks the chart's tests.
func (d *Draft) mayOnlyRecordTests() bool {
	latest := d.state.Record.Latest()
	return d.plan.Operation == record.Upgrade && d.by.deployed && !latest.TestsRecorded && latest.Info.Version == d.by.Version
}

// keepsManifests reports whether each object and hook is as the last revision had it. It needs the priors.
func (d *Draft) keepsManifests() bool {
	return maps.EqualFunc(d.by.Priors, ManifestsOf(d.state.Cluster, d.target.Given), func(before, now []*unstructured.Unstructured) bool {
		return slices.EqualFunc(before, now, func(a, b *unstructured.Unstructured) bool { return hashOf(a) == hashOf(b) })
	})
}

// hooksOf returns a component's hooks for this operation, in order. Repairing drift runs none.
func (d *Draft) hooksOf(c release.Component) []*hook {
	if !d.by.Revised || d.plan.Options.NoHooks {
		return nil
	}
	if len(c.Hooks) == 0 {
		d.noteSwitchedOff(c.Chart)
		return nil
	}
	mayBeRerun := d.mayOnlyRecordTests()
	if mayBeRerun && d.by.Priors != nil && d.keepsManifests() {
		return nil
	}
	pre, post := d.events(c.Name)
	hooks := d.draftHooks(c, slices.DeleteFunc(slices.Clone(c.Hooks), func(spec release.Hook) bool {
		return !slices.Contains(spec.Events, pre) && !slices.Contains(spec.Events, post)
	}))
	if mayBeRerun && d.by.Priors == nil && len(hooks) > 0 {
		hooks[0].write.Lack.Priors = true
	}
	return hooks
}

// noteSwitchedOff tells an uninstall of the delete hooks that its chart was installed without. Helm would run them.
func (d *Draft) noteSwitchedOff(chart *release.Chart) {
	if chart == nil || d.plan.Operation != record.Uninstall {
		return
	}
	for _, manifest := range chart.Hooks {
		if events := manifest.GetAnnotations()["helm.sh/hook"]; strings.Contains(events, "-delete") && !release.RefOf(manifest).IsCRD() {
			d.note(HookNotRun.On(release.RefOf(manifest).String(), "the chart was installed with its hooks switched off").
				WithFix("To have it run, first install the chart again with its hooks."))
		}
	}
}

// draftHooks decides on each of a component's hooks, and puts them in order.
func (d *Draft) draftHooks(c release.Component, specs []release.Hook) []*hook {
	slices.SortStableFunc(specs, release.CompareHooks)
	uninstalls := d.plan.Operation == record.Uninstall
	var hooks []*hook
	for _, spec := range specs {
		h := &hook{spec: spec, object: &object{Claim: newClaim(d.by, d.target.placeOf(spec.Manifest), release.Object{Manifest: spec.Manifest})}}
		if uninstalls && d.isGone(h.Namespace) {
			d.note(HookNamespaceGone.On(h.String(), "not run, because namespace %s has been deleted", h.Namespace).
				WithFix("Whatever it would have cleaned up outside that namespace stays."))
			continue
		}
		// By the time of a post-delete hook the ordinary object is gone.
		if ordinary := manifestIn(c, h.Ref); ordinary != nil && !h.RunsToCompletion() && (!uninstalls || !slices.Contains(spec.Events, release.PostDelete)) {
			h.twin, hooks = true, append(hooks, h)
			d.noteTwin(h, ordinary)
			continue
		}
		_, h.RetriesRefusal = d.target.coming[spec.Manifest.GroupVersionKind()]
		h.live = d.state.Live[h.Ref]
		h.disposable = h.RunsToCompletion() || h.deletes(release.BeforeCreation) && !h.IsWorkload()
		h.decide()
		remade, repeated := h.remade(h.live), slices.ContainsFunc(hooks, func(other *hook) bool { return other.Ref == h.Ref })
		if h.inPlace = h.live != nil && !remade && !repeated; !h.inPlace {
			h.row = Change{Action: RunHook, Ref: h.Ref}
			d.note(slices.DeleteFunc(h.write.Findings, func(f finding.Finding) bool { return !f.Blocks() && remade })...)
		}
		if h.inPlace && h.deletes(release.OnSuccess) {
			h.cleanUp = h.removal().Against(h.live)
		}
		hooks = append(hooks, h)
	}
	return hooks
}

func manifestIn(c release.Component, ref release.Ref) *unstructured.Unstructured {
	for _, o := range c.Objects {
		if release.RefOf(o.Manifest) == ref {
			return o.Manifest
		}
	}
	return nil
}

func (d *Draft) noteTwin(h *hook, ordinary *unstructured.Unstructured) {
	a, b := h.Manifest.DeepCopy(), ordinary.DeepCopy()
	a.SetAnnotations(nil)
	b.SetAnnotations(nil)
	if len(fields.Diff(a, b)) > 0 {
		d.note(HookNotRun.On(h.String(), "the chart has it as an ordinary object too, with other content, and that is what is applied").
			WithFix("If the hook needs its own content, give it another name."))
	}
}

// isGone is true of a namespace in which nothing can be created any more.
func (d *Draft) isGone(namespace string) bool {
	live, read := d.state.Live[release.NamespaceRef(namespace)]
	return read && (live == nil || live.GetDeletionTimestamp() != nil)
}

// reviewed yields what the server is asked about: every object, and the hooks that are updated in place.
func (d *Draft) reviewed(yield func(*object) bool) {
	for o := range d.objects {
		if !yield(o) {
			return
		}
	}
	for _, c := range d.components {
		for _, h := range c.hooks {
			if h.inPlace && !yield(h.object) {
				return
			}
		}
	}
}

// noteSpentHooks tells of each hook whose finished object stays, so that it does nothing this time, and of each existing object that a hook's success deletes.
func (d *Draft) noteSpentHooks() {
	for _, c := range d.components {
		for _, h := range c.hooks {
			if h.cleanUp.Action == Delete {
				h.row.remark(strings.TrimSpace("is then deleted " + h.cleanUp.Note))
			}
			if h.inPlace && ready.HasEnded(h.live) && h.row.Action != Replace {
				d.note(HookNotRun.On(h.String(), "it has run before, and its delete policy keeps it from being made again").
					WithFix("To have it run, delete it before the run, or add %s to its policy.", release.BeforeCreation))
			}
		}
	}
}

// asHooks marks in an inventory the objects that the Release now has only as hooks. One that
// this run does not reach, and that a fresh install would not be left with, is pruned instead.
func (d *Draft) asHooks(inventory []record.Entry) []record.Entry {
	for _, c := range d.components {
		for _, spec := range c.Hooks {
			ref := release.RefOf(spec.Manifest)
			i := slices.IndexFunc(inventory, func(e record.Entry) bool { return e.Ref == ref })
			if i < 0 || d.find(ref) != nil {
				continue
			}
			reached := slices.ContainsFunc(c.hooks, func(h *hook) bool { return h.Ref == ref })
			installed := slices.Contains(spec.Events, release.PreInstall) || slices.Contains(spec.Events, release.PostInstall)
			if reached || len(d.state.Found) > 0 || installed && !spec.Deletes(release.OnSuccess) {
				inventory[i].Hook = true
			}
		}
	}
	return inventory
}

// outlivesUninstall is true of a hook's object, as under Helm. But a webhook or an API whose server
// has gone would make the cluster refuse requests. Without a record, the object itself says what it is.
func (d *Draft) outlivesUninstall(entry record.Entry) bool {
	live := d.state.Live[entry.Ref]
	isHook := entry.Hook || d.target == nil && len(d.state.Found) > 0 && live != nil && live.GetAnnotations()["helm.sh/hook"] != ""
	return isHook && d.plan.Operation == record.Uninstall && tierOf(entry.Ref) != gates
}

// leaveToHooks takes out of an uninstall's departures the objects that its own hooks go on to use.
func (d *Draft) leaveToHooks(c *component) {
	for _, h := range c.hooks {
		d.plan.Inventory = record.Merge([]record.Entry{{Ref: h.Ref, Component: c.Name, Hook: true}}, d.plan.Inventory)
		if manifestIn(c.Component, h.Ref) == nil && tierOf(h.Ref) != gates {
			d.leaving = slices.DeleteFunc(d.leaving, func(l *leaver) bool { return l.Ref == h.Ref })
		}
	}
}
