package ops

import (
	"context"
	"errors"
	"slices"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// previews plans operations only to see whether they would be refused. It implements doctor.Operations.
type previews struct {
	cluster *Cluster
	// loaded, if it is set, serves every upgrade, so that its catalogs are read once.
	loaded     *loader
	noCatalogs bool

	asked   sync.Once
	isAdmin bool
}

func (c *Cluster) previewer(p *previews) *doctor.Previewer {
	p.cluster = c
	return &doctor.Previewer{Operations: p, Client: c.kube, Engine: c.engine}
}

// options asks for dry runs only as an administrator. They need the right to
// write, and what the server refuses a reader says nothing about the change.
func (p *previews) options(ctx context.Context) Options {
	p.asked.Do(func() {
		// A user whose rights cannot be read is taken for a reader.
		p.isAdmin, _ = p.cluster.may(ctx, authorizationv1.ResourceAttributes{Verb: "patch", Group: "*", Resource: "*"})
	})
	return Options{DryRun: true, preview: true, noDryRuns: !p.isAdmin}
}

func refusalOf(p *Plan, err error) (finding.List, error) {
	if err != nil {
		return nil, err
	}
	return p.Findings.Blocking(), nil
}

func (p *previews) loader(ctx context.Context, namespace string) (*loader, error) {
	switch {
	case p.noCatalogs:
		return nil, errors.New("no catalog is read in this run")
	case p.loaded != nil:
		return p.loaded, nil
	}
	return p.cluster.loader(ctx, namespace)
}

// Loader returns the loader for installs in a namespace.
func (p *previews) Loader(ctx context.Context, namespace string) (*source.Loader, error) {
	l, err := p.loader(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return l.Loader, nil
}

// PreviewRollback returns the findings that would block a rollback.
func (p *previews) PreviewRollback(ctx context.Context, id release.ID, revision int) (finding.List, error) {
	return refusalOf(p.cluster.PlanRollback(ctx, id, revision, p.options(ctx)))
}

// PreviewUpgrade returns the findings that would block an upgrade.
func (p *previews) PreviewUpgrade(ctx context.Context, wanted source.Request, waivers ...finding.Waiver) (finding.List, error) {
	l, err := p.loader(ctx, wanted.Namespace)
	if err != nil {
		return nil, err
	}
	u := &upgrade{Cluster: p.cluster, request: wanted, options: p.options(ctx), loader: l}
	u.options.Waivers = waivers
	return refusalOf(u.start(ctx, u.plan))
}

// PreviewUninstall returns an uninstall's plan, if there is one, and the findings that would block it.
func (p *previews) PreviewUninstall(ctx context.Context, id release.ID, managerKind string) (*plan.Plan, finding.List, error) {
	planned, err := p.cluster.PlanUninstall(ctx, UninstallRequest{ID: id, managerKind: managerKind}, p.options(ctx))
	if err != nil {
		return nil, nil, err
	}
	if planned.change != nil {
		if i := slices.IndexFunc(planned.change.Plans, func(one *plan.Plan) bool { return one.Install == id }); i >= 0 {
			return planned.change.Plans[i], planned.Findings.Blocking(), nil
		}
	}
	return nil, planned.Findings.Blocking(), nil
}

// PreviewMigration returns the findings that would block a CRD's migration.
func (p *previews) PreviewMigration(ctx context.Context, crd string) (finding.List, error) {
	return refusalOf(p.cluster.PlanCRDMigration(ctx, MigrationRequest{CRD: crd}, Options{DryRun: true}))
}
