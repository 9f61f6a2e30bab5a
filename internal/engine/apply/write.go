package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// conflictsInARow bounds the tries against an object that someone keeps writing.
	conflictsInARow = 5
	// crdPatience is how long a server may take to enforce a CRD that it has accepted.
	crdPatience = 15 * time.Second
)

// fresh calls write with the object's last known state, and again with a newer
// one each time that the server reports a conflict.
func (r *Run) fresh(ctx context.Context, place plan.Place, write func(live *unstructured.Unstructured) error) error {
	err := write(r.known(place.Ref))
	for try := 0; apierrors.IsConflict(err) && try < conflictsInARow; try++ {
		if err = r.reread(ctx, place); err == nil {
			err = write(r.known(place.Ref))
		}
	}
	if apierrors.IsConflict(err) {
		return apierrors.NewTooManyRequestsError("something else keeps writing it")
	}
	return err
}

func (r *Run) writerOf(ref release.Ref) *kube.Client {
	if r.plan.Privileged(ref) {
		return r.Client
	}
	return r.Writer
}

func (r *Run) reread(ctx context.Context, place plan.Place) error {
	live, err := r.Client.Get(ctx, place.Resource, place.Namespace, place.Name)
	if err == nil {
		r.learn(place.Ref, live)
	}
	return err
}

func (r *Run) claim(ctx context.Context, t *task, c *plan.Claim) (*Wait, error) {
	c = c.Under(r.known(release.CRDRef(c.CollectedWith)))
	err := r.fresh(ctx, c.Place, func(live *unstructured.Unstructured) error {
		w := c.Against(live)
		if err := r.recheckClaim(c, w, live); err != nil || w.Action == "" {
			return err
		}
		if c.IsCRD() && live != nil && w.Manifest != nil {
			if err := r.gateCRD(ctx, t, c, live, w.Manifest); err != nil {
				return err
			}
		}
		if err := r.write(ctx, c, w, live); err != nil {
			return err
		}
		r.report(t, Event{Kind: Written, Object: c.Ref, Action: w.Action})
		return nil
	})
	if err == nil {
		return nil, nil
	}
	if message := fields.Redact(err.Error(), c.Manifest); message != err.Error() {
		err = errors.New(message)
	}
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	if (c.Patient && fromServer || apierrors.IsNotFound(err)) && !kube.Transient(err) && time.Since(t.began) < crdPatience {
		return r.later(t, c.Ref, "retrying: "+err.Error()), nil
	}
	return r.retry(t, c.Ref, "apply", err)
}

// recheckClaim stops a write that has become wrong since the plan was made.
func (r *Run) recheckClaim(c *plan.Claim, w plan.Write, live *unstructured.Unstructured) error {
	if blocking := w.Findings.Waive(r.plan.Options.Waivers, false).Blocking(); len(blocking) > 0 {
		return changedError(blocking)
	}
	// The plan judged the change from the CRD that it saw, and no other.
	planned := r.plan.Live[c.Ref]
	if c.IsCRD() && w.Manifest != nil && live != nil && !release.MarkOf(live).HeldBy(c.By.ID) &&
		(planned == nil || release.MarkOf(planned).Hash != release.MarkOf(live).Hash) {
		return errors.New("another run has written it since the plan was made")
	}
	return nil
}

// changedError is not a refusal: by now the run may have written other objects.
func changedError(blocking finding.List) error {
	lines := make([]string, len(blocking))
	for i, f := range blocking {
		lines[i] = f.String()
	}
	return fmt.Errorf("the cluster has changed since the plan was made: %s", strings.Join(lines, "; "))
}

