package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// leaver is a Departure and what the plan makes of it.
type leaver struct {
	*Departure
	component string
	live      *unstructured.Unstructured
	write     Write
	row       Change
	// crd is set for a CRD that no install will own.
	crd      *versions.CRD
	objects  int
	detaches bool
	// early means that it is in the way of another object, and steps is its removal, once it is scheduled.
	early bool
	steps after
}

// NewUninstall decides what it takes to remove an install. The target is its
// latest Release, which gives the hooks and the order, or nil if that is lost.
func NewUninstall(target *Target, state State, options Options) *Draft {
	d := newDraft(state, options)
	d.target = target
	d.plan.Operation, d.plan.Records = record.Uninstall, true
	if latest := state.Record.Latest(); latest != nil {
		d.plan.Package, d.plan.From, d.plan.Revision = latest.Info.Package, latest.Info.Version, latest.Number
		d.plan.Resumes = latest.Status == record.Uninstalling
	}
	d.note(GuardManager(state.Record, options.ManagerKind, d.plan.Operation)...)
	d.plan.Inventory = record.Merge(state.Record.Inventory, state.Found)
	given := &release.Release{Info: release.Info{ID: d.plan.Install}}
	if target != nil {
		given = target.Given
	} else if latest := state.Record.Latest(); latest != nil {
		given.Info = latest.Info
	}
	d.by = claimant(given, state, options, true)
	d.leave(d.plan.Inventory, options.Leftovers)
	if target != nil {
		for _, given := range target.Fitted.Components {
			d.guardExternal(given)
			c := &component{Component: given, hooks: d.hooksOf(given)}
			d.components = append(d.components, c)
			d.plan.Components = append(d.plan.Components, Node{Name: given.Name, DependsOn: given.DependsOn, Objects: len(given.Objects)})
			d.leaveToHooks(c)
		}
	}
	for _, other := range state.Others {
		if latest := other.Latest(); latest.Status != record.Uninstalling && slices.Contains(latest.Info.DependsOn, d.plan.Install) {
			d.note(StillNeeded.On(d.plan.Install.String(), "%s depends on it", other.Install).
				WithFix("Remove that first: %s", latest.Info.UninstallCommand()))
		} else if latest.Info.Package == d.plan.Package && !latest.Info.OnlyCRDs && d.deletesCRDs() {
			d.note(StillNeeded.On(d.plan.Install.String(), "%s runs the same package, and uses the CRDs that would be deleted", other.Install).
				WithFix("Remove that first: %s", latest.Info.UninstallCommand()))
		} else if i := slices.IndexFunc(other.Inventory, d.deletesKindOf); i >= 0 && latest.Status != record.Uninstalling {
			d.note(StillNeeded.On(d.plan.Install.String(), "%s has %s, which would go with its CRD", other.Install, other.Inventory[i].Ref).
				WithFix("Remove that first: %s", latest.Info.UninstallCommand()))
		}
	}
	return d
}

func (d *Draft) deletesKindOf(entry record.Entry) bool {
	return slices.ContainsFunc(d.leaving, func(l *leaver) bool {
		return l.IsCRD() && l.write.Action == Delete && text(l.live, "spec", "group") == entry.Group && text(l.live, "spec", "names", "kind") == entry.Kind
	})
}

// deletesCRDs reports whether an install of nothing but CRDs takes some away. Those who use them have no mark on them.
func (d *Draft) deletesCRDs() bool {
	return d.by.OnlyCRDs && slices.ContainsFunc(d.leaving, func(l *leaver) bool { return l.IsCRD() && l.write.Action == Delete })
}

