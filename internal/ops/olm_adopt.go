package ops

import (
	"context"
	"time"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/adopt"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/sandbox"
)

// verdictTimeout is how long an adoption waits for the new controller to read the catalogs.
const verdictTimeout = 2 * time.Minute

// AdoptionRequest asks to take a cluster over from upstream OLM.
type AdoptionRequest struct {
	// Servers is called only if davit's own are yet to be installed.
	Servers func() (OLMRequest, error)
	// NoController means that no pod will run the controller, so nothing waits for it.
	NoController bool
}

// PlanAdoption plans to stop upstream's controllers, to record each operator as it runs, and to install davit's controller.
func (c *Cluster) PlanAdoption(ctx context.Context, r AdoptionRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		var push func(context.Context) error
		planned, err := adopt.New(ctx, c.kube, func() (rel *release.Release, err error) {
			rel, push, err = c.adoptingRelease(ctx, r, o)
			return rel, err
		}, o.Waivers)
		if err != nil {
			return nil, err
		}
		work := c.adoption(planned)
		work.run = func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			if push != nil {
				if err := push(ctx); err != nil {
					return nil, err
				}
			}
			if err := planned.Run(ctx, c.beginStep); err != nil {
				return nil, err
			}
			if !r.NoController {
				c.working("wait for the controller to look for upgrades", 0, 0)
				bounded, cancel := context.WithTimeout(ctx, verdictTimeout)
				defer cancel()
				adopt.AwaitVerdicts(bounded, c.kube)
			}
			return adopt.Held(ctx, c.kube)
		}
		return c.planProcedure(work, o), nil
	})
}

func (c *Cluster) adoptingRelease(ctx context.Context, r AdoptionRequest, o Options) (*release.Release, func(context.Context) error, error) {
	if !r.NoController && !o.DryRun && sandbox.Is(ctx, c.kube.Metadata) {
		return nil, nil, errSandboxHasNoPods
	}
	servers, err := r.Servers()
	if err != nil {
		return nil, nil, err
	}
	// The cluster keeps the catalogs and the groups that it has.
	servers.NoDefaultCatalog, servers.NoDefaultGroup = true, true
	rel, push, err := c.ownRelease(ctx, servers)
	if err != nil {
		return nil, nil, err
	}
	// The adoption's engine rewrites nothing, since operators are recorded as they are.
	return c.config.Pull.Mirrors().Release(rel), push, nil
}

// PlanHandBack plans to undo an adoption.
func (c *Cluster) PlanHandBack(ctx context.Context, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		planned, err := adopt.Undo(ctx, c.kube)
		if err != nil {
			return nil, err
		}
		return c.planProcedure(c.adoption(planned), o), nil
	})
}

func (c *Cluster) adoption(planned *adopt.Plan) procedure {
	return procedure{
		changes: rowsOf(planned.Steps), findings: planned.Findings, details: Details{Operators: planned.Operators}, identity: planned,
		run: func(ctx context.Context, _ *backup.Saved) (finding.List, error) {
			return nil, planned.Run(ctx, c.beginStep)
		},
	}
}
