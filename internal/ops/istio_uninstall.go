package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// PlanIstioUninstall plans to remove the revision that a request names, or with purge all of Istio and its CRDs.
func (c *Cluster) PlanIstioUninstall(ctx context.Context, r IstioRequest, purge bool, o Options) (*Plan, error) {
	request, warnings, err := c.readIstio(r)
	if err != nil {
		return nil, err
	}
	target := request.Target()
	switch chosen, empty := r.Revision != "" || len(r.Files) > 0 || target.Revision != iop.DefaultRevision, request.EmptyFiles(); {
	case !chosen && !purge:
		return nil, RequestError{remedy.Add(errors.New("say what to remove"), "Give %s, %s or %s. An installation with no revision is %s.",
			remedy.Revision.Is("REVISION"), remedy.IstioFile.Is("FILE"), remedy.Purge, remedy.Revision.Is(iop.DefaultRevision))}
	case len(empty) > 0 && !purge:
		return nil, remedy.Add(fmt.Errorf("%s is empty, so it does not say what to remove", empty[0]), "Check the step that wrote it, or give %s in its place", remedy.Revision)
	case chosen && purge:
		c.notify("A purge removes every revision in every namespace, whatever else is named.")
	}
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		return c.planIstioRemoval(ctx, o.request(warnings), o, func(mesh *istio.Mesh) (*istio.Change, error) {
			if purge {
				return mesh.Purge(ctx)
			}
			return mesh.Uninstall(ctx, target)
		})
	})
}

// PlanIstioTagRemoval plans to remove a tag. Where that takes several steps, each result's Next plans the one after it.
func (c *Cluster) PlanIstioTagRemoval(ctx context.Context, tag, namespace string, o Options) (*Plan, error) {
	mesh, err := c.mesh(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := mesh.RemoveTag(ctx, tag, namespace)
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		if err != nil {
			return nil, c.whenAbsent(ctx, o, err)
		}
		return c.planIstioSteps(ctx, changes, o)
	})
}

func (c *Cluster) planIstioSteps(ctx context.Context, changes []*istio.Change, o Options) (*Plan, error) {
	p, err := c.planIstioChange(ctx, changes[0], o.request(nil), o)
	if o.ExpectDigest = ""; err == nil && len(changes) > 1 {
		p.independent, p.next = true, func(ctx context.Context) (*Plan, error) {
			return c.start(ctx, func(ctx context.Context) (*Plan, error) { return c.planIstioSteps(ctx, changes[1:], o) })
		}
	}
	return p, err
}

func (c *Cluster) planIstioRemoval(ctx context.Context, request engine.Request, o Options, propose func(*istio.Mesh) (*istio.Change, error)) (*Plan, error) {
	mesh, err := c.mesh(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := propose(mesh)
	if err != nil {
		return nil, c.whenAbsent(ctx, o, err)
	}
	return c.planIstioChange(ctx, wanted, request, o)
}

// planIstioChange plans a removal, which also clears the locks of one that was killed. An
// install whose record has gone is in no plan, so nothing else would.
func (c *Cluster) planIstioChange(ctx context.Context, wanted *istio.Change, request engine.Request, o Options) (*Plan, error) {
	change, err := wanted.Plan(ctx, c.engine, request)
	if err != nil {
		return nil, err
	}
	p := c.planOf(change, o)
	p.before(c.clearIstioLocks)
	return p, nil
}

// whenAbsent clears those locks if the error says that nothing is left to remove.
func (c *Cluster) whenAbsent(ctx context.Context, o Options, err error) error {
	if errors.As(err, new(istio.AbsentError)) && !o.DryRun {
		return cmp.Or(c.clearIstioLocks(ctx), err)
	}
	return err
}

func (c *Cluster) clearIstioLocks(ctx context.Context) error {
	return c.engine.ClearLocks(ctx, istio.InstallWord, func(holder string) {
		c.notify("Waiting to see whether another run has stopped, and left its lock: %s", holder)
	})
}

// removesIstio goes by the objects' marks where the record is lost.
func removesIstio(p *plan.Plan) bool {
	if latest := p.Record.Latest(); latest != nil && latest.Info.Origin.Format != "" {
		return latest.Info.Origin.Format == release.FormatIstio
	}
	for _, live := range p.Live {
		if live != nil && istio.Made(live) {
			return true
		}
	}
	return false
}
