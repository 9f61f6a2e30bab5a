package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/release"
)

// tier is an object's place in the order within its component.
type tier int

const (
	namespaces tier = iota
	definitions
	// foundations is what pods need in order to start: accounts, roles, configuration, Services.
	foundations
	workloads
	// gates follow the workloads, or a webhook could refuse its own server.
	gates
	customResources
	// late waits until the rest of the component is ready.
	late
)

func tierOf(ref release.Ref) tier {
	switch {
	case ref.IsNamespace():
		return namespaces
	case ref.IsCRD():
		return definitions
	case ref.IsWorkload():
		return workloads
	case ref.IsAdmission() || ref.IsAPIService():
		return gates
	case ref.IsBuiltIn():
		return foundations
	default:
		return customResources
	}
}

func (o *object) tier() tier {
	if o.Late {
		return late
	}
	if o.scales != nil && (o.scales.IsStatefulSet() || !o.scales.IsBuiltIn()) {
		// The target's new retention policy must be in force first.
		return customResources
	}
	return tierOf(o.Ref)
}

func (c *component) in(t tier) []*object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *object) bool { return o.tier() != t })
}

// schedule orders an install, an upgrade or a rollback.
func (d *Draft) schedule() {
	whole := lane{plan: d.plan}
	start := d.prepare(whole)
	ends := map[string]after{}
	all := start
	for _, c := range d.components {
		l := lane{plan: d.plan, component: c.Name}
		parents := slices.Clone(start)
		for _, name := range c.DependsOn {
			parents = append(parents, ends[name]...)
		}
		ends[c.Name] = l.step(d.scheduleComponent(l, c, l.step(parents, Begin{})), End{})
		all = slices.Concat(all, ends[c.Name])
	}
	// The webhook of a CRD may be in any component, so conversion is proven after them all.
	rolledOut := d.drain(whole, whole.join(all))
	settled := rolledOut
	for _, c := range d.components {
		for _, o := range c.in(definitions) {
			if d.mayNeedRepair(o) {
				settled = slices.Concat(settled, whole.step(rolledOut, RepairFields{CRD: o.Name}))
			}
			if o.crd != nil {
				settled = slices.Concat(settled, o.crd.afterRollout(lane{plan: d.plan, component: c.Name}, o, rolledOut))
			}
		}
	}
	d.remove(whole, d.repairDependents(whole, whole.join(settled)), d.leaving, gates, customResources, workloads, foundations, definitions, namespaces)
}

// prepare schedules what comes before any component.
func (d *Draft) prepare(l lane) after {
	backedUp := d.clearAdmission(l, d.backUpAll(l))
	done := slices.Concat(backedUp, d.beforeRollout(l, backedUp))
	for _, namespace := range d.target.Fitted.Namespaces {
		if ref := release.NamespaceRef(namespace.Name); d.newNamespaces[namespace.Name] && d.find(ref) == nil {
			// Installs run side by side, so each makes sure of it, and the first says so.
			shown := !slices.ContainsFunc(d.target.announced, func(n release.Namespace) bool { return n.Name == namespace.Name })
			if shown {
				l.show(Change{Action: Create, Ref: ref})
			}
			done = append(done, l.step(backedUp, EnsureNamespace{Namespace: asCreated(namespace, d.target.Fitted), Shown: shown})...)
		}
	}
	for _, c := range d.components {
		done = append(done, d.applyAll(lane{plan: d.plan, component: c.Name}, c.in(namespaces), backedUp)...)
	}
	for _, issued := range d.plan.Certificates {
		for _, ref := range issued.Trusting {
			o := d.find(ref)
			if o == nil || o.live == nil || !o.Late || !certs.Trust(o.live.DeepCopy(), issued.CABundle) {
				continue
			}
			done = append(done, l.step(backedUp, Trust{Place: o.Place, CABundle: issued.CABundle})...)
		}
	}
	return l.join(done)
}