func (r *Run) write(ctx context.Context, c *plan.Claim, w plan.Write, live *unstructured.Unstructured) error {
	if w.Mark != nil {
		return r.patch(ctx, c.Place, live, w.Mark.Stamp)
	}
	if w.Managers != nil {
		if err := r.patch(ctx, c.Place, live, func(o metav1.Object) { o.SetManagedFields(w.Managers) }); err != nil {
			return err
		}
		w.Manifest.SetResourceVersion(r.known(c.Ref).GetResourceVersion())
	}
	applied, err := r.writerOf(c.Ref).Apply(ctx, c.Resource, w.Manifest, metav1.PatchOptions{FieldManager: c.By.Manager})
	if err == nil {
		r.learn(c.Ref, applied)
	}
	return err
}

// patch makes an edit to an object, provided that it is still as it was seen.
func (r *Run) patch(ctx context.Context, place plan.Place, live *unstructured.Unstructured, edit func(metav1.Object)) error {
	edited := live.DeepCopy()
	edit(edited)
	return r.patchTo(ctx, place, live, edited)
}

func (r *Run) patchTo(ctx context.Context, place plan.Place, live, edited *unstructured.Unstructured) error {
	body, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err != nil {
		return err
	}
	patched, err := r.writerOf(place.Ref).In(place.Resource, place.Namespace).
		Patch(ctx, place.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fields.Patcher})
	if apierrors.IsNotFound(err) {
		return apierrors.NewConflict(place.Resource.GroupResource(), place.Name, err)
	}
	if err == nil {
		r.learn(place.Ref, patched)
	}
	return err
}

func (r *Run) trust(ctx context.Context, t *task, op plan.Trust) (*Wait, error) {
	return r.retry(t, op.Ref, "set the CA bundle of", r.fresh(ctx, op.Place, func(live *unstructured.Unstructured) error {
		if edited := live.DeepCopy(); live != nil && (op.If == nil || op.If(live)) && certs.Trust(edited, op.CABundle) {
			return r.patchTo(ctx, op.Place, live, edited)
		}
		return nil
	}))
}

func (r *Run) depart(ctx context.Context, t *task, d *plan.Departure) (*Wait, error) {
	if t.unwatch != nil {
		return r.awaitGone(t, d), nil
	}
	lingers := false
	err := r.fresh(ctx, d.Place, func(live *unstructured.Unstructured) error {
		var err error
		w := d.Against(live)
		switch {
		case w.Action == "":
			return nil
		case w.Mark != nil:
			err = r.patch(ctx, d.Place, live, w.Mark.Stamp)
		default:
			t.deleted, lingers = live, len(live.GetFinalizers()) > 0 || d.IsCRD() || d.Kind == "Pod"
			err = r.delete(ctx, d.Place, live)
		}
		if err == nil {
			r.report(t, Event{Kind: Written, Object: d.Ref, Action: w.Action})
		}
		return err
	})
	if err != nil {
		return r.retry(t, d.Ref, "remove", err)
	}
	if lingers {
		if err := r.reread(ctx, d.Place); err != nil {
			return r.retry(t, d.Ref, "remove", err)
		}
		r.watch(ctx, t, d.Place, nil)
		return r.awaitGone(t, d), nil
	}
	if t.deleted != nil {
		r.learn(d.Ref, nil)
	}
	return nil, nil
}

func (r *Run) delete(ctx context.Context, place plan.Place, live *unstructured.Unstructured) error {
	// In the background, so that a stalled garbage collector cannot stall the run.
	err := r.writerOf(place.Ref).In(place.Resource, place.Namespace).Delete(ctx, place.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return client.IgnoreNotFound(err)
}

func (r *Run) awaitGone(t *task, d *plan.Departure) *Wait {
	live := r.known(d.Ref)
	if live == nil || live.GetUID() != t.deleted.GetUID() {
		return nil
	}
	wait := &Wait{Object: d.Ref, Message: "being deleted"}
	if finalizers := slices.Sorted(slices.Values(live.GetFinalizers())); len(finalizers) > 0 {
		wait.Message += "; held by finalizer " + strings.Join(finalizers, ", ")
	}
	return wait
}
