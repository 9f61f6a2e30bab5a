package migrate

import (
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

// outcome returns the change that the plan's steps amount to for the stored objects.
func (p *Plan) outcome(crd *versions.CRD) *versions.CRD {
	for _, step := range p.Steps {
		switch step.Action { //nolint:exhaustive // the rest drop no value
		case Rewrite:
			crd = check.Migration(crd, step.Version)
		case Unserve:
			crd = versions.WithServed(crd, step.Version, false)
		}
	}
	return crd
}

// guard judges the plan again behind a fence, because clients go on writing
// while it awaits approval and while it runs. The caller lifts the fence.
func (m *Migrator) guard(ctx context.Context, p *Plan, f fence.Fence) error {
	m.report(p.CRD, 0, 0, "checking the objects again")
	var crd *versions.CRD
	err := kube.RetryOnConflict(ctx, func() (err error) {
		if crd, err = Get(ctx, m.Client, p.CRD); err != nil {
			return err
		}
		if !p.appliesTo(fence.Without(crd)) {
			return fmt.Errorf("change %s: %w\nRun the same command again for a fresh plan.", p.CRD, ErrChanged)
		}
		_, err = f.Raise(ctx, m.Client, crd)
		return err
	})
	if err != nil {
		return err
	}
	crd = fence.Without(crd)
	verdict, err := Scan(ctx, m.Client, crd, p.outcome(crd))
	if err != nil {
		return err
	}
	if err := p.unforeseen(slices.DeleteFunc(verdict, func(f finding.Finding) bool { return !f.LosesData })); err != nil || m.Checked == nil {
		return err
	}
	return m.Checked(ctx, crd)
}
