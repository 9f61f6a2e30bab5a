package ops

import (
	"context"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// PlanCRDDeletion plans to delete CRDs. One that has objects is refused, unless they are saved or that is waived.
func (c *Cluster) PlanCRDDeletion(ctx context.Context, names []string, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		crds, err := c.liveCRDs(ctx, names)
		if err != nil {
			return nil, err
		}
		request := engine.CRDDeletionRequest{Waivers: o.Waivers, BacksUp: o.Backup != ""}
		along, err := c.engine.JudgeCRDDeletion(ctx, request, crds...)
		if err != nil {
			return nil, err
		}
		work := procedure{findings: along.Findings, crds: crds}
		for _, crd := range crds {
			n, err := objects.Count(ctx, c.kube, crd)
			if err != nil {
				return nil, err
			}
			goes := along.Effects[crd.Name]
			change := row(plan.Delete, release.CRDRef(crd.Name), strings.Join(goes.Notes(), "; "))
			if change.Objects = &n; len(goes.Objects) > 0 {
				change.Effect = &goes
			}
			work.changes = append(work.changes, change)
			work.findings = slices.Concat(work.findings, removal.Guard(crd, n, request.BacksUp), removal.Owners(crd))
		}
		waived := work.findings.Waive(o.Waivers, request.BacksUp)
		work.identity, work.run = work.changes, func(ctx context.Context, saved *backup.Saved) (finding.List, error) {
			return nil, removal.Delete(ctx, c.kube, func(crd *versions.CRD, left removal.Remaining) { c.working(crd.Name+": "+left.String(), 0, 0) },
				removal.Targets(crds, waived, saved, c.engine.CRDGate(request, saved, crds...))...)
		}
		return c.planProcedure(work, o), nil
	})
}
