package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// route is how a CRD gets from its live form to the next. The zero value is one apply.
type route int

const (
	// byLiveWebhook migrates first, while the webhook that is running can convert.
	byLiveWebhook route = iota + 1
	// byRelabel migrates with no webhook, through a CRD that has the versions of both.
	byRelabel
	// byNextWebhook serves the new versions, rolls out, proves conversion and only then moves storage.
	byNextWebhook
	// byRules converts each object in place, under a CRD that keeps both forms.
	byRules
)

// transition is the change to a CRD that exists.
type transition struct {
	CRDChange
	route route
	facts CRDFacts
}

// MustMigrate reports whether Next can be applied only once the objects have
// been rewritten: it lacks a stored version, or the webhook that reads one.
func (c CRDChange) MustMigrate() bool {
	return len(versions.DroppedStored(c.Live, c.Next)) > 0 ||
		versions.HasWebhook(c.Live) && !versions.HasWebhook(c.Next) && versions.RouteOf(c.Live, c.Next) != versions.Stay
}

// MovesStorage reports whether objects are written in another version afterwards.
func (c CRDChange) MovesStorage() bool { return versions.Storage(c.Live) != versions.Storage(c.Next) }

// Relabelled returns the change as it is when no webhook takes part. Under a
// live webhook, every object has first been brought to the storage version.
func (c CRDChange) Relabelled() CRDChange {
	live := c.Live
	if versions.HasWebhook(live) {
		live = versions.WithoutWebhook(live)
		live.Status.StoredVersions = []string{versions.Storage(live)}
		live.Spec.Versions = slices.DeleteFunc(live.Spec.Versions, func(v versions.Version) bool { return !v.Storage })
	}
	return CRDChange{Live: live, Next: versions.WithoutWebhook(c.Next)}
}

func (d *Draft) typed(crd *unstructured.Unstructured) *versions.CRD {
	typed, err := versions.FromUnstructured(crd)
	if err != nil {
		d.note(ObjectMalformed.On(release.CRDRef(crd.GetName()).String(), "%v", err).WithFix("Correct the manifest."))
		return nil
	}
	return fence.Without(typed)
}

// draftCRD applies an administrator's overrides, and notes a change for judging.
func (d *Draft) draftCRD(o *object) {
	if o.write.Manifest == nil && (o.External || o.live.GetAnnotations()[versions.OverridesAnnotation] == "") {
		return
	}
	live, given := d.typed(o.live), d.typed(o.Manifest)
	if live == nil || given == nil {
		return
	}
	next, findings := versions.ApplyOverrides(live, given)
	d.note(findings...)
	if next != given {
		// The hash stays the manifest's, so that an override alone calls for no write.
		o.Manifest = o.as(next).Manifest
		o.decide()
	}
	if o.write.Manifest == nil {
		return
	}
	o.crd = &transition{CRDChange: changeOf(live, next, o.Owners(o.live).DropsConversion(o.Manifest))}
	var err error
	if o.crd.Rules, err = convert.ForStored(d.plan.Options.Rules, o.crd.Live, o.crd.Next); err != nil {
		d.note(ObjectMalformed.On(o.String(), "%v", err).WithFix("Correct the manifest."))
		o.crd.Rules = nil
	}
}

// changeOf allows for a webhook that another manager has set, and that an apply leaves in place.
func changeOf(live, next *versions.CRD, dropsConversion bool) CRDChange {
	if next.Spec.Conversion == nil && versions.HasWebhook(live) && !dropsConversion {
		next = versions.WithConversionOf(next, live)
	}
	return CRDChange{Live: live, Next: next}
}

// ChangeTo returns what applying a manifest of the claim does to a live CRD.
func (c *Claim) ChangeTo(live, manifest *unstructured.Unstructured) (CRDChange, error) {
	from, err := versions.FromUnstructured(live)
	if err != nil {
		return CRDChange{}, err
	}
	to, err := versions.FromUnstructured(manifest)
	if err != nil {
		return CRDChange{}, err
	}
	return changeOf(fence.Without(from), fence.Without(to), c.Owners(live).DropsConversion(manifest)), nil
}

