package olmv0

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// This file is what the reconcilers do for an install that was adopted from upstream OLM.

// certificateDue overrides every hold: an expired certificate would stop the operator.
func certificateDue(c *csv) bool {
	return c.Status.CertsRotateAt != nil && !time.Now().Before(c.Status.CertsRotateAt.Time)
}

// frozen reports whether the install waits for an approval, with nothing written.
func (p *installPass) frozen(living []*csv) bool {
	i := slices.IndexFunc(living, func(c *csv) bool { return olm.Frozen(c) })
	if i < 0 || certificateDue(living[i]) || p.record != nil && !p.record.Latest().Info.AsFound {
		return false
	}
	if at := living[i].Status.CertsRotateAt; at != nil {
		p.progress.Again = at.Time
	}
	p.runs.Forget(p.id)
	return true
}

// planAsFound plans to keep what was adopted. kept is false once the CSV is to be rendered.
func (rc *reconciler) planAsFound(ctx context.Context, o *model.Operator) (change *engine.Change, kept bool, err error) {
	if o.CSV.Annotations[olm.AsFoundAnnotation] != model.AsFoundAt(o.CSV) || certificateDue(o.CSV) {
		return nil, false, nil
	}
	r, err := rc.Engine.Record(ctx, o.ID)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && (!r.Latest().Info.AsFound || model.InstalledName(r) != o.CSV.Name) {
		return nil, false, nil
	}
	var rel *release.Release
	if err == nil {
		rel, err = rc.Engine.Release(ctx, o.ID, r.Latest())
	}
	if err != nil {
		return nil, false, err
	}
	in, err := model.InputsOf(rel)
	reconfigured := o.Subscription != nil && olm.Unreadable(o.Subscription) == "" && model.JSON(o.Config()) != model.JSON(in.Config)
	if err != nil || reconfigured || !slices.Equal(rel.Watch, o.Scope.Watch()) {
		return nil, false, err
	}
	rel.Manager = o.Manager()
	options := plan.Options{ManagerKind: kindCSV, Owner: ownerFor(o.CSV), Account: o.Scope.Account()}
	options.Adopt = func(live *unstructured.Unstructured) bool { return mayAdopt(live, options.Account, rel) }
	change, err = rc.Engine.Plan(ctx, engine.Request{Options: options}, rel)
	if status := o.CSV.Status; err == nil && status.CertsRotateAt != nil && status.CertsLastUpdated != nil {
		// Upstream's certificate serves until the time at which upstream would have renewed it.
		change.Plans[0].Certificates = []certs.Issued{{Made: status.CertsLastUpdated.Time, RenewAt: status.CertsRotateAt.Time}}
	}
	return change, true, err
}

// noteHolds says in a condition what waits for an approval.
func (p *subscriptionPass) noteHolds() {
	if held := olm.Held(model.RefTo("Subscription", p.sub), p.sub.Annotations); len(held) > 0 {
		p.report.set(conditionHeld, string(held[0].Code), controller.Describe(held))
	}
}

// heldAfterAdoption notes a resolution in the Subscription's hold, and reports whether it must wait.
func (p *subscriptionPass) heldAfterAdoption(ctx context.Context, choices []choice) (bool, error) {
	if !olm.HoldUpgrade.On(p.sub) || p.takesOver(choices) {
		return olm.Frozen(p.sub), nil
	}
	noted := p.sub.DeepCopy()
	switch last := len(choices) - 1; {
	case last >= 0 && choices[last].ID == p.id && p.newest == nil:
		noted.Annotations[string(olm.HoldUpgrade)] = olm.UpgradeCause("", choices[last].Bundle.Name)
	case last >= 0 && choices[last].ID == p.id:
		noted.Annotations[string(olm.HoldUpgrade)] = olm.UpgradeCause(p.newest.Name, choices[last].Bundle.Name)
	case slices.ContainsFunc(p.sources, func(s *source) bool { return s.Content == nil }):
		// A catalog that is still unread may have what an upgrade needs.
	default:
		delete(noted.Annotations, string(olm.HoldUpgrade))
	}
	if !equality.Semantic.DeepEqual(noted.Annotations, p.sub.Annotations) {
		if err := controller.Patch(ctx, p.client, p.sub, noted); err != nil {
			return true, err
		}
		p.sub = noted
	}
	return olm.HoldUpgrade.On(p.sub) || olm.Frozen(p.sub), nil
}

// takesOver is true of a resolution to the same bundle that another manager runs and is handing over. That is no upgrade.
func (p *subscriptionPass) takesOver(choices []choice) bool {
	r := p.records[p.id]
	if r == nil || p.newest != nil || len(choices) == 0 {
		return false
	}
	running := r.Latest().Info
	return running.YieldsTo(kindCSV) && running.Origin.Bundle == choices[len(choices)-1].Bundle.Name
}
