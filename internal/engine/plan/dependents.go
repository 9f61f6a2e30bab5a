package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Dependents asks what still names the versions that a run stops serving, and what applies the objects that it converts.
type Dependents struct {
	Changes   []dependents.Change
	Converted []*convert.Stored
	Consent   dependents.Consent
	// Own is true of what the run itself replaces.
	Own func(dependents.Dependent) bool
}

// DependentFacts is the answer to Dependents.
type DependentFacts struct {
	Findings finding.List
	Repairs  []dependents.Repair
}

// RepairDependents moves owner references, and with consent Helm's records, off the versions that have gone.
type RepairDependents struct {
	Changes []dependents.Change
	Consent dependents.Consent
}

func (RepairDependents) op() {}

// followsUnfinished reports whether an upgrade may have removed a version, and stopped before it repaired what names that.
func (d *Draft) followsUnfinished() bool {
	latest := d.state.Record.Latest()
	return latest != nil && latest.Status != record.Deployed && d.state.Record.Working() != nil
}

// versionsLeaving returns the change if a CRD stops serving a version in this run, or did in one that is unfinished.
func (d *Draft) versionsLeaving(o *object) (change dependents.Change, leaves bool) {
	var served []string
	switch {
	case o.crd != nil:
		change.Live, change.Next, served = o.crd.Live, o.crd.Next, versions.Served(o.crd.Live)
	case o.IsCRD() && !o.External && o.live != nil && d.followsUnfinished():
		if change.Next = d.typed(o.live); change.Next == nil {
			return change, false
		}
		change.Live = change.Next
	default:
		return change, false
	}
	for _, prior := range d.by.Priors[o.Ref] {
		if crd, err := versions.FromUnstructured(prior); err == nil && d.followsUnfinished() {
			served = append(served, versions.Served(crd)...)
		}
	}
	slices.Sort(served)
	change.Abrupt = !slices.ContainsFunc(served, func(name string) bool { return versions.Serves(change.Next, name) })
	change.Leaving = slices.DeleteFunc(slices.Compact(served), func(name string) bool { return versions.Serves(change.Next, name) })
	change.Abrupt = change.Abrupt || o.crd != nil && !check.TakesWritesBeyond(o.crd.Live, change.Leaving...)
	return change, len(change.Leaving) > 0 && versions.Readable(change.Next) != ""
}

func (d *Draft) dependentsQuestion() *Dependents {
	options := d.plan.Options
	// Repairing an owner reference loses nothing, so agreeing to the plan is consent enough.
	q := &Dependents{Own: d.replaces, Consent: dependents.Consent{Owners: true, Helm: options.Repair, Backup: options.Backup != "", Rules: options.Rules}}
	for o := range d.objects {
		if change, leaves := d.versionsLeaving(o); leaves {
			q.Changes = append(q.Changes, change)
		}
		if o.crd != nil && o.crd.route == byRules && o.crd.facts.Preview.Changed > 0 {
			q.Converted = append(q.Converted, o.crd.Rules)
		}
	}
	if d.dependents = q; len(q.Changes)+len(q.Converted) == 0 || options.NoDryRuns {
		d.dependents = nil
	}
	return d.dependents
}

func (d *Draft) replaces(dependent dependents.Dependent) bool {
	id := release.ID{Namespace: dependent.Object.Namespace, Name: dependent.Object.Name}
	switch dependent.Role { //nolint:exhaustive // the rest are objects
	case dependents.OwnerReference:
		return false
	case dependents.Install:
		return id == d.plan.Install
	case dependents.HelmRelease, dependents.HelmHistory:
		return slices.ContainsFunc(d.components, func(c *component) bool {
			return slices.ContainsFunc(c.Superseded, func(object *unstructured.Unstructured) bool { return release.HelmReleaseOf(object) == id })
		})
	}
	return d.plan.claims[dependent.Object] != nil || d.plan.departures[dependent.Object] != nil
}

func (d *Draft) noteDependents(facts DependentFacts) {
	for _, f := range facts.Findings {
		if d.plan.Options.Undoes != nil {
			// Going back to what worked must not wait for others.
			f = f.As(finding.Warning)
		}
		d.note(f)
	}
	d.repairs = facts.Repairs
}

// repairDependents comes after the rollout, when no old operator is left to name the old version again, and no rollback will bring that back.
func (d *Draft) repairDependents(l lane, follows after) after {
	if d.dependents == nil || len(d.dependents.Changes) == 0 {
		return follows
	}
	for _, repair := range d.repairs {
		l.show(Change{Action: Repair, Ref: repair.Ref, Note: repair.Note})
	}
	mayOwn := func(o *object) bool { return o.crd != nil && o.crd.facts.Objects != 0 && o.row.Action != "" }
	if len(d.repairs) == 0 && !slices.ContainsFunc(slices.Collect(d.objects), mayOwn) {
		return follows
	}
	return l.step(follows, RepairDependents{Changes: d.dependents.Changes, Consent: d.dependents.Consent})
}
