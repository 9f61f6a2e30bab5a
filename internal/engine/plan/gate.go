package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/prose"
)

// EffectOn returns a decision about an object that exists, in the form that the gate judges.
// hidden is the values that only another API version has.
func (w Write) EffectOn(live *unstructured.Unstructured, hidden []string) effect.Write {
	return effect.Write{Live: live, After: w.After, Removed: w.Removed, Lost: slices.Concat(w.Lost, hidden)}
}

// EffectOn returns the departure's deletion of an object, in the form that the gate judges.
func (d *Departure) EffectOn(live *unstructured.Unstructured) effect.Write {
	w := effect.Write{Live: live, Deletes: true, Orphans: d.Orphans}
	if d.Successor != nil {
		successor := d.Successor.Succeeding(live).Against(nil)
		w.After, w.Lost = successor.Carried, d.Successor.lost
	}
	return w
}

// Carries reports whether the successor needs more than the manifest: what others have set, or the pods.
func (d *Departure) Carries(live *unstructured.Unstructured) bool {
	if d.Successor == nil {
		return false
	}
	// Replicas that have left the source stay as they are.
	keepsReplicas := valueAt(d.Successor.Manifest, "spec", "replicas") == nil && valueAt(live, "spec", "replicas") != nil
	return d.Orphans || keepsReplicas || !d.Successor.Owners(live).Exclusive()
}

// gated is a write of the plan, and the row that shows its effect.
type gated struct {
	effect.Write
	place Place
	row   *Change
}

// writes returns every write of the plan that can destroy something. One that is being deleted is past saving.
func (d *Draft) writes() []gated {
	var all []gated
	for o := range d.objects {
		if creation, risky := effect.Creation(o.Manifest); risky && o.write.Action == Create && !d.newNamespaces[o.Namespace] {
			all = append(all, gated{creation, o.Place, &o.row})
		}
	}
	for o := range d.reviewed {
		if o.row.Action == Replace {
			all = append(all, gated{o.replacement().EffectOn(o.live), o.Place, &o.row})
		} else if o.write.After != nil {
			all = append(all, gated{o.write.EffectOn(o.live, o.hidden.Fields), o.hidden.Place(o.Place), &o.row})
		}
		if o.scales != nil && o.write.Manifest != nil && d.state.Live[o.scales.Ref] != nil {
			live := d.state.Live[o.scales.Ref]
			after := live
			if target := d.find(o.scales.Ref); target != nil {
				after = cmp.Or(target.write.After, live)
			}
			if replicas, _ := valueAt(after, "spec", "replicas").(int64); replicas > o.scales.most {
				all = append(all, gated{o.ScalingOf(live, after), o.scales.Place, &o.row})
			}
		}
	}
	for _, c := range d.components {
		for _, h := range c.hooks {
			if removal := h.removal(); h.cleanUp.Action == Delete || h.remade(h.live) && removal.Against(h.live).Action == Delete {
				all = append(all, gated{removal.EffectOn(h.live), h.Place, &h.row})
			} else if h.write.After != nil && !h.inPlace {
				all = append(all, gated{h.write.EffectOn(h.live, nil), h.Place, &h.row})
			}
		}
	}
	for _, l := range d.leaving {
		if l.write.Action == Delete {
			all = append(all, gated{l.EffectOn(l.live), l.Place, &l.row})
		}
	}
	return slices.DeleteFunc(all, func(g gated) bool { return g.Live.GetDeletionTimestamp() != nil })
}

func (o *object) replacement() *Departure {
	return &Departure{Place: o.Place, By: o.By, Successor: o.Claim, Orphans: o.orphans}
}

