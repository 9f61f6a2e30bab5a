package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// crdGates is what a run remembers of the CRDs that it writes. The zero value is ready.
type crdGates struct {
	mu     sync.Mutex
	byName map[string]*crdGate
	// scans bounds the CRDs whose objects are judged at once.
	scans chan struct{}
}

// crdGate is used by one task at a time, since the steps of one CRD follow each other.
type crdGate struct {
	// first is the first task to write the CRD. Later ones meet what it wrote.
	first *task
	// mayBeFenced means that the run has asked for a fence, whatever came of it.
	mayBeFenced bool
	// enforced is the CRD's generation when the fence was seen to work, and before is its generation when the fence was added.
	enforced, before int64
}

func (g *crdGates) of(name string) *crdGate {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byName == nil {
		g.byName, g.scans = map[string]*crdGate{}, make(chan struct{}, objects.MaxSweeps)
	}
	if g.byName[name] == nil {
		g.byName[name] = &crdGate{}
	}
	return g.byName[name]
}

// gateCRD judges a write to a CRD against the CRD and the objects as they are
// now. After raising a fence it returns a Conflict, so that the write is decided again.
func (r *Run) gateCRD(ctx context.Context, t *task, c *plan.Claim, live, manifest *unstructured.Unstructured) error {
	change, err := c.ChangeTo(live, manifest)
	if err != nil {
		return err
	}
	if r.writtenByOther(t, live) {
		if obstacle := change.Obstacle(r.plan.Live[c.Ref]); obstacle != "" {
			return fmt.Errorf("it has been changed since the plan was made, and applying it now %s\nRun the same command again for a fresh plan.", obstacle)
		}
	}
	if change.MustMigrate() {
		change = change.Relabelled()
	}
	if form, err := versions.FromUnstructured(manifest); err == nil && fence.IsUp(form) {
		r.crds.of(c.Name).mayBeFenced = true
	}
	return r.judgeCRD(ctx, t, live, change, func(finding.Finding) bool { return true })
}

func (r *Run) scanner(crd string) migrate.Scanner {
	return migrate.Scanner{Client: r.Client, Outcome: r.plan.Outcome, Converts: r.plan.Converts(crd)}
}

// writtenByOther reports whether the CRD that this run is about to write for
// the first time is not the one for which its route was chosen.
func (r *Run) writtenByOther(t *task, live *unstructured.Unstructured) bool {
	gate := r.crds.of(live.GetName())
	if gate.first == nil {
		gate.first = t
	}
	return gate.first == t && plan.Rerouted(r.plan.Live[release.RefOf(live)], live)
}

// judgeCRD fences what a change removes, and then fails on a blocking finding that counts and is not waived.
func (r *Run) judgeCRD(ctx context.Context, t *task, live *unstructured.Unstructured, change plan.CRDChange, counts func(finding.Finding) bool) error {
	if !check.NeedsScan(change.Live, change.Next) {
		return nil
	}
	r.continueInBackground(t, release.RefOf(live), checkingObjects)
	gate := r.crds.of(live.GetName())
	if gate.enforced == live.GetGeneration() {
		// The fence is no change to the defaults that objects were written under.
		change.Live.Generation = gate.before
	} else if f := fence.Around(change.Live, change.Next); len(f) > 0 {
		if err := r.raise(ctx, f, live); err != nil {
			return err
		}
	}
	r.crds.scans <- struct{}{}
	defer func() { <-r.crds.scans }()
	found, err := r.scanner(live.GetName()).Prepare(ctx, change.Live, change.Next)
	if err != nil {
		return &StoredObjectsError{err}
	}
	// A backup excuses the loss only of what it contains.
	saves := r.backup != nil && r.backup.Covers(live.GetName())
	found = slices.DeleteFunc(found, func(f finding.Finding) bool { return !counts(f) })
	if blocking := found.Waive(r.plan.Options.Waivers, saves).Blocking(); len(blocking) > 0 {
		t.OnFailure = append(slices.Clip(t.OnFailure), plan.RollBack{})
		return &StoredObjectsError{&ChangedError{blocking}}
	}
	if saves {
		if err := r.backup.CatchUp(ctx, r.Client, change.Live); err != nil {
			return &StoredObjectsError{err}
		}
	}
	return nil
}

// raise returns a Conflict once the fence is enforced, and nil if the user does without it.
func (r *Run) raise(ctx context.Context, f fence.Fence, live *unstructured.Unstructured) error {
	crd, err := versions.FromUnstructured(live)
	if err != nil {
		return err
	}
	gate, ref := r.crds.of(crd.Name), release.CRDRef(crd.Name)
	gate.mayBeFenced = true
	fenced, err := f.Raise(ctx, r.Client, crd)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		refused := fence.FenceRefused.On(ref.String(), "%v", err)
		if r.plan.Options.Waivers.Cover(refused) {
			return nil
		}
		return remedy.Add(errors.New(refused.String()), "Stop whatever writes its objects, and add %s.", refused.Code.Allow(crd.Name))
	}
	if err != nil {
		return err
	}
	gate.before, gate.enforced = crd.Generation, fenced.Generation
	now, err := versions.ToUnstructured(fenced)
	if err != nil {
		return err
	}
	now.Object["status"] = live.Object["status"]
	r.learn(ref, now)
	return apierrors.NewConflict(apiextensionsv1.Resource("customresourcedefinitions"), crd.Name, errors.New("it has been fenced"))
}

// LiftFences takes off the fences whose write was never made. It is for the end
// of every run, after Stop, and works even if ctx has ended.
func (r *Run) LiftFences(ctx context.Context) {
	var lifting sync.WaitGroup
	for name, gate := range r.crds.byName {
		if !gate.mayBeFenced || r.done == len(r.tasks) && r.known(release.CRDRef(name)) == nil {
			continue
		}
		lifting.Go(func() {
			if err := fence.Lift(ctx, r.Client, name); err != nil {
				r.report(&task{}, progress.Event{Kind: progress.Notice, Message: err.Error()})
			}
		})
	}
	lifting.Wait()
}
