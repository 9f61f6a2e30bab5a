package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/sandbox"
)

// guardTimeout is how long the API server is given to begin consulting a guard that is ready.
const guardTimeout = time.Minute

// GuardRequest describes the guard.
type GuardRequest struct {
	guard.Options
	ImageBuild
}

// Check returns a RequestError for a mistake in the request.
func (r GuardRequest) Check() error {
	if err := r.Options.Check(); err != nil {
		return RequestError{err}
	}
	return r.ImageBuild.Check()
}

// RenderGuard returns the objects that PlanGuardInstall would apply.
func (c *Client) RenderGuard(r GuardRequest) (*Manifests, error) {
	rel, err := guard.Release(r.Options)
	if err != nil {
		return nil, err
	}
	return &Manifests{Objects: objectsOf(c.config.Pull.Mirrors().Release(rel), false)}, nil
}

// PlanGuardInstall plans to install, upgrade or change the guard. The run ends once the API server consults it.
func (c *Cluster) PlanGuardInstall(ctx context.Context, r GuardRequest, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) {
		if runsPods := r.URL == "" && !r.PolicyOnly; runsPods && !o.DryRun && sandbox.Is(ctx, c.kube.Metadata) {
			return nil, remedy.Add(errors.New("a sandbox runs no container, so the guard's pods would never answer"),
				"Start a sandbox that has a guard: %s", remedy.Davit("sandbox", "up", remedy.Guard))
		}
		for _, group := range r.Exempt {
			if crd, err := c.kube.CRDs.Get(ctx, group, metav1.GetOptions{}); err == nil {
				return nil, RequestError{remedy.Add(fmt.Errorf("%s is a CRD, and only a whole API group can be exempt", group), "Its group is %s.", crd.Spec.Group)}
			}
		}
		image, err := c.buildImage(ctx, r.ImageBuild, ownImage{reference: r.Image, version: r.Version})
		if err != nil {
			return nil, err
		}
		options := r.Options
		options.Image, options.Version, options.Architecture = image.reference, image.version, image.architecture
		rel, err := guard.Release(options)
		if err != nil {
			return nil, err
		}
		p, err := c.planGuardRelease(ctx, rel, r, o)
		if err != nil {
			return nil, err
		}
		p.before(image.push)
		return p, c.undoGuardEdits(ctx, p, options)
	})
}

// undoGuardEdits has a plan take out what others have added to the guard's webhooks or policies, since that may switch it off.
func (c *Cluster) undoGuardEdits(ctx context.Context, p *Plan, options guard.Options) error {
	edited, err := guard.Edited(ctx, c.kube, options)
	if err != nil || len(edited) == 0 {
		return err
	}
	install := p.Installs[0]
	for _, ref := range edited {
		change := row(ActionUpdate, ref, "undoes others' edits")
		p.Changes, install.Changes = append(p.Changes, change), append(install.Changes, change)
	}
	p.pending, p.identity, install.Operation = true, []any{p.identity, edited}, install.Intent
	p.after(func(ctx context.Context, _ *Result) error { return guard.Restore(ctx, c.kube, options) })
	return nil
}

// planGuardRelease takes two steps between the policy and the webhooks.
func (c *Cluster) planGuardRelease(ctx context.Context, rel *release.Release, r GuardRequest, o Options) (*Plan, error) {
	planFor := func(rel *release.Release) (*Plan, error) {
		return c.planGuardChange(ctx, o.request(nil), o, func(request engine.Request) (*engine.Change, error) { return c.engine.Plan(ctx, request, rel) })
	}
	p, err := planFor(rel)
	if err != nil {
		return nil, err
	}
	var bridge *release.Release
	if last := plan.Baseline(p.change.Plans[0].Record); last != nil && p.pending {
		before, err := c.engine.Release(ctx, rel.ID, last)
		if err != nil {
			return nil, err
		}
		bridge = guard.Bridge(before, rel)
	}
	if bridge != nil {
		if p, err = planFor(bridge); err != nil {
			return nil, err
		}
		p.next = func(ctx context.Context) (*Plan, error) {
			o.ExpectDigest = ""
			return c.start(ctx, func(ctx context.Context) (*Plan, error) { return c.planGuardRelease(ctx, rel, r, o) })
		}
	}
	p.after(func(ctx context.Context, result *Result) error {
		switch {
		case bridge != nil && !r.PolicyOnly:
			// The policy still answers first.
		case r.URL != "":
			result.Notes = append(result.Notes, "The API server expects the guard at "+r.URL+".")
		case !o.NoWait || bridge != nil:
			return guard.Await(ctx, c.kube, r.Options, guardTimeout)
		}
		return nil
	})
	return p, nil
}

