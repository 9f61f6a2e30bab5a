package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// MigrationRequest asks to store the objects of a CRD in one version.
type MigrationRequest struct {
	// CRD is empty for every one that has more than one stored version, or that serves To.
	CRD string
	// To is the storage version. Empty keeps the present one, unless that is retired.
	To string
	// ViaCluster has the cluster's StorageVersionMigration API rewrite the objects.
	ViaCluster bool
}

// PlanCRDMigration plans to rewrite every object in the storage version, and then to trim the stored versions.
func (c *Cluster) PlanCRDMigration(ctx context.Context, r MigrationRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		crds, err := c.toMigrate(ctx, r, o.Rules)
		if err != nil {
			return nil, err
		}
		m, plans := c.migrator(r), make([]*migrate.Plan, len(crds))
		for i, crd := range crds {
			if plans[i], err = m.PlanConversion(ctx, crd, r.To, o.Rules); err == nil && plans[i] == nil {
				plans[i], err = m.PlanMigration(ctx, crd, r.To)
			}
			if err != nil {
				return nil, err
			}
		}
		work := c.migrations(m, crds, plans, o)
		work.findings = append(work.findings, unusedRules(o.Rules, work.changes)...)
		appliers, err := c.oldFormAppliers(ctx, plans)
		work.findings = append(work.findings, appliers...)
		return c.planProcedure(work, o), err
	})
}

func (c *Cluster) toMigrate(ctx context.Context, r MigrationRequest, set Rules) ([]*versions.CRD, error) {
	if r.CRD != "" {
		return c.liveCRDs(ctx, []string{r.CRD})
	}
	crds, err := migrate.List(ctx, c.kube)
	return slices.DeleteFunc(crds, func(crd *versions.CRD) bool {
		to := cmp.Or(r.To, versions.Storage(crd))
		found := set.Find(convert.KindOf(crd), versions.Storage(crd), r.To)
		if found != nil && versions.Serves(crd, found.To) {
			to = found.To
		}
		return slices.Equal(versions.Stored(crd), []string{to}) && !fence.IsUp(crd) && versions.ConvertingFrom(crd) == "" ||
			r.To != "" && !versions.Serves(crd, to) || versions.IsTerminating(crd)
	}), err
}

// oldFormAppliers names what may undo the plans' conversions.
func (c *Cluster) oldFormAppliers(ctx context.Context, plans []*migrate.Plan) (warnings finding.List, _ error) {
	converting := slices.DeleteFunc(slices.Clone(plans), func(p *migrate.Plan) bool { return p.Preview.Changed == 0 })
	var crds []*versions.CRD
	for _, p := range converting {
		crds = append(crds, p.Conversion.Next)
	}
	if len(crds) == 0 {
		return nil, nil
	}
	found, err := c.engine.Dependents(ctx, crds...)
	if err != nil {
		return nil, err
	}
	for _, p := range converting {
		warnings = append(warnings, found.OldForm(p.Conversion)...)
	}
	return warnings, nil
}

func (c *Cluster) migrator(r MigrationRequest) *migrate.Migrator {
	return &migrate.Migrator{Client: c.kube, LockNamespace: c.config.RecordNamespace, ViaCluster: r.ViaCluster}
}

// migrations makes one procedure of the plans, each of which is for the CRD at the same index.
func (c *Cluster) migrations(m *migrate.Migrator, crds []*versions.CRD, plans []*migrate.Plan, o Options) procedure {
	work := procedure{crds: crds}
	var identity []any
	for i, p := range plans {
		work.findings = append(work.findings, p.Findings...)
		// The migrator judges again as it goes, and must know what is waived.
		p.Findings = p.Findings.Waive(o.Waivers, o.Backup != "")
		identity = append(identity, crds[i].UID, crds[i].Generation, p.Steps)
		// Objects that could not be listed have not been counted.
		counted := !slices.ContainsFunc(p.Steps, func(step migrate.Step) bool { return step.Action == migrate.Rescue })
		for _, step := range p.Steps {
			change := row(Action(step.Action), release.CRDRef(p.CRD), step.Description)
			if counted {
				change.Objects = &p.Objects
			}
			if step.Action == migrate.Convert {
				change.Change = plan.ConversionRow(p.Conversion, p.Preview)
				change.Note = "convert " + change.Note
				work.findings = append(work.findings, plan.NeedsBackup(p.CRD, o.Backup)...)
			}
			work.changes = append(work.changes, change)
		}
	}
	work.identity, work.tidy = identity, func(ctx context.Context) error {
		m.Progress = func(p migrate.Progress) { c.working(p.Doing, 0, 0) }
		return m.ClearLocks(ctx, crds...)
	}
	work.run = func(ctx context.Context, saved *backup.Saved) (finding.List, error) {
		m.Progress = func(p migrate.Progress) { c.working(p.CRD+": "+p.Doing, p.Done, p.Total) }
		if saved != nil {
			m.Checked = func(ctx context.Context, crd *versions.CRD) error { return saved.CatchUp(ctx, c.kube, crd) }
			m.Saving = func(ctx context.Context, crd *versions.CRD, object metav1.Object) error {
				return saved.Pin(ctx, c.kube, crd, object)
			}
		}
		// One CRD that cannot be migrated is no reason to leave the others.
		var failures []error
		for _, p := range plans {
			if failures = append(failures, m.Run(ctx, p)); ctx.Err() != nil {
				break
			}
		}
		return nil, errors.Join(failures...)
	}
	return work
}
