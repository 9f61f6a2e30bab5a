package olmv0

import (
	"context"
	"errors"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
)

const uninstallKey = "uninstall"

var errNothingToRemove = errors.New("there is nothing for this controller to remove")

// letGo is for CSVs being deleted when none that stays can take their place.
func (p *installPass) letGo(ctx context.Context, leaving []*csv) error {
	if len(leaving) == 0 {
		return nil
	}
	current, err := p.Engine.Record(ctx, p.id)
	if err != nil && !errors.Is(err, engine.ErrNotInstalled) {
		return err
	}
	if slices.ContainsFunc(leaving, func(c *csv) bool { return c.Name == model.InstalledName(current) }) {
		return p.uninstall(ctx, leaving)
	}
	return p.release(ctx, leaving)
}

// uninstall removes the install, and then lets its CSVs go.
func (p *installPass) uninstall(ctx context.Context, leaving []*csv) (err error) {
	if len(leaving) == 0 && model.InstalledName(p.record) == "" {
		p.runs.Forget(p.id)
		return nil
	}
	p.progress, err = p.runs.Converge(ctx, controller.Goal{
		Install: p.id, Key: uninstallKey,
		Plan: func(ctx context.Context) (*engine.Change, error) { return p.planUninstall(ctx, leaving) },
	})
	switch {
	case errors.Is(err, errNothingToRemove) || p.progress.Stage == controller.Done:
		p.runs.Forget(p.id)
		return p.release(ctx, leaving)
	case err == nil && p.progress.Stage != controller.Starting:
		for _, c := range leaving {
			p.keep(c, deleting(p.progress.Message(p.id), p.progress.Code()))
		}
	}
	return err
}

// deleting is the state of a CSV whose uninstall is under way, or with a code, is refused.
func deleting(message string, code finding.Code) *model.State {
	return &model.State{Phase: v1alpha1.CSVPhaseDeleting, Reason: v1alpha1.CSVReasonWaitingForCleanupToComplete, Message: message, Code: code}
}

// planUninstall uses the controller's own rights, as OLM does: it removes only
// what is on record and marked, and a tenant's rights may be gone before its CSV is.
func (p *installPass) planUninstall(ctx context.Context, leaving []*csv) (*engine.Change, error) {
	if _, err := p.marked.Watch(ctx, deploymentKind); err != nil {
		return nil, err
	}
	marked := p.marked.Labelled(p.id.Label())
	current, err := p.Engine.Record(ctx, p.id)
	orphaned := len(leaving) == 0
	switch lost := errors.Is(err, engine.ErrNotInstalled); {
	case err != nil && !lost:
		return nil, err
	case lost && (orphaned || len(marked) == 0 && !p.Engine.Locked(ctx, p.id)), !lost && model.InstalledName(current) == "":
		return nil, errNothingToRemove
	case orphaned && slices.ContainsFunc(marked, func(object *controller.Meta) bool { return object.Kind == deploymentKind.Name }):
		// Its CSV orphaned it, or went without the finalizer's leave, and the operator was left running on purpose.
		return nil, errNothingToRemove
	}
	open := p.snapshot.IsOpen(p.id.Namespace)
	options := plan.Options{ManagerKind: kindCSV, DeleteKept: !open, Waivers: finding.Waivers{{Code: plan.StillNeeded}}}
	var allowance model.Allowance
	if !orphaned {
		// The installed CSV decides, since one that it has replaced always orphans.
		c := leaving[len(leaving)-1]
		if i := slices.IndexFunc(leaving, func(c *csv) bool { return c.Name == model.InstalledName(current) }); i >= 0 {
			c = leaving[i]
		}
		if open && controller.Orphans(c) {
			return nil, errNothingToRemove
		}
		allowance = p.allowanceOn(c)
		options.Waivers = append(options.Waivers, allowance.Waivers(c.Annotations[olm.AllowAnnotation])...)
	}
	change, err := p.Engine.PlanUninstall(ctx, engine.Request{Options: options}, p.id)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && open && controller.Orphaned(change.Plans[0]) {
		return nil, errNothingToRemove
	}
	if err == nil && !orphaned {
		change.Findings = controller.Advise(allowance, change.Findings)
	}
	return change, err
}

func (p *installPass) allowanceOn(c *csv) model.Allowance {
	return model.Allowance{
		Install: p.id, Version: c.Spec.Version.String(), Tenant: p.scope.Account() != nil, Given: c.Annotations[olm.AllowAnnotation],
		On: model.RefTo(kindCSV, c),
	}
}

// release lets deleted CSVs go, without the data that they own.
func (p *installPass) release(ctx context.Context, leaving []*csv) error {
	for _, c := range leaving {
		released := c.DeepCopy()
		if !controllerutil.RemoveFinalizer(released, model.Finalizer) {
			continue
		}
		// A CSV can own nothing that outlives its namespace.
		if p.snapshot.IsOpen(c.Namespace) {
			if err := p.Spare(ctx, c, p.allowanceOn(c)); err != nil {
				var code finding.Code
				if blocked, ok := errors.AsType[*controller.BlockedError](err); ok {
					code = blocked.Findings[0].Code
				}
				p.keep(c, deleting(controller.Explain(err), code))
				return err
			}
		}
		if err := controller.Patch(ctx, p.client, c, released); err != nil {
			return err
		}
	}
	return nil
}

// halt stops an operator whose APIs are another's, and keeps all else for its return.
func (p *installPass) halt(ctx context.Context, c *csv) (err error) {
	p.progress, err = p.runs.Converge(ctx, controller.Goal{
		Install: p.id, Key: "halt " + string(c.UID),
		Plan: func(ctx context.Context) (*engine.Change, error) {
			current, err := p.Engine.Record(ctx, p.id)
			if err != nil {
				return nil, err
			}
			rel, err := p.Engine.Release(ctx, p.id, current.Latest())
			if err != nil {
				return nil, err
			}
			for i := range rel.Components {
				component := &rel.Components[i]
				component.Objects = slices.DeleteFunc(component.Objects, func(o release.Object) bool { return o.Late || release.RefOf(o.Manifest).IsWorkload() })
			}
			return p.Engine.Plan(ctx, engine.Request{Options: plan.Options{ManagerKind: kindCSV, Owner: ownerFor(c), Account: p.scope.Account()}}, rel)
		},
	})
	return err
}
