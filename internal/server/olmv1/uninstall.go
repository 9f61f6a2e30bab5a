package olmv1

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/server/controller"
)

var errNothingToRemove = errors.New("there is nothing for this controller to remove")

// uninstall removes the install, and then lets its extension go.
func (p *pass) uninstall(ctx context.Context) (err error) {
	if status := p.ext.Status.Install; status != nil {
		p.installed = &status.Bundle
	}
	if controllerutil.ContainsFinalizer(p.ext, api.Finalizer) {
		p.progress, err = p.runs.Converge(ctx, controller.Goal{
			Install: p.id, Key: model.JSON([]any{"uninstall", p.ext.UID, p.ext.Annotations}), Plan: p.planUninstall,
		})
		if p.silent = err == nil && p.progress.Stage == controller.Starting; !errors.Is(err, errNothingToRemove) && p.progress.Stage != controller.Done {
			return err
		}
	}
	p.runs.Forget(p.id)
	err = p.release(ctx, p.ext)
	p.silent = err == nil || apierrors.IsConflict(err)
	return err
}

func (p *pass) planUninstall(ctx context.Context) (*engine.Change, error) {
	current, err := p.Engine.Record(ctx, p.id)
	switch lost := errors.Is(err, engine.ErrNotInstalled); {
	case err != nil && !lost:
		return nil, err
	case controller.Orphans(p.ext):
		return nil, errNothingToRemove
	case lost && p.ext.Status.Install == nil, !lost && !manages(p.ext, current.Latest().Info):
		return nil, errNothingToRemove
	case p.ext.Says(api.HandOverAnnotation) && (lost || current.Latest().Info.Manager.Successor != ""):
		return nil, errNothingToRemove
	}
	var version string
	if err == nil {
		version = current.Latest().Info.Version
	}
	options := plan.Options{ManagerKind: api.KindExtension, Account: p.ext.Account(), Waivers: p.waivers(version)}
	if options.DeleteCRDs = p.ext.Says(api.DeleteCRDsAnnotation); options.DeleteCRDs {
		options.Waivers = append(options.Waivers, finding.Waiver{Code: removal.CRDHasObjects})
	}
	change, err := p.Engine.PlanUninstall(ctx, engine.Request{Options: options}, p.id)
	if errors.Is(err, engine.ErrNotInstalled) || err == nil && controller.Orphaned(change.Plans[0]) {
		return nil, errNothingToRemove
	}
	if err == nil {
		change.Findings = p.advise(change.Findings, version)
	}
	return change, err
}
