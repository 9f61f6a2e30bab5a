package apply

import (
	"context"
	"slices"
	"sync"

	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
)

// Disturbed reports whether a wait has seen another's edit or deletion.
func (r *Run) Disturbed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.undisturbed) > 0
}

// Verify reads the install's objects again once the steps are done, and returns what others have done to them meanwhile.
func (r *Run) Verify(ctx context.Context) (finding.List, error) {
	var (
		mu    sync.Mutex
		found finding.List
	)
	seen := r.Seen()
	// A CRD is large, and has a gate of its own.
	claims := slices.DeleteFunc(r.plan.Claims(), func(c *plan.Claim) bool { return seen[c.Ref] == nil || c.IsCRD() })
	places := make([]plan.Place, len(claims))
	for i, c := range claims {
		places[i] = c.Place
	}
	listed := observe.Listed(ctx, r.Client, r.plan.Install, places)
	err := kube.Each(ctx, claims, func(ctx context.Context, c *plan.Claim) error {
		now := listed[c.Ref]
		err := kube.Retry(ctx, func() (err error) {
			if now == nil {
				now, err = r.Client.Get(ctx, c.Resource, c.Namespace, c.Name)
			}
			return err
		})
		if err != nil || now != nil && now.GetResourceVersion() == seen[c.Ref].GetResourceVersion() {
			return err
		}
		if now != nil {
			c, _, err = r.decide(ctx, c, now)
		}
		mu.Lock()
		defer mu.Unlock()
		found = append(found, c.Since(seen[c.Ref], now)...)
		return err
	})
	return found.Sorted(), err
}
