package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/redact"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// conflictsInARow bounds the tries against an object that someone keeps writing.
	conflictsInARow = 5
	// crdTimeout is how long a server may take to enforce a CRD that it has accepted.
	crdTimeout = 15 * time.Second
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
	c = c.Under(r.known(release.CRDRef(c.CollectedWith))).Succeeding(r.former(c.Ref))
	if c.RetriesRefusal && r.known(c.Ref) != nil {
		// It was read under the earlier CRD. A read that fails leaves the error to the write.
		if live, _ := r.Client.Get(ctx, c.Resource, c.Namespace, c.Name); live != nil {
			r.learn(c.Ref, live)
		}
	}
	err := r.fresh(ctx, c.Place, func(live *unstructured.Unstructured) (err error) {
		var w plan.Write
		if c, w, err = r.decide(ctx, c, live); err != nil || w.Action == "" {
			return err
		}
		unplanned := c.Unplanned(r.plan.Live[c.Ref], live, w)
		if blocking := slices.Concat(w.Findings, unplanned).Waive(r.plan.Options.Waivers, false).Blocking(); len(blocking) > 0 {
			return &ChangedError{blocking}
		}
		if err := r.write(ctx, t, c, w, live); err != nil {
			return err
		}
		for _, f := range unplanned {
			r.report(t, progress.Event{Kind: progress.Notice, Object: c.Ref, Message: fmt.Sprintf("%s: %s, so that is overwritten", c.Ref, f.Cause)})
		}
		r.report(t, progress.Event{Kind: progress.Written, Object: c.Ref, Action: string(w.Action)})
		return nil
	})
	if err == nil {
		return nil, nil
	}
	err = redact.Error(err, fields.Redact(fields.Redact(err.Error(), c.Manifest), cmp.Or(r.known(c.Ref), c.Manifest)))
	_, fromServer := errors.AsType[*apierrors.StatusError](err)
	if (c.RetriesRefusal && fromServer || apierrors.IsNotFound(err)) && !kube.Transient(err) && time.Since(t.began) < crdTimeout {
		return r.later(t, c.Ref, "retrying", err), nil
	}
	return r.retry(t, c.Ref, "apply", err)
}

// decide returns a claim's decision on an object, and the claim with whatever had to be read for that.
func (r *Run) decide(ctx context.Context, c *plan.Claim, live *unstructured.Unstructured) (*plan.Claim, plan.Write, error) {
	for {
		w := c.Against(live)
		if !w.Lack.Any() {
			return c, w, nil
		}
		known, err := r.Recall(ctx, c.By.Known, w.Lack)
		if err != nil {
			return c, w, err
		}
		c = c.Knowing(known)
	}
}

// write passes a decision through the gate, and carries it out.
func (r *Run) write(ctx context.Context, t *task, c *plan.Claim, w plan.Write, live *unstructured.Unstructured) error {
	if w.Mark != nil {
		return r.relabel(ctx, plan.View{Place: c.Place, Owners: c.Owners(live)}, live, w)
	}
	if live != nil {
		if err := r.gateUpdate(ctx, t, c, w, live); err != nil {
			return err
		}
	} else if creation, risky := effect.Creation(w.Manifest); risky && w.Carried == nil {
		if err := r.gate(ctx, t, c.Place, creation); err != nil {
			return err
		}
	}
	err := r.gateScaling(ctx, t, c)
	if err == nil && w.Copy != nil {
		err = r.saveCopy(ctx, t, c.Place, live, w.Copy)
	}
	switch {
	case err != nil:
	case w.Carried != nil:
		err = r.recreate(ctx, t, c, w.Carried)
	case w.Patch:
		err = r.patchAs(ctx, c.By.FieldManager, c.Place, live, w.After)
	}
	if err != nil {
		return err
	}
	if w.Carried != nil || w.Patch {
		w.Manifest.SetResourceVersion(r.known(c.Ref).GetResourceVersion())
	}
	if live != nil && w.Patch {
		live = r.known(c.Ref)
	}
	return r.update(ctx, c.Ref, live, c.By.FieldManager, func(resourceVersion string) (*unstructured.Unstructured, error) {
		if resourceVersion != "" {
			w.Manifest.SetResourceVersion(resourceVersion)
		}
		return r.writerOf(c.Ref).Apply(ctx, c.Resource, w.Manifest, metav1.PatchOptions{FieldManager: c.By.FieldManager})
	})
}

// update makes a write that has passed the gate, which the guard therefore need not judge. For a CRD,
// write is given the resourceVersion to require, since telling the guard changes it.
func (r *Run) update(ctx context.Context, ref release.Ref, live *unstructured.Unstructured, manager string,
	write func(resourceVersion string) (*unstructured.Unstructured, error),
) error {
	learning := func(resourceVersion string) error {
		written, err := write(resourceVersion)
		if err == nil {
			r.learn(ref, written)
		}
		return err
	}
	if live == nil || !ref.IsCRD() {
		return learning("")
	}
	return consent.Vouch(ctx, r.Client, live, manager, learning)
}

func (r *Run) gateUpdate(ctx context.Context, t *task, c *plan.Claim, w plan.Write, live *unstructured.Unstructured) error {
	if c.IsCRD() {
		if err := r.gateCRD(ctx, t, c, live, w.Manifest); err != nil {
			return err
		}
	}
	hidden, err := observe.Hidden(ctx, r.Client, plan.View{Place: c.Place, Owners: c.Owners(live)})
	if err != nil {
		return err
	}
	if c.RetriesRefusal && !c.Owners(live).Exclusive() {
		// The plan could not ask the server, and the new CRD may have made a list or a map one that is replaced whole.
		if result := observe.Result(ctx, r.writerOf(c.Ref), plan.DryRun{Place: c.Place, Manifest: w.Manifest, Manager: c.By.FieldManager}); result != nil {
			hidden.Fields = append(hidden.Fields, c.Unforeseen(live, result, w)...)
		}
	}
	return r.gate(ctx, t, hidden.Place(c.Place), w.EffectOn(live, hidden.Fields))
}

// relabel changes only an object's marks, in a version that has all its values: any write erases the rest.
func (r *Run) relabel(ctx context.Context, view plan.View, live *unstructured.Unstructured, w plan.Write) error {
	hidden, err := observe.Hidden(ctx, r.Client, view)
	if err != nil {
		return err
	}
	edited := live.DeepCopy()
	w.Relabel(edited)
	return r.patchTo(ctx, hidden.Place(view.Place), live, edited)
}

// patchTo makes a passing edit to an object, provided that it is still as it was seen.
func (r *Run) patchTo(ctx context.Context, place plan.Place, live, edited *unstructured.Unstructured) error {
	return r.patchAs(ctx, fields.Patcher, place, live, edited)
}

func (r *Run) patchAs(ctx context.Context, manager string, place plan.Place, live, edited *unstructured.Unstructured) error {
	err := r.update(ctx, place.Ref, live, manager, func(resourceVersion string) (*unstructured.Unstructured, error) {
		from := live
		if resourceVersion != "" && resourceVersion != live.GetResourceVersion() {
			from = live.DeepCopy()
			from.SetResourceVersion(resourceVersion)
		}
		return r.writerOf(place.Ref).Patch(ctx, place.Resource, from, edited, metav1.PatchOptions{FieldManager: manager})
	})
	if apierrors.IsNotFound(err) {
		return apierrors.NewConflict(place.Resource.GroupResource(), place.Name, err)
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
