package apply

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

// gate judges a write again just before it is made, by the function that judged it in the plan,
// and saves what goes with it if the run has a backup.
func (r *Run) gate(ctx context.Context, t *task, place plan.Place, w effect.Write) error {
	backsUp := r.plan.Options.Backup != ""
	scope, needed := w.Needs()
	if backsUp {
		scope, _ = w.Shows(effect.Saved)
	}
	var graph effect.Graph
	if needed {
		var err error
		if graph, err = r.graph(ctx, scope); err != nil {
			return err
		}
	}
	e := effect.Of(w, graph, r.plan.Doomed)
	if blocking := e.Findings().Waive(r.plan.Options.Waivers, backsUp).Blocking(); len(blocking) > 0 {
		return &ChangedError{blocking}
	}
	atStake := plan.AtStake(place, w, e)
	if !backsUp || len(atStake) == 0 {
		return nil
	}
	return r.save(ctx, t, atStake)
}

// gateScaling is the gate for an autoscaler, whose limit scales its target down.
func (r *Run) gateScaling(ctx context.Context, t *task, c *plan.Claim) error {
	place, scales := c.Scales()
	if !scales {
		return nil
	}
	target, err := r.Client.Get(ctx, place.Resource, place.Namespace, place.Name)
	if target == nil {
		return err
	}
	return r.gate(ctx, t, place, c.ScalingOf(target, target))
}

// look is the latest reading of one scope.
type look struct {
	mu    sync.Mutex
	began time.Time
	graph effect.Graph
}

// graph returns a reading that began after the call did. Writes that are due together share one.
func (r *Run) graph(ctx context.Context, scope effect.Scope) (effect.Graph, error) {
	asked := time.Now()
	r.mu.Lock()
	if r.looks[scope] == nil {
		r.looks[scope] = &look{}
	}
	l := r.looks[scope]
	r.mu.Unlock()

	l.mu.Lock()
	defer l.mu.Unlock()
	if began := time.Now(); !l.began.After(asked) {
		graph, err := observe.Graph(ctx, r.Client, scope)
		if err != nil {
			return effect.Graph{}, err
		}
		l.began, l.graph = began, graph
	}
	return l.graph, nil
}

// save adds objects to the backup as they are now. The plan may have seen nothing to write one for.
func (r *Run) save(ctx context.Context, t *task, places []plan.Place) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	if r.backup == nil {
		summary, err := backup.Write(ctx, r.Client, r.plan.Options.Backup)
		if err != nil {
			return fmt.Errorf("back up to %s: %w", r.plan.Options.Backup, err)
		}
		if r.backup, err = backup.Open(summary.File); err != nil {
			return err
		}
		r.report(t, progress.Event{Kind: progress.Notice, Message: "what goes along is backed up to " + summary.File})
	}
	objects := make([]backup.Object, len(places))
	for i, place := range places {
		objects[i] = backup.Object{Resource: place.Resource, Namespace: place.Namespace, Name: place.Name}
	}
	if err := r.backup.Include(ctx, r.Client, objects...); err != nil {
		return fmt.Errorf("back up to %s: %w", r.plan.Options.Backup, err)
	}
	return nil
}

// gateCRDDeletion is the gate for deleting a CRD's objects, which comes before the CRD itself goes.
func (r *Run) gateCRDDeletion(ctx context.Context, t *task, name string) error {
	ref := release.CRDRef(name)
	return r.gate(ctx, t, plan.Place{Ref: ref}, effect.Write{Live: r.plan.Live[ref], Deletes: true})
}

// delete is the only way in which the engine deletes an object, and the gate is inside it.
func (r *Run) delete(ctx context.Context, t *task, d *plan.Departure, live *unstructured.Unstructured) error {
	if live.GetDeletionTimestamp() != nil {
		// Asking again would turn a deletion that orphans into one that does not.
		return nil
	}
	if err := r.gate(ctx, t, d.Place, d.EffectOn(live)); err != nil {
		return err
	}
	if d.Carries(live) {
		if err := r.Replacing(ctx, live); err != nil {
			return err
		}
		r.mu.Lock()
		r.formers = append(slices.Clip(r.formers), live)
		r.mu.Unlock()
	}
	// In the background, so that a stalled garbage collector cannot stall the run.
	policy := metav1.DeletePropagationBackground
	if d.Orphans {
		policy = metav1.DeletePropagationOrphan
	}
	remove := func(resourceVersion string) error {
		return r.writerOf(d.Ref).In(d.Resource, d.Namespace).Delete(ctx, d.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: &resourceVersion},
			PropagationPolicy: &policy,
		})
	}
	if d.IsCRD() {
		return client.IgnoreNotFound(consent.VouchDeletion(ctx, r.Client, live, removal.CRDHasObjects, remove))
	}
	return client.IgnoreNotFound(remove(live.GetResourceVersion()))
}