// leave decides what becomes of the install's objects that it no longer wants,
// and of another installer's leftovers.
func (d *Draft) leave(entries []record.Entry, leftovers []release.Ref) {
	unmarked := make([]record.Entry, len(leftovers))
	for i, ref := range leftovers {
		unmarked[i].Ref = ref
	}
	for _, entry := range record.Merge(unmarked, entries) {
		d.blockUnremovable(entry.Ref)
		for _, place := range Locate(d.state.Cluster, entry.Ref) {
			l := &leaver{component: entry.Component, live: d.state.Live[entry.Ref], Departure: &Departure{
				Place: place, By: d.by, Keep: (entry.Keep || d.outlivesUninstall(entry)) && !d.plan.Options.DeleteKept,
				Named:      entry.IsCRD() && d.plan.Options.DeleteCRDs || slices.Contains(d.plan.Options.Named, entry.Ref),
				Unmarked:   slices.Contains(leftovers, entry.Ref),
				SavesEdits: d.savesEdits(),
			}}
			// Going back from a run that did not finish is no request to delete what was there before it.
			l.Keep = l.Keep || d.plan.Operation != record.Uninstall && slices.Contains(d.state.Record.Adopted, entry.Ref)
			needed := d.neededBecause(l)
			l.Keep = l.Keep || needed != ""
			if l.write = l.Against(l.live); l.write.Action == "" {
				d.noteUnmarked(l, entry)
				continue
			}
			// It may be readable in no other version.
			l.Resource.Version = l.live.GroupVersionKind().Version
			l.row = Change{Action: l.write.Action, Ref: l.Ref, Note: l.write.Note}
			if l.row.Action == Delete && l.row.Note != "" {
				// All that a deletion has to note is the values that go with it.
				l.row.Costs = []string{l.row.Note}
			}
			if l.row.Action == Keep && l.row.Note == "" && d.outlivesUninstall(entry) {
				l.row.Note = "a hook made it"
			} else if l.row.Action == Keep && l.row.Note == "" {
				l.row.Note = needed
			}
			if d.note(l.write.Findings...); l.IsCRD() {
				d.leaveCRD(l)
			}
			d.leaving, d.plan.departures[l.Ref] = append(d.leaving, l), l.Departure
		}
	}
	d.leaveVolumes()
}

// blockUnremovable reports an object that has left the source and that the run could not take away.
func (d *Draft) blockUnremovable(ref release.Ref) {
	if d.outOfReach(ref) {
		d.note(NotRemoved.On(ref.String(), "it cannot be removed, because the server of API group %s does not answer", ref.Group).
			WithFix("Bring that back first.").Or("Or go on without it with %s: a later upgrade prunes it, but after an uninstall it is yours to delete.", NotRemoved.Allow("")))
	}
	if ref.IsStatefulSet() && d.state.Live[ref] == nil && d.state.Record.Former(ref) != nil {
		d.note(NotRemoved.On(ref.String(), "a run stopped while making it again, so its pods have no owner and would stay").
			WithFix("Finish that run first, or roll back.").Or("Or add %s, and delete the pods yourself.", NotRemoved.Allow("")))
	}
}

// noteUnmarked says that an object stays although the install made it. A hook's, or an unfinished run's, may never have been its own.
func (d *Draft) noteUnmarked(l *leaver, entry record.Entry) {
	if l.live == nil || entry.Hook || l.Unmarked || !d.by.deployed || l.IsNamespace() {
		return
	}
	if mark := release.MarkOf(l.live); len(mark.Owners) == 0 && mark.LeftBy == "" {
		d.note(NotRemoved.On(l.String(), "it stays, because it no longer has the install's mark").As(finding.Warning).
			WithFix("If it is not someone else's by now, delete it yourself."))
	}
}

func (d *Draft) outOfReach(ref release.Ref) bool {
	return slices.Contains(d.state.Cluster.Silent, ref.Group) && len(Locate(d.state.Cluster, ref)) == 0
}

func (d *Draft) leaveCRD(l *leaver) {
	crd := d.typed(l.live)
	if l.write.Mark == nil || len(l.write.Mark.Owners) == 0 {
		l.crd = crd
	} else if crd != nil && d.losesWebhook(crd) {
		d.note(webhookLost(l.Ref, names(l.write.Mark.Owners)))
	}
}

func (d *Draft) reviewLeaving(answers Answers) {
	for _, l := range d.leaving {
		if l.crd == nil {
			continue
		}
		facts := answers.CRDs[l.Name]
		if l.objects = facts.Objects; l.objects >= 0 {
			l.row.Objects, l.row.Note = &l.objects, prose.Count(l.objects, "object")
		}
		l.detaches = facts.Detachable
		d.note(facts.Findings...)
		if l.write.Action == Delete {
			d.note(removal.Guard(l.crd, l.objects, d.plan.Options.Backup != "")...)
		}
	}
}

// losesWebhook reports whether a CRD's conversion webhook is one that this install runs.
func (d *Draft) losesWebhook(crd *versions.CRD) bool {
	ref := webhookOf(crd)
	return slices.ContainsFunc(record.Merge(d.state.Record.Inventory, d.state.Found), func(e record.Entry) bool { return e.Ref == ref })
}