// scopes returns where to look for what the plan's writes take along.
func (d *Draft) scopes() map[string]effect.Scope {
	scopes := map[string]effect.Scope{}
	for _, g := range d.writes() {
		if g.Orphans && !sameTemplates(g.Live, g.After) {
			// Its claims may yet show that the pods cannot stay.
			g.Orphans = false
		}
		scope, needed := g.Shows(d.breadth())
		if g.row.Objects != nil && *g.row.Objects == 0 && scope.Breadth > d.breadth() {
			// A CRD with no objects owns no more than any other definition does.
			scope.Breadth = effect.Data
		}
		if needed {
			scopes[scope.Namespace] = scopes[scope.Namespace].With(scope)
		}
	}
	return scopes
}

// breadth is how far a plan looks for what a deletion takes along. Nobody reads the rows of a controller's plan, and it makes many.
func (d *Draft) breadth() effect.Breadth {
	switch {
	case d.plan.Options.Backup != "":
		return effect.Saved
	case d.plan.Options.ManagerKind != "":
		return effect.Data
	}
	return effect.Everything
}

// gate shows the effect of each write, and blocks on all of it that is data.
func (d *Draft) gate(graphs map[string]effect.Graph) {
	writes := d.writes()
	for _, g := range writes {
		if g.Deletes && !g.Orphans {
			d.plan.Doomed = append(d.plan.Doomed, g.Live.GetUID())
		}
	}
	for _, g := range writes {
		e := effect.Of(g.Write, graphs[g.Live.GetNamespace()], d.plan.Doomed)
		d.note(e.Findings()...)
		d.guardKept(g, e)
		if !e.Empty() {
			g.row.Effect = &e
		}
		if g.row.Action == Adopt && len(e.Fields) > 0 {
			g.row.charge("removes " + prose.Some(e.Fields, 3))
		}
		if !g.Deletes && e.Pods > 0 {
			g.row.Costs = append(g.row.Costs, "stops "+prose.Count(e.Pods, "pod"))
		}
		g.row.remark(e.Notes()...)
		if !e.Empty() {
			d.atStake = append(d.atStake, AtStake(g.place, g.Write, e)...)
		}
	}
}

// guardKept blocks a write that would take along an object which the same plan keeps.
func (d *Draft) guardKept(g gated, e effect.Effect) {
	var kept []string
	for _, l := range d.leaving {
		if l.write.Action == Keep && !l.IsDataKind() && slices.Contains(e.Objects, l.Ref) {
			kept = append(kept, l.String())
		}
	}
	if len(kept) > 0 && !e.Findings().Has(effect.DependentsLost) {
		d.note(effect.DependentsLost.On(g.place.String(), "deleting it would delete %s, which should stay", prose.Some(kept, 3)).
			WithFix("Remove the ownerReferences that lead from them to this object."))
	}
}

// AtStake returns the objects that a backup must contain before a write is made.
func AtStake(place Place, w effect.Write, e effect.Effect) []Place {
	var places []Place
	for _, object := range e.Unique() {
		places = append(places, Place{Ref: object.Ref, Resource: object.Resource})
	}
	// What went along can be restored only under its owner. A CRD is saved with its objects.
	if len(w.Lost) > 0 || len(places) > 0 && w.Deletes && !place.IsCRD() {
		places = append(places, place)
	}
	return places
}

// BackUpObjects is the step that adds to the backup what the plan takes along.
type BackUpObjects struct{ Places []Place }

func (BackUpObjects) op() {}

// backUpAll schedules the backup of the CRDs that change, and then of what goes along.
func (d *Draft) backUpAll(l lane) after {
	file := d.plan.Options.Backup
	if file == "" || len(d.atStake) == 0 {
		return d.backUp(l)
	}
	var exported after
	if len(d.backedUp()) > 0 {
		exported = d.backUp(l)
	}
	slices.SortFunc(d.atStake, func(a, b Place) int { return a.Compare(b.Ref) })
	d.atStake = slices.Compact(d.atStake)
	for _, place := range d.atStake {
		l.show(Change{Action: BackUp, Ref: place.Ref, Note: "to " + file})
	}
	return l.step(exported, BackUpObjects{Places: d.atStake})
}
