package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

var errNoOLM = remedy.Add(errors.New("davit's OLM is not installed in this cluster, or has no record there"),
	"Install it with: %s\nIf kubectl or a GitOps tool applied it, check it with: %s", remedy.Davit("olm", "install"), remedy.Davit("doctor"))

// isOLM reports whether an install is davit's own, whose removal must clear the controller's finalizers too.
func (c *Cluster) isOLM(ctx context.Context, id release.ID) bool {
	if id != install.ID() {
		return false
	}
	// A killed uninstall may have left only finalizers. A record that cannot be read fails either kind.
	r, err := c.engine.Record(ctx, id)
	return errors.Is(err, engine.ErrNotInstalled) || err == nil && r.Latest() != nil && r.Latest().Info.Origin.Format == release.FormatOLM
}

// PlanOLMUninstall plans to remove the controller and the package server, and to clear their finalizers. Operators keep running.
func (c *Cluster) PlanOLMUninstall(ctx context.Context, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) { return c.planOLMRemoval(ctx, o.request(nil), o) })
}

func (c *Cluster) planOLMRemoval(ctx context.Context, request engine.Request, o Options) (*Plan, error) {
	finalized, err := install.Finalized(ctx, c.kube)
	if err != nil {
		return nil, err
	}
	if request.DeleteCRDs && len(finalized) > 0 {
		return nil, install.RefuseToDeleteCRDs(finalized).Err()
	}
	if request.Findings, err = install.Consequences(ctx, c.engine); err != nil {
		return nil, err
	}
	var rows []Change
	for _, object := range finalized {
		rows = append(rows, row(plan.Update, object.Ref, "clears davit's finalizer"))
		request.Findings = append(request.Findings, install.FinalizerCleared.On(object.String(),
			"loses davit's finalizer, so deleting it will leave some of the operator's objects behind"))
	}
	var p *Plan
	switch change, planErr := c.engine.PlanUninstall(ctx, request, install.ID()); {
	case planErr == nil:
		p = c.planOf(change, o)
	case !errors.Is(planErr, engine.ErrNotInstalled):
		err = planErr
	case len(rows) == 0:
		err = errNoOLM
	default:
		// An earlier run was stopped before its last step, or the manifests were applied and deleted by other means.
		o.Backup = ""
		nothing := func(context.Context, *backup.Saved) (finding.List, error) { return nil, nil }
		p = c.planProcedure(procedure{changes: rows, findings: request.Findings, identity: rows, run: nothing}, o)
	}
	if err != nil {
		return nil, err
	}
	p.after(func(ctx context.Context, result *Result) error {
		cleared, err := install.ClearFinalizers(ctx, c.kube)
		if cleared > 0 {
			result.Notes = append(result.Notes, fmt.Sprintf("Cleared the finalizer of %s.", prose.Count(cleared, "object")))
		}
		return err
	})
	return p, nil
}