// as returns the claim to a CRD with the versions of another form of it, and
// with no webhook if that has none.
func (c *Claim) as(crd *versions.CRD) *Claim {
	// A typed CRD always converts.
	form, _ := versions.ToUnstructured(crd)
	spec, _ := form.Object["spec"].(map[string]any)
	manifest := c.Manifest.DeepCopy()
	_ = unstructured.SetNestedField(manifest.Object, spec["versions"], "spec", "versions")
	if spec["conversion"] != nil && !versions.HasWebhook(crd) {
		_ = unstructured.SetNestedField(manifest.Object, spec["conversion"], "spec", "conversion")
	}
	return c.with(manifest)
}

// routeCRD chooses the way by which no stored value is lost, or says why there is none.
func (d *Draft) routeCRD(o *object, facts CRDFacts) {
	t := o.crd
	t.facts = facts
	live, next := t.Live, t.Next
	viaLive := facts.Converts && versions.Find(live, versions.Storage(next)) != nil
	webhooks := versions.HasWebhook(live) || versions.HasWebhook(next)
	verdict := facts.Findings
	if !t.usesRules(viaLive) {
		t.Rules = nil
	}
	switch {
	case t.Rules != nil:
		t.route, verdict = byRules, slices.Concat(facts.Preview.Findings, NeedsBackup(o.Name, d.plan.Options.Backup), d.ownOldForms(t.Rules))
	case t.MustMigrate() && viaLive:
		t.route = byLiveWebhook
	case t.MustMigrate() && facts.Relabelled.Err() != nil && versions.HasWebhook(next) && d.runsPods():
		t.route = byNextWebhook
	case t.MustMigrate():
		if t.route = byRelabel; webhooks {
			verdict = facts.Relabelled
		}
	case !versions.HasWebhook(next) || !t.MovesStorage() || viaLive:
	case d.runsPods():
		t.route = byNextWebhook
	case facts.Objects != 0:
		d.note(HeldBack.On(o.String(), "storage stays in %s: nothing here runs the webhook that converts to %s", versions.Storage(live), versions.Storage(next)).
			WithFix("Run this again once the webhook is up."))
		t.Next = versions.Staged(live, next)
		o.Claim = o.as(t.Next)
		o.decide()
	}
	verdict = slices.Concat(verdict, facts.Migration, d.guardSharers(o))

	options := d.plan.Options
	blocking := verdict.Waive(options.Waivers, true).Blocking()
	// Keeping the newer CRD does not help an operator that would misread converted objects.
	misread := d.plan.Operation == record.Rollback && blocking.Has(convert.NotUndone)
	if len(blocking) > 0 && (d.rollsBack() || o.unrevised()) && t.canStay() && !misread {
		d.note(NewerCRDKept.On(o.String(), "kept as it is, because going back would do harm: %s", blocking[0].Cause).
			WithFix("The older operator runs against it, and may drop fields that it does not know from objects that it rewrites. Back them up first."))
		o.Deferring, o.crd = true, nil
		o.decide()
		return
	}
	d.note(verdict...)
}

// rollsBack is also true of a run that only repairs what a rollback has deployed.
func (d *Draft) rollsBack() bool {
	return d.plan.Operation == record.Rollback || !d.plan.Records && d.state.Record.Latest().Operation == record.Rollback
}

// canStay reports whether the older operator could work with the live CRD.
func (t *transition) canStay() bool {
	return t.route != byRules && versions.ConvertingFrom(t.Live) == "" && !versions.HasWebhook(t.Live) &&
		!slices.ContainsFunc(versions.Served(t.Next), func(v string) bool { return !versions.Serves(t.Live, v) })
}

func (d *Draft) guardSharers(o *object) finding.List {
	sharers := o.sharers(o.live)
	gone := slices.DeleteFunc(versions.Served(o.crd.Live), func(v string) bool { return versions.Serves(o.crd.Next, v) })
	if len(sharers) == 0 || len(gone) == 0 {
		return nil
	}
	return finding.List{VersionShared.On(o.String(), "stops serving %s, which %s may use", prose.Some(gone, 3), names(sharers)).
		WithFix("Allow this, and upgrade the other install straight after.")}
}

func (d *Draft) runsPods() bool {
	for o := range d.objects {
		if o.IsWorkload() {
			return true
		}
	}
	return false
}

func (d *Draft) provesConversion() bool { return len(d.routed(byNextWebhook)) > 0 }

func (d *Draft) routed(by route) []*object {
	return slices.DeleteFunc(slices.Collect(d.objects), func(o *object) bool { return o.crd == nil || o.crd.route != by })
}

