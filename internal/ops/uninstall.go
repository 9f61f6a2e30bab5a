package ops

import (
	"context"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/release"
)

// DependencyKept is raised by an uninstall.
var DependencyKept = finding.Define(finding.Definition{
	Code: "DependencyKept", Severity: finding.Note,
	Meaning: "A dependency is an install of its own, and stays when its dependent is removed.",
})

// UninstallRequest names an install, and what becomes of its objects. At most one of the switches is set.
type UninstallRequest struct {
	release.ID
	DeleteCRDs bool
	// KeepObjects leaves the objects running with no owner, and ToHelm as Helm releases.
	KeepObjects, ToHelm bool

	// managerKind is the kind of the object whose deletion asks for it, if a controller would do the work.
	managerKind string
}

// PlanUninstall plans to remove an install. Istio's and OLM's guards apply, as in their own operations.
func (c *Cluster) PlanUninstall(ctx context.Context, r UninstallRequest, o Options) (*Plan, error) {
	request := o.request(nil)
	request.DeleteCRDs, request.ManagerKind = r.DeleteCRDs, r.managerKind
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		switch {
		case r.KeepObjects || r.ToHelm:
			return c.planDisown(ctx, request, r, o)
		case r.ID == guard.ID():
			return c.planGuardRemoval(ctx, request, o)
		case c.isOLM(ctx, r.ID):
			return c.planOLMRemoval(ctx, request, o)
		}
		change, err := c.engine.PlanUninstall(ctx, request, r.ID)
		if err != nil {
			return nil, c.suggestInstall(ctx, r.ID, err)
		}
		if removesIstio(change.Plans[0]) {
			return c.planIstioRemoval(ctx, request, o, func(mesh *istio.Mesh) (*istio.Change, error) { return mesh.UninstallByID(ctx, r.ID) })
		}
		change.Findings = append(change.Findings, keptDependencies(change.Plans[0].Record)...)
		return c.planOf(change, o), nil
	})
}

func (c *Cluster) planDisown(ctx context.Context, request engine.Request, r UninstallRequest, o Options) (*Plan, error) {
	var helm *engine.Helm
	if r.ToHelm {
		helm = c.toHelm(r.Namespace)
	}
	change, err := c.engine.PlanDisown(ctx, request, r.ID, helm)
	if err != nil {
		return nil, c.suggestInstall(ctx, r.ID, err)
	}
	return c.planOf(change, o), nil
}

func keptDependencies(r *record.Record) finding.List {
	var kept finding.List
	if latest := r.Latest(); latest != nil {
		for _, id := range latest.Info.DependsOn {
			kept = append(kept, DependencyKept.On(id.String(), "is not removed with %s", r.Install.Name).
				WithFix("If nothing else uses it: %s", id.Command("uninstall")))
		}
	}
	return kept
}
