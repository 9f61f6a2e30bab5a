package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// RunUnfinished is raised by an uninstall that keeps the objects.
var RunUnfinished = finding.Define(finding.Definition{
	Code: "RunUnfinished", Severity: finding.Blocking,
	Meaning: "An uninstall that leaves the objects running would forget a run that stopped with an object deleted or a workload scaled to zero. Only davit knows how to restore it.",
})

// Disowning is the whole of an uninstall that leaves every object running. It takes the place of a Plan's steps.
type Disowning struct {
	// Records is the Secrets in which the next installer keeps its releases. They are created first.
	Records  []*unstructured.Unstructured
	Cessions []*Cession
}

// NewDisowning plans to forget an install, and with a Succession to leave it to Helm. An empty manager means davit's own.
func NewDisowning(state State, options Options, manager string, succession Succession) *Plan {
	d := newDraft(state, options)
	p, given := d.plan, &release.Release{Info: release.Info{ID: d.plan.Install}, FieldManager: manager}
	p.Operation, p.Records, p.Disowning = record.Uninstall, true, &Disowning{Records: succession.Records}
	if latest := state.Record.Latest(); latest != nil {
		p.Package, p.From, p.Revision, given.Info = latest.Info.Package, latest.Info.Version, latest.Number, latest.Info
	}
	d.by = claimant(given, state, options, true)
	d.note(GuardManager(state.Record, options.ManagerKind, p.Operation)...)
	d.note(succession.Findings...)
	for _, secret := range succession.Records {
		p.Changes = append(p.Changes, Change{Action: Create, Ref: release.RefOf(secret), Note: "Helm's record"})
	}
	for _, entry := range record.Merge(state.Record.Inventory, state.Found) {
		d.disown(entry, succession)
	}
	for _, other := range state.Others {
		if latest := other.Latest(); latest.Status != record.Uninstalling && slices.Contains(latest.Info.DependsOn, p.Install) {
			d.note(StillNeeded.On(p.Install.String(), "%s depends on it, and davit will no longer keep it from being removed", other.Install).As(finding.Warning))
		}
	}
	p.Findings = append(finding.List{}, p.Findings.Waive(options.Waivers, false).Sorted()...)
	return p
}

func (d *Draft) disown(entry record.Entry, succession Succession) {
	live := d.state.Live[entry.Ref]
	if d.outOfReach(entry.Ref) {
		d.note(NotRemoved.On(entry.String(), "its mark cannot be taken off, because the server of API group %s does not answer", entry.Group).
			WithFix("Bring that back first.").Or("Or go on without it with %s.", NotRemoved.Allow("")))
	}
	if live == nil && d.state.Record.Former(entry.Ref) != nil || live != nil && live.GetAnnotations()[fields.StoppedAnnotation] != "" {
		d.note(RunUnfinished.On(entry.String(), "a run that did not finish has deleted or stopped it").WithFix("Run that command again, or roll back."))
	}
	for _, place := range Locate(d.state.Cluster, entry.Ref) {
		successor, toHelm := succession.successors[entry.Ref]
		c := &Cession{Place: place, By: d.by, ToHelm: toHelm, Release: successor}
		if c.Against(live) == nil {
			continue
		}
		// It may be readable in no other version.
		c.Resource.Version = live.GroupVersionKind().Version
		row := Change{Action: Keep, Ref: entry.Ref, Component: entry.Component}
		if others := release.MarkOf(live).Others(d.by.ID); len(others) > 0 {
			row.Note = "still used by " + names(others) + ", which will leave it behind"
		} else if successor.Name != "" {
			row.Note = "for Helm release " + successor.Name
		}
		d.plan.Changes, d.plan.Disowning.Cessions = append(d.plan.Changes, row), append(d.plan.Disowning.Cessions, c)
	}
}
