package ops

import (
	"context"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// BackUpCRDs saves CRDs with all their objects. It never replaces a file.
func (c *Cluster) BackUpCRDs(ctx context.Context, names []string, file string) (Backup, error) {
	crds, err := c.liveCRDs(ctx, names)
	if err != nil {
		return Backup{}, err
	}
	return c.backUp(ctx, file, crds)
}

func (c *Cluster) backUp(ctx context.Context, file string, crds []*versions.CRD) (Backup, error) {
	defer c.busy("Backing up " + prose.Count(len(crds), "CRD"))()
	summary, err := backup.Write(ctx, c.kube, file, crds...)
	if err == nil && summary.File != file {
		c.notify("%s exists, and is left as it is.", file)
	}
	return summary, err
}

// ActionRestore brings back a CRD, or the objects of one resource.
const ActionRestore Action = "restore"

// PlanRestore plans to create what a backup has and the cluster lacks. With overwrite, objects that differ are replaced.
func (c *Cluster) PlanRestore(ctx context.Context, file string, overwrite bool, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		planned, err := backup.PlanRestore(ctx, c.kube, file, overwrite)
		if err != nil {
			return nil, err
		}
		// Whatever does not fit the cluster's CRD is still in the file.
		work := procedure{findings: planned.Findings, keepsData: true, details: Details{Restores: planned.CRDs}, identity: []any{planned.CRDs, planned.Writes}}
		for _, crd := range planned.CRDs {
			if objects := crd.Create + crd.Overwrite; crd.CreateCRD || objects+crd.Repoint > 0 {
				change := row(ActionRestore, release.CRDRef(crd.Name), "")
				if change.Objects = &objects; crd.Included {
					change.Ref = release.Ref{Name: crd.Name}
				}
				work.changes = append(work.changes, change)
			}
		}
		planned.Findings = planned.Findings.Waive(o.Waivers, true)
		work.run = func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return backup.Restore(ctx, c.kube, planned, func(done, total int) { c.working("restoring objects", done, total) })
		}
		return c.planProcedure(work, o), nil
	})
}
