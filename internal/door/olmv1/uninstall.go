package olmv1

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/door/olmv1/api"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

var errNothingToRemove = errors.New("there is nothing for this door to remove")

// uninstall removes the install, and then lets its extension go.
func (p *pass) uninstall(ctx context.Context) (err error) {
	if status := p.ext.Status.Install; status != nil {
		p.installed = &status.Bundle
	}
	if controllerutil.ContainsFinalizer(p.ext, api.Finalizer) {
		p.progress, err = p.runs.Converge(ctx, controller.Goal{
			Install: p.id, Key: text("uninstall", p.ext.UID, p.ext.Annotations), Plan: p.planUninstall,
		})
		if p.silent = err == nil && p.progress.Stage == controller.Starting; !errors.Is(err, errNothingToRemove) && p.progress.Stage != controller.Done {
			return err
		}
	}
	p.runs.Forget(p.id)
	p.silent = true
	return p.release(ctx, p.ext)
}

func (p *pass) planUninstall(ctx context.Context) (*engine.Change, error) {
	current, err := p.Engine.Record(ctx, p.id)
	switch lost := errors.Is(err, engine.ErrNotInstalled); {
	case err != nil && !lost:
		return nil, err
	case controllerutil.ContainsFinalizer(p.ext, metav1.FinalizerOrphanDependents):
		return nil, errNothingToRemove
	case lost && p.ext.Status.Install == nil, !lost && !drives(p.ext, current.Latest().Info):
		return nil, errNothingToRemove
	case p.ext.Says(api.HandOverAnnotation) && (lost || current.Latest().Info.Driver.Successor != ""):
		return nil, errNothingToRemove
	}
	var version string
	if err == nil {
		version = current.Latest().Info.Version
	}
	options := plan.Options{Door: api.KindExtension, Account: p.ext.Account(), Waivers: p.waivers(version)}
	if options.DeleteCRDs = p.ext.Says(api.DeleteCRDsAnnotation); options.DeleteCRDs {
		options.Waivers = append(options.Waivers, finding.Waiver{Code: removal.CRDHasObjects})
	}
	change, err := p.Engine.PlanUninstall(ctx, engine.Request{Options: options}, p.id)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && orphaned(change.Plans[0]) {
		return nil, errNothingToRemove
	}
	if err == nil {
		change.Findings = p.advise(change.Findings, version)
	}
	return change, err
}

// orphaned tells an orphaning deletion by its work, since the garbage collector may
// have taken its finalizer off before the controller looks: the Deployments have no owner.
func orphaned(uninstall *plan.Plan) bool {
	if latest := uninstall.Record.Latest(); latest != nil && latest.Status == record.Uninstalling {
		return false
	}
	ownerless := false
	for ref, live := range uninstall.Live {
		if live != nil && ref.IsWorkload() && release.MarkOf(live).HeldBy(uninstall.Install) {
			if ownerless = len(live.GetOwnerReferences()) == 0; !ownerless {
				break
			}
		}
	}
	return ownerless
}