// beforeRollout schedules what needs the old operator's webhook, then stops the
// operator where it could write what a migration would lose.
func (d *Draft) beforeRollout(l lane, follows after) after {
	follows = d.recheck(l, d.liftFences(l, follows))
	converted := slices.Concat(follows, d.detach(l, follows))
	for _, o := range d.routed(byLiveWebhook) {
		moved := l.step(follows, ReviseCRD{As: versions.WithStorage(o.crd.Live, versions.Storage(o.crd.Next))})
		converted = append(converted, o.crd.migrate(l, o, moved, versions.Storage(o.crd.Next))...)
	}
	relabelled := slices.DeleteFunc(d.routed(byRelabel), func(o *object) bool { return o.crd.facts.Objects == 0 })
	relabelled = append(relabelled, d.routed(byRules)...)
	for _, o := range relabelled {
		if o.crd.facts.Converts && len(versions.Stale(o.crd.Live)) > 0 {
			converted = append(converted, o.crd.migrate(l, o, follows, versions.Storage(o.crd.Live))...)
		}
	}
	converted = l.join(converted)
	stopped := converted
	pause := func(ref release.Ref, note string, op Op) {
		l.show(Change{Action: Stop, Ref: ref, Note: note})
		stopped = slices.Concat(stopped, l.step(converted, op, RollBack{}))
		// The apply is what undoes it.
		if o := d.find(ref); o != nil {
			o.row.Action, o.row.Ref = cmp.Or(o.row.Action, Update), o.Ref
		}
	}
	if operators := d.operatorsOf(relabelled); len(operators) > 0 {
		for _, op := range d.gatesOf(relabelled) {
			pause(op.Ref, "it admits every write while its server is stopped", op)
		}
		for _, place := range operators {
			pause(place.Ref, "while its objects are migrated", StopWorkload{place})
		}
	}
	stopped = l.join(stopped)
	checked := stopped
	for _, o := range d.routed(byRelabel) {
		checked = slices.Concat(checked, l.step(stopped, Recheck{o.crd.Relabelled()}, RollBack{}))
	}
	for _, o := range d.routed(byRules) {
		checked = slices.Concat(checked, l.step(stopped, Recheck{o.crd.CRDChange}, RollBack{}))
	}
	return checked
}

// recheck judges again, before the first write, each change that removes a field
// or takes several steps: a plan may wait for its approval while the objects go
// on changing. Every change is also judged just before its own write.
func (d *Draft) recheck(l lane, follows after) after {
	checked := follows
	for o := range d.objects {
		if t := o.crd; t != nil && t.route != byRelabel && t.route != byRules && o.row.Action != "" && (t.removes() || t.route != 0 && check.NeedsScan(t.Live, t.Next)) {
			checked = slices.Concat(checked, l.step(follows, Recheck{t.CRDChange}, RollBack{}))
		}
	}
	return l.join(checked)
}

// define schedules a CRD as far as it can go before the rollout, and waits until it is served.
func (d *Draft) define(l lane, c *component, o *object, follows after) after {
	t := o.crd
	switch {
	case o.External:
		return d.trustExternal(l, o, d.awaitExternal(l, c, o, follows))
	case t == nil || o.row.Action == "":
		follows = slices.Concat(follows, d.apply(l, o, follows))
	case t.route == byNextWebhook:
		row := o.row
		row.Note = "storage stays in " + versions.Storage(t.Live) + " until conversion is proven"
		l.show(row)
		follows = l.step(follows, o.as(versions.Staged(t.Live, t.Next)))
	case t.route == byRules:
		follows = t.convert(l, o, follows)
		l.show(o.row)
		follows = t.arrive(l, o, follows)
	case t.route == byRelabel:
		follows = l.step(follows, o.as(t.fencedBridge()), RollBack{})
		follows = t.migrate(l, o, follows, versions.Storage(t.Next), RollBack{})
		fallthrough
	default:
		l.show(o.row)
		follows = t.arrive(l, o, follows)
	}
	if t != nil && o.row.Action != "" && d.hasObjectsOf(t.Next) && check.Compare(t.Live, t.Next).Has(check.MergeChanged) {
		// A dry run by the old schema would not show what a write by the new one erases.
		follows = l.step(follows, AwaitSchema{CRD: o.Name})
	}
	if o.row.Action == "" && c.judge.Of(o.live).Ready {
		return follows
	}
	return l.step(follows, Await{Place: o.Place, Judge: c.judge.Of})
}

