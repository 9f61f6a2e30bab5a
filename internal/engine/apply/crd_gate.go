package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/plan"
)

// gateCRD judges a write to a CRD against the CRD and the objects as they are now.
func (r *Run) gateCRD(ctx context.Context, _ *task, c *plan.Claim, live, manifest *unstructured.Unstructured) error {
	change, err := c.ChangeTo(live, manifest)
	if err != nil {
		return err
	}
	if change.MustMigrate() {
		change = change.Relabelled()
	}
	if !check.NeedsScan(change.Live, change.Next) {
		return nil
	}
	return r.recheck(ctx, plan.Recheck{CRDChange: change})
}