// PlanGuardUninstall plans to remove the guard, and the consents that are on CRDs.
func (c *Cluster) PlanGuardUninstall(ctx context.Context, o Options) (*Plan, error) {
	return c.start(ctx, func(ctx context.Context) (*Plan, error) { return c.planGuardRemoval(ctx, o.request(nil), o) })
}

func (c *Cluster) planGuardRemoval(ctx context.Context, request engine.Request, o Options) (*Plan, error) {
	p, err := c.planGuardChange(ctx, request, o, func(request engine.Request) (*engine.Change, error) {
		return c.engine.PlanUninstall(ctx, request, guard.ID())
	})
	if errors.Is(err, engine.ErrNotInstalled) {
		if _, err := guard.Inspect(ctx, c.kube); err != nil {
			return nil, err
		}
		return nil, remedy.Add(errors.New("the guard was not installed by davit"), "Delete its manifests with the tool that applied them.")
	}
	if err != nil {
		return nil, err
	}
	// This comes first, since a run that is killed after the record has gone has nothing to go on from.
	p.before(func(ctx context.Context) error { return consent.WithdrawAll(ctx, c.kube) })
	return p, nil
}

// planGuardChange lets the certificate go with the guard's server, and its namespace unless anything else is in that.
func (c *Cluster) planGuardChange(ctx context.Context, request engine.Request, o Options, planner func(engine.Request) (*engine.Change, error)) (*Plan, error) {
	namespace := release.NamespaceRef(guard.Name)
	planNaming := func(named ...release.Ref) (*Plan, error) {
		request.Named = named
		change, err := planner(request)
		if err != nil {
			return nil, err
		}
		return c.planOf(change, o), nil
	}
	p, err := planNaming(guard.Secret(), namespace)
	if err != nil || !slices.ContainsFunc(p.Changes, func(row Change) bool { return row.Ref == namespace && row.Action == plan.Delete }) {
		return p, err
	}
	switch others, err := c.engine.OthersIn(ctx, guard.ID()); {
	case err != nil:
		return nil, err
	case len(others) > 0:
		return planNaming(guard.Secret())
	}
	p.before(func(ctx context.Context) error {
		others, err := c.engine.OthersIn(ctx, guard.ID())
		if len(others) > 0 {
			return fmt.Errorf("%s has been given %s since the plan was made: %w", namespace, prose.Some(others, 3), engine.ErrStale)
		}
		return err
	})
	return p, nil
}

// GuardStatus is how the guard stands.
type GuardStatus struct {
	*guard.State
	// Healthy means that it is known to answer, and that it refuses harm.
	Healthy  bool              `json:"healthy"`
	Consents []consent.Consent `json:"consents"`
	// Install is nil if another tool applied the guard.
	Install  *InstallStatus `json:"install,omitempty"`
	Findings finding.List   `json:"findings"`
}

// GuardStatus writes nothing.
func (c *Cluster) GuardStatus(ctx context.Context) (*GuardStatus, error) {
	state, err := guard.Inspect(ctx, c.kube)
	if err != nil {
		return nil, err
	}
	s := &GuardStatus{State: state, Consents: []consent.Consent{}, Findings: orEmpty(state.Findings())}
	s.Healthy = len(s.Findings) == 0 && ptr.Deref(state.Answers, false)
	marked, err := consent.List(ctx, c.kube)
	if err != nil {
		return nil, err
	}
	for _, crd := range marked {
		if crd.Consent != nil {
			s.Consents = append(s.Consents, *crd.Consent)
		}
	}
	switch found, err := c.engine.Status(ctx, guard.ID()); {
	case err == nil:
		s.Install = statusOf(found)
		s.Install.conclude()
		s.Healthy = s.Healthy && s.Install.Healthy
	case !errors.Is(err, engine.ErrNotInstalled):
		return nil, err
	}
	return s, nil
}
