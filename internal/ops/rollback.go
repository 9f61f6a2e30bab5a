package ops

import (
	"context"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// PlanRollback plans to restore a revision from an install's record. Zero is the last that worked before the latest.
// Istio's and OLM's guards apply, as in their own operations.
func (c *Cluster) PlanRollback(ctx context.Context, id release.ID, revision int, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		change, err := c.engine.PlanRollback(ctx, o.request(nil), id, revision)
		if err != nil {
			return nil, c.suggestInstall(ctx, id, err)
		}
		found, err := c.guardRollback(ctx, change.Plans[0].Release)
		if err == nil && len(found) > 0 {
			change, err = c.engine.PlanRollback(ctx, o.request(found), id, revision)
		}
		if err != nil {
			return nil, err
		}
		return c.planOf(change, o), nil
	})
}

func (c *Cluster) guardRollback(ctx context.Context, rel *release.Release) (finding.List, error) {
	if rel.Origin.Format == release.FormatOLM {
		return nil, c.guardAdoption(ctx)
	}
	if rel.Origin.Format != release.FormatIstio {
		return nil, nil
	}
	mesh, err := c.mesh(ctx)
	if err != nil {
		return nil, err
	}
	return mesh.CheckRollback(ctx, rel)
}