// detach schedules what must happen to departing CRDs while their operator lives.
func (d *Draft) detach(l lane, follows after) after {
	var done after
	for _, leaver := range d.leaving {
		switch {
		case leaver.crd == nil:
		case leaver.write.Action == Delete:
			done = append(done, l.step(follows, d.emptying(leaver))...)
		case leaver.detaches:
			l.show(Change{Action: Detach, Ref: leaver.Ref, Note: fmt.Sprintf("its webhook is going; only %s stays served", versions.Storage(leaver.crd))})
			done = append(done, l.step(follows, DetachCRD{CRD: leaver.Name})...)
		}
	}
	return done
}

// tier puts an aggregated ClusterRole ahead of the roles that feed it. When one
// of those goes, Kubernetes applies the new rules, which creates the role again.
func (l *leaver) tier() tier {
	if l.live.Object["aggregationRule"] != nil {
		return workloads
	}
	return tierOf(l.Ref)
}

func (d *Draft) emptying(crd *leaver) EmptyCRD {
	return EmptyCRD{CRD: crd.Name, UID: crd.live.GetUID(), Waived: d.plan.Options.Waivers.Cover(removal.CRDHasObjects.On(crd.String(), ""))}
}

// remove schedules departures tier by tier.
func (d *Draft) remove(l lane, follows after, leavers []*leaver, tiers ...tier) after {
	for _, t := range tiers {
		done := follows
		for _, leaver := range leavers {
			if leaver.tier() == t {
				done = slices.Concat(done, d.depart(leaver, follows))
			}
		}
		follows = l.join(done)
	}
	return follows
}

// depart schedules one departure, unless that has been done.
func (d *Draft) depart(leaver *leaver, follows after) after {
	if leaver.steps == nil {
		own := lane{plan: d.plan, component: leaver.component}
		own.show(leaver.row)
		if leaver.crd != nil && leaver.write.Action == Delete {
			// Objects may have been created while the operator was being removed.
			follows = own.step(follows, SealCRD{d.emptying(leaver)})
		}
		leaver.steps = own.step(follows, leaver.Departure)
	}
	return leaver.steps
}

// scheduleUninstall takes the graph backwards twice: first for what needs its
// controllers alive, then for the controllers.
func (d *Draft) scheduleUninstall() {
	whole := lane{plan: d.plan}
	follows := d.backwards(d.liftFences(whole, d.backUpAll(whole)), func(l lane, c *component, leavers []*leaver, follows after) after {
		follows = d.runHooks(l, c, release.PreDelete, l.step(follows, Begin{}))
		return d.remove(l, follows, leavers, gates, customResources)
	})
	follows = whole.join(follows, d.detach(whole, follows))
	follows = d.backwards(follows, func(l lane, c *component, leavers []*leaver, follows after) after {
		follows = d.remove(l, follows, leavers, workloads, foundations)
		return l.step(d.runHooks(l, c, release.PostDelete, follows), End{})
	})
	for _, departure := range d.lastly {
		follows = whole.step(follows, departure)
	}
	d.remove(whole, follows, d.leaving, definitions, namespaces)
}

// backwards schedules each component after those that depend on it. Objects of
// components that the Release no longer has go first.
func (d *Draft) backwards(start after, schedule func(lane, *component, []*leaver, after) after) after {
	by := map[string][]*leaver{}
	for _, l := range d.leaving {
		by[l.component] = append(by[l.component], l)
	}
	strays := slices.DeleteFunc(slices.Clone(d.leaving), func(l *leaver) bool {
		return slices.ContainsFunc(d.components, func(c *component) bool { return c.Name == l.component })
	})
	whole := lane{plan: d.plan}
	start = schedule(whole, &component{}, strays, start)
	all, children := start, map[string]after{}
	for _, c := range slices.Backward(d.components) {
		done := schedule(lane{plan: d.plan, component: c.Name}, c, by[c.Name], slices.Concat(start, children[c.Name]))
		for _, parent := range c.DependsOn {
			children[parent] = append(children[parent], done...)
		}
		all = slices.Concat(all, done)
	}
	return whole.join(all)
}

// savesEdits is true where nobody reads a plan that names the edits: in a bundle's upgrade, a controller's uninstall, and an automatic rollback.
func (d *Draft) savesEdits() bool {
	o := d.plan.Options
	return d.by.Origin.Format == release.FormatBundle && d.plan.Operation != record.Uninstall || o.ManagerKind != "" || o.Undoes != nil
}
