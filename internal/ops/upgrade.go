package ops

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// upgrade is one upgrade on its way. The route is found anew before each hop, from catalogs that are read once.
type upgrade struct {
	*Cluster
	request source.Request
	options Options
	loader  *loader
	// planned means that the loader's facts are from before a plan, and midway that a hop has been applied.
	planned, midway bool
	// found is the findings of the hops that have been applied.
	found finding.List
}

// PlanUpgrade plans the first hop towards the newest allowed version. Each result's Next plans the hop after it.
func (c *Cluster) PlanUpgrade(ctx context.Context, s Source, o Options) (*Plan, error) {
	req, err := s.request()
	if err != nil {
		return nil, err
	}
	// As in Helm, leaving out the hooks lasts for this run. Only an install records it.
	req.Adopt, o.NoHooks, req.NoHooks = o.Adopt, req.NoHooks, false
	return c.start(ctx, (&upgrade{Cluster: c, request: req, options: o}).plan)
}

func (u *upgrade) plan(ctx context.Context) (*Plan, error) {
	if err := u.read(ctx); err != nil {
		return nil, err
	}
	way, err := u.loader.Upgrade(ctx, u.request)
	if err != nil {
		return nil, err
	}
	if len(way.Hops) == 0 {
		return nil, &finding.Refusal{Findings: way.Findings}
	}
	loaded, err := way.Hops[0].Load(ctx)
	if err != nil {
		return nil, err
	}
	hop := *loaded
	hop.Findings = slices.Concat(way.Findings, loaded.Findings)
	if len(way.Hops) == 1 && !u.midway || u.options.preview {
		return u.planLoaded(ctx, u.loader, &hop, u.options)
	}
	return u.planHop(ctx, way, &hop)
}

func (u *upgrade) read(ctx context.Context) (err error) {
	if u.planned {
		return u.loader.refresh(ctx, u.request.Namespace)
	}
	u.planned = true
	// Before any catalog is read: a controller's install has none that the command line knows.
	if r, err := u.engine.Record(ctx, release.ID{Namespace: u.request.Namespace, Name: u.request.Name}); err == nil {
		if err := plan.GuardManager(r, "", record.Upgrade).Waive(u.options.Waivers, false).Err(); err != nil {
			return err
		}
	}
	if u.loader == nil {
		u.loader, err = u.Cluster.loader(ctx, u.request.Namespace)
	}
	return err
}

// planHop plans one hop of several.
func (u *upgrade) planHop(ctx context.Context, way *source.Upgrade, hop *source.Result) (*Plan, error) {
	o, last := u.options, len(way.Hops) == 1
	// The next hop may start only once this one works.
	o.NoWait = o.NoWait && last
	var route []string
	var later []byte
	if u.midway {
		o.ExpectDigest = ""
	} else {
		blocking, content, err := readAhead(ctx, way.Hops[1:])
		if err != nil {
			return nil, err
		}
		hop.Findings, later, route = slices.Concat(hop.Findings, blocking), content, []string{way.From}
		for _, step := range way.Hops {
			route = append(route, step.Version)
		}
	}
	p, err := u.planLoaded(ctx, u.loader, hop, o, later)
	if err != nil {
		return nil, err
	}
	// A waiver or a rule may be meant for another hop.
	p.Route, p.Findings = route, slices.DeleteFunc(slices.Clone(p.Findings), func(f finding.Finding) bool { return f.Code == finding.WaiverUnused || f.Code == convert.RulesUnused })
	p.after(func(_ context.Context, result *Result) error {
		if u.midway, u.found = true, slices.Concat(u.found, p.Findings, result.Findings); last {
			result.Findings = append(result.Findings, o.Waivers.Unused(u.found)...)
		}
		return nil
	})
	if !last {
		p.next = func(ctx context.Context) (*Plan, error) { return u.start(ctx, u.plan) }
	}
	return p, nil
}

// readAhead loads the hops that cannot be planned yet, so that a bundle that is
// missing or unfit stops the run before its first write. It returns their
// blocking findings, and a digest of their content.
func readAhead(ctx context.Context, hops []source.Hop) (finding.List, []byte, error) {
	var blocking finding.List
	sum := sha256.New()
	for _, hop := range hops {
		result, err := hop.Load(ctx)
		if err != nil {
			return nil, nil, err
		}
		blocking = append(blocking, result.Findings.Blocking()...)
		if err := json.NewEncoder(sum).Encode(result.Releases); err != nil {
			return nil, nil, err
		}
	}
	return blocking, sum.Sum(nil), nil
}
