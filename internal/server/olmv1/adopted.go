package olmv1

import (
	"context"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// leavesAsFound is true once an adopted install is to be rendered, although its version and config are the same.
func (o *order) leavesAsFound(rel *release.Release) bool {
	return rel.AsFound && !o.ext.Says(olm.AsFoundAnnotation)
}

// heldAfterAdoption notes a resolution in the extension's hold, and reports whether it must wait.
func (p *pass) heldAfterAdoption(ctx context.Context, s *selection, own resolve.Step) (bool, error) {
	if !olm.HoldUpgrade.On(p.ext) {
		return olm.Frozen(p.ext), nil
	}
	var from, cause string
	if p.latest != nil {
		from = p.latest.Info.Origin.Bundle
	}
	if from != own.Bundle.Name {
		cause = olm.UpgradeCause(from, own.Bundle.Name)
	}
	if key := string(olm.HoldUpgrade); cause != p.ext.Annotations[key] || cause == "" && len(s.unreadable) == 0 {
		// The event of this write brings the pass that reports.
		p.silent = true
		return true, p.edit(ctx, p.ext, func(e *extension) {
			if e.Annotations[key] = cause; cause == "" && len(s.unreadable) == 0 {
				delete(e.Annotations, key)
			}
		})
	}
	return true, nil
}

// frozen notes what waits for an approval, and reports whether nothing of the install may be written.
func (p *pass) frozen() bool {
	for _, f := range olm.Held(model.ExtensionRef(p.ext), p.ext.Annotations) {
		p.findings = append(p.findings, f.As(finding.Blocking))
	}
	return olm.Frozen(p.ext)
}