func (d *Draft) hasObjectsOf(crd *versions.CRD) bool {
	return slices.ContainsFunc(slices.Collect(d.objects), func(o *object) bool { return o.Group == crd.Spec.Group && o.Kind == crd.Spec.Names.Kind })
}

// drain schedules the wait for the old operator's pods to end. A conversion
// webhook's Service publishes them to the last, so a probe that happened to
// reach a new pod would prove nothing about the next request.
func (d *Draft) drain(l lane, follows after) after {
	drained := follows
	for o := range d.objects {
		if o.Group == "apps" && o.live != nil && d.provesConversion() {
			drained = slices.Concat(drained, l.step(follows, Drain{o.Place}))
		}
	}
	return l.join(drained)
}

// mayNeedRepair is true of a CRD from which a killed run may have removed a version,
// and not yet repaired after it. Its objects may be unreadable until the rollout.
func (d *Draft) mayNeedRepair(o *object) bool {
	if !d.plan.Resumes || o.External || o.live == nil || o.crd != nil && o.row.Action != "" {
		return false
	}
	live, err := versions.FromUnstructured(o.live)
	return err == nil && versions.Readable(live) != ""
}

// afterRollout schedules the rest of a change that needed the new webhook.
func (t *transition) afterRollout(l lane, o *object, follows after) after {
	if t.route != byNextWebhook {
		return nil
	}
	target := versions.Storage(t.Next)
	l.show(Change{Action: Probe, Ref: o.Ref, Note: "reads its objects in each version, then moves storage to " + target})
	follows = l.step(follows, ProbeConversion{CRD: o.Name}, ReviseCRD{As: t.Live}, RollBack{})
	if t.MustMigrate() {
		follows = t.migrate(l, o, l.step(follows, o.as(versions.Bridge(t.Live, t.Next))), target)
	}
	return t.arrive(l, o, follows)
}

func (t *transition) migrate(l lane, o *object, follows after, to string, onFailure ...Op) after {
	row := Change{Action: Migrate, Ref: o.Ref, Note: "its objects to " + to}
	if t.facts.Objects >= 0 {
		row.Objects, row.Note = &t.facts.Objects, fmt.Sprintf("%s to %s", prose.Count(t.facts.Objects, "object"), to)
	}
	l.show(row)
	leaving := slices.DeleteFunc(versions.Dropped(t.Live, t.Next), func(v string) bool { return v == to })
	return l.step(follows, MigrateStorage{CRD: o.Name, Leaving: leaving}, onFailure...)
}

// arrive applies the CRD itself. Clients may name a version in managedFields
// until the moment that it goes, so those are repaired on both sides of that.
func (t *transition) arrive(l lane, o *object, follows after) after {
	dropped := versions.Dropped(t.Live, t.Next)
	if len(dropped) == 0 {
		return l.step(follows, o.Claim)
	}
	follows = l.step(follows, RepairFields{CRD: o.Name, Leaving: dropped})
	return l.step(l.step(follows, o.Claim), RepairFields{CRD: o.Name})
}

// backedUp returns the CRDs that a backup saves: all that the plan changes or deletes.
func (d *Draft) backedUp() []*versions.CRD {
	if d.plan.Options.Backup == "" {
		return nil
	}
	var crds []*versions.CRD
	for o := range d.objects {
		if o.crd != nil {
			crds = append(crds, o.crd.Live)
		}
	}
	for _, leaver := range d.leaving {
		if leaver.crd != nil {
			crds = append(crds, leaver.crd)
		}
	}
	return crds
}

// backUp schedules the export.
func (d *Draft) backUp(l lane) after {
	file := d.plan.Options.Backup
	var crds []string
	for _, crd := range d.backedUp() {
		crds = append(crds, crd.Name)
	}
	if file == "" {
		return nil
	}
	if len(crds) == 0 {
		d.note(BackupUnneeded.On(d.plan.Install.String(), "no CRD changes, so %s is not written", file))
		return nil
	}
	for _, name := range crds {
		l.show(Change{Action: BackUp, Ref: release.CRDRef(name), Note: "to " + file})
	}
	return l.step(nil, Export{CRDs: crds, File: file})
}
