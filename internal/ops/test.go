package ops

import (
	"context"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// TestRequest chooses the tests of an install. With Logs, the results have what they print.
type TestRequest struct {
	release.ID
	Filter TestFilter
	Logs   bool
}

// PlanTests plans to run the tests of an install's latest revision. Their outcomes are in the result's Tests.
func (c *Cluster) PlanTests(ctx context.Context, r TestRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		change, err := c.engine.PlanTests(ctx, o.request(nil), r.ID, r.Filter, r.Logs)
		if err != nil {
			return nil, c.suggestInstall(ctx, r.ID, err)
		}
		p := c.planOf(change, o)
		p.apply = func(ctx context.Context, result *Result) (err error) {
			result.Tests, err = c.engine.Test(ctx, change, o.Timeout, func(event progress.Event) {
				// Logs are part of the result.
				if event.Kind != progress.Logged {
					c.config.Report(event)
				}
			})
			return finding.MidRun(err)
		}
		return p, nil
	})
}
