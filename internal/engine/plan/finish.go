package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
)

// Questions returns what must be asked before Review.
func (d *Draft) Questions() Questions {
	q := Questions{Outcome: d.plan.Outcome, Orphans: d.orphanQuestions()}
	for o := range d.reviewed {
		if o.write.After != nil && !o.IsBuiltIn() {
			q.Views = append(q.Views, View{Place: o.Place, Owners: o.Owners(o.live)})
		}
		if o.write.Manifest == nil || o.RetriesRefusal || o.write.Findings.Waive(d.plan.Options.Waivers, false).Err() != nil {
			continue
		}
		claim, write := o.Claim, o.write
		if o.crd != nil {
			q.CRDs = append(q.CRDs, o.crd.CRDChange)
		}
		if o.crd != nil && len(versions.DroppedStored(o.crd.Live, o.crd.Next)) > 0 {
			// The server refuses the manifest itself until the objects have been migrated.
			claim = o.as(versions.Bridge(o.crd.Live, o.crd.Next))
			write = claim.Against(o.live)
		}
		if write.Manifest != nil && !d.plan.Options.NoDryRuns {
			q.DryRuns = append(q.DryRuns, d.dryRun(o, claim, write))
		}
	}
	for _, l := range d.leaving {
		if l.crd != nil {
			q.Leaving = append(q.Leaving, LeavingCRD{CRD: l.crd, Detaching: l.write.Action == Keep && d.losesWebhook(l.crd)})
		}
	}
	return q
}

func (d *Draft) dryRun(o *object, claim *Claim, write Write) DryRun {
	return DryRun{
		Place: o.Place, Manifest: d.unobstructed(o, write.Manifest), Manager: d.by.FieldManager, Privileged: o.Privileged,
		Homeless: d.newNamespaces[o.Namespace], Live: o.live, After: d.unobstructed(o, write.After), Patch: write.Patch,
		Fresh: func() *unstructured.Unstructured {
			return d.unobstructed(o, claim.Succeeding(o.live).Against(nil).Carried)
		},
		Siblings: func(object *unstructured.Unstructured, refused []string, reach int) []fields.Sibling {
			return claim.Owners(o.live).Siblings(object, write.Manifest, refused, reach)
		},
	}
}

// Review settles how each object is written, and returns what must be asked before Finish.
func (d *Draft) Review(answers Answers) Questions {
	var q Questions
	for o := range d.reviewed {
		if facts, asked := answers.CRDs[o.Name]; o.crd != nil && asked {
			d.routeCRD(o, facts)
		}
		if o.hidden = answers.Hidden[o.Ref]; len(o.hidden.Fields) == 0 {
			o.hidden = d.hiddenByNewVersion(o)
		}
		if d.review(o, answers.Verdicts[o.Ref]); o.orphans {
			q.Remade = append(q.Remade, Remade{Live: o.live, After: o.write.After})
		}
		d.reviewOrphans(o, answers.Orphans)
		d.reviewOrdinals(o)
		d.reviewNewKind(o)
	}
	d.noteSpentHooks()
	d.reviewLeaving(answers)
	q.Scopes, q.Dependents = d.scopes(), d.dependentsQuestion()
	return q
}

// Finish turns the draft into a plan. The draft is used up.
func (d *Draft) Finish(answers Answers) *Plan {
	for o := range d.reviewed {
		if o.orphans {
			d.reviewClaims(o, answers.Claims[o.Ref])
		}
	}
	d.gate(answers.Graphs)
	d.noteDependents(answers.Dependents)
	d.note(backup.Gaps(d.backedUp()...)...)
	d.adviseWithoutAdopt()
	options := d.plan.Options
	d.plan.Findings = append(finding.List{}, d.plan.Findings.Waive(options.Waivers, options.Backup != "").Sorted()...)
	switch d.plan.Operation {
	case record.Uninstall:
		d.scheduleUninstall()
	case record.Test:
		d.scheduleTests()
	default:
		d.schedule()
	}
	d.plan.Changes = append(d.plan.Changes, d.volumes...)
	d.plan.conceal(d.target)
	return d.plan
}