func (d *Draft) scheduleComponent(l lane, c *component, begin after) after {
	pre, post := d.events(c.Name)
	defined := begin
	for _, o := range c.in(definitions) {
		defined = slices.Concat(defined, d.define(l, c, o, begin))
	}
	defined = l.join(defined)
	// With no hooks in between, the foundations need not wait for the CRDs.
	founding := begin
	if hooked := d.runHooks(l, c, pre, defined); !slices.Equal(hooked, defined) {
		founding = hooked
	}
	// An object that a CRD owns needs the CRD's UID.
	free := slices.DeleteFunc(c.in(foundations), func(o *object) bool { return o.CollectedWith != "" })
	owned := slices.DeleteFunc(c.in(foundations), func(o *object) bool { return o.CollectedWith == "" })
	applied := l.join(d.applyAll(l, free, founding), d.applyAll(l, owned, slices.Concat(defined, founding)), d.supplyPods(l, c, post, founding))
	for _, t := range []tier{workloads, gates, customResources} {
		applied = d.applyAll(l, c.in(t), applied)
	}

	guarded := slices.ContainsFunc(c.in(late), func(o *object) bool { return o.row.Action != "" }) || d.provesConversion()
	// Post-hooks may need the workloads, or the workloads them, so they run beside the waits.
	hooked := len(c.hooksAt(post)) > 0 && !d.plan.Options.NoWait && len(c.in(late)) == 0
	var readiness after
	if !d.plan.Options.NoWait || guarded {
		readiness = d.awaitAll(l, c, applied, hooked, foundations, workloads, gates, customResources)
	}
	if hooked {
		return l.join(readiness, d.runHooks(l, c, post, applied, readiness...))
	}
	working := d.applyAll(l, c.in(late), l.join(applied, readiness))
	if !d.plan.Options.NoWait {
		working = l.join(working, d.awaitAll(l, c, working, false, late))
	}
	return d.runHooks(l, c, post, working)
}

// applyAll schedules objects side by side, but a binding after its role: the
// server lets only a user who could grant anything bind a role that is not there.
func (d *Draft) applyAll(l lane, objects []*object, follows after) after {
	steps := map[release.Ref]after{}
	all := follows
	for _, bindings := range []bool{false, true} {
		for _, o := range objects {
			if role, binds := roleOf(o.Manifest); binds == bindings {
				steps[o.Ref] = d.apply(l, o, slices.Concat(follows, steps[role]))
				all = slices.Concat(all, steps[o.Ref])
			}
		}
	}
	return l.join(all)
}

func roleOf(binding *unstructured.Unstructured) (release.Ref, bool) {
	roleRef, found, _ := unstructured.NestedStringMap(binding.Object, "roleRef")
	role := release.Ref{Group: "rbac.authorization.k8s.io", Kind: roleRef["kind"], Name: roleRef["name"]}
	if role.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	return role, found
}

// apply schedules one object's write, unless that has been done. It returns nothing if there is none.
func (d *Draft) apply(l lane, o *object, follows after) after {
	if o.scheduled {
		return o.steps
	}
	if o.scheduled = true; o.row.Action == "" {
		if !o.External {
			d.plan.Unchanged++
		}
		return nil
	}
	follows = d.clearWay(l, o, follows)
	grown := follows
	for _, grow := range o.grows {
		l.show(Change{Action: Update, Ref: grow.Ref, Note: "grows to " + grow.Size})
		grown = slices.Concat(grown, l.step(follows, grow))
	}
	l.show(o.row)
	if o.orphans && Retaining(o.live) != nil {
		grown = l.step(l.step(grown, RetainClaims{o.Place}), Await{Place: o.Place, Judge: hasBeenSeen})
	}
	if o.replaced = o.row.Action == Replace; o.replaced {
		grown = l.step(grown, o.replacement())
	}
	o.steps = l.step(grown, o.Claim)
	return o.steps
}

// awaitAll returns a step for each object of some tiers that may not be ready.
func (d *Draft) awaitAll(l lane, c *component, follows after, hooked bool, tiers ...tier) after {
	var all after
	for _, o := range c.objects {
		if slices.Contains(tiers, o.tier()) && c.judge.Tracks(o.Ref) && !o.expired(o.live) && (o.row.Action != "" || !c.judge.Of(o.live).Settled()) {
			all = append(all, l.step(follows, Await{Place: o.Place, Judge: c.judge.Of, Readiness: true, Hooked: hooked})...)
		}
	}
	return all
}
