// Package removal deletes a CRD without the surprises: not while it has objects
// that nobody agreed to lose, and its objects first, while their controller can
// still finalize them.
package removal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The findings of a deletion.
var (
	CRDHasObjects = finding.Define(finding.Definition{
		Code: "CRDHasObjects", Severity: finding.Blocking,
		Meaning: "Deleting a CRD deletes all its objects in every namespace. Give a backup file, or waive this to delete them with no copy.",
	})
	CRDInUse = finding.Define(finding.Definition{
		Code: "CRDInUse", Severity: finding.Warning,
		Meaning: "The CRD to delete belongs to an install, whose operator may fail without it and whose next run brings it back.",
	})
)

const pollEvery = 250 * time.Millisecond

// Guard returns what stands in the way of deleting a CRD with so many objects.
func Guard(crd *versions.CRD, count int, backedUp bool) finding.List {
	// The objects of a terminating CRD are past saving.
	if count == 0 || backedUp || versions.IsTerminating(crd) {
		return nil
	}
	many := fmt.Sprintf("%d in all", count)
	if count < 0 {
		many = "they cannot be counted"
	}
	return finding.List{CRDHasObjects.On(release.CRDRef(crd.Name).String(), "every %s would be deleted with it: %s", crd.Spec.Names.Kind, many).
		WithFix("Add %s, or %s to keep no copy.", remedy.Backup.Is("FILE"), CRDHasObjects.Allow(crd.Name))}
}

// Owners returns a warning for each install that has the CRD.
func Owners(crd *versions.CRD) finding.List {
	var found finding.List
	for _, id := range release.MarkOf(crd).Owners {
		found = append(found, CRDInUse.On(release.CRDRef(crd.Name).String(), "it belongs to the install %s", id).
			WithFix("To remove both: %s", id.Command("uninstall").With(remedy.DeleteCRDs)))
	}
	return found
}

// Consent says which objects may be deleted. The zero value consents to none:
// there were none when the plan was made.
type Consent struct {
	// Waived consents to all.
	Waived bool
	// Saved, if it is set, consents to those that it has as they were last edited.
	Saved *backup.Saved
	// Gate, if it is set, is called just before a sweep deletes its first object,
	// and just before the CRD is deleted. An error stops the deletion.
	Gate func(ctx context.Context) error
}

func (c Consent) passGate(ctx context.Context) error {
	if c.Gate == nil {
		return nil
	}
	return c.Gate(ctx)
}

// Remaining is the objects that are still there after being deleted.
type Remaining struct {
	Count int
	// Finalizers counts them by finalizer, and names one of each.
	Finalizers map[string]Finalizing
}

// Finalizing is the objects whose deletion waits for one finalizer.
type Finalizing struct {
	Count   int
	Example string
}

func (r Remaining) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r.Finalizers)) {
		waiting := r.Finalizers[name]
		parts = append(parts, fmt.Sprintf("finalizer %s is on %d, such as %s", name, waiting.Count, waiting.Example))
	}
	return strings.Join(append([]string{fmt.Sprintf("%d left", r.Count)}, parts...), "; ")
}

// StuckError is a deletion that ran out of time.
type StuckError struct {
	CRD string
	Remaining
	Err error
}

func (e *StuckError) Error() string {
	return fmt.Sprintf("the objects of %s were not all deleted in time: %s\n"+
		"Start the controller that clears those finalizers and run again. Removing them by hand skips its clean-up.", e.CRD, e.Remaining)
}

func (e *StuckError) Unwrap() error { return e.Err }

// Sweep asks for the deletion of every object, and returns those that are
// still there. It does not wait: call it until none is. The consent is for the
// CRD with that UID, and never for a later one of its name.
func Sweep(ctx context.Context, c *kube.Client, name string, uid types.UID, agreed Consent) (Remaining, error) {
	crd, err := migrate.Get(ctx, c, name)
	switch {
	case apierrors.IsNotFound(err):
		return Remaining{}, nil
	case err != nil:
		return Remaining{}, err
	case crd.UID != uid:
		return Remaining{}, fmt.Errorf("CRD %s was deleted and created again after the deletion was planned, so it was kept\nStop whatever creates it and run again.", name)
	case versions.IsTerminating(crd):
		// The server is deleting them all, whatever was agreed.
		agreed = Consent{Waived: true}
	}
	if agreed.Saved != nil {
		if err := agreed.Saved.Refresh(ctx, c, crd); err != nil {
			return Remaining{}, err
		}
	}
	passGate := sync.OnceValue(func() error { return agreed.passGate(ctx) })
	resource := c.Metadata.Resource(versions.Resource(crd, versions.Readable(crd)))
	err = objects.Each(ctx, objects.AllMeta(ctx, c, crd), kube.Concurrency, func(ctx context.Context, object *objects.Meta) error {
		if object.DeletionTimestamp != nil {
			return nil
		}
		name := crd.Spec.Names.Kind + " " + objects.Name(object)
		options := metav1.NewPreconditionDeleteOptions(string(object.UID))
		var saved, current bool
		if agreed.Saved != nil {
			saved, current = agreed.Saved.Has(object)
		}
		switch {
		case current:
			options.Preconditions.ResourceVersion = &object.ResourceVersion
		case saved:
			// The next sweep saves it again.
			return nil
		case !agreed.Waived:
			return fmt.Errorf("%s was created after the deletion was planned, so it and CRD %s were kept\nStop whatever creates these objects and run again.", name, crd.Name)
		}
		if err := passGate(); err != nil {
			return err
		}
		err := kube.Retry(ctx, func() error { return resource.Namespace(object.Namespace).Delete(ctx, object.Name, *options) })
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("delete %s: %w", name, err)
		}
		return nil
	})
	if err != nil {
		return Remaining{}, err
	}
	return remaining(ctx, c, crd)
}

// Seal follows a Sweep that has left no object. It makes the CRD refuse new ones,
// and sweeps again, so that none can slip in before the CRD is deleted. If the
// CRD is not deleted after all, call fence.Lift.
func Seal(ctx context.Context, c *kube.Client, name string, uid types.UID, agreed Consent) (Remaining, error) {
	if agreed.Waived {
		return Remaining{}, nil
	}
	err := kube.RetryOnConflict(ctx, func() error {
		crd, err := migrate.Get(ctx, c, name)
		if err == nil && crd.UID == uid && !versions.IsTerminating(crd) {
			_, err = fence.AgainstNewObjects(crd).Raise(ctx, c, crd)
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return Remaining{}, err
	}
	return Sweep(ctx, c, name, uid, agreed)
}

func remaining(ctx context.Context, c *kube.Client, crd *versions.CRD) (Remaining, error) {
	left := Remaining{Finalizers: map[string]Finalizing{}}
	for object, err := range objects.AllMeta(ctx, c, crd) {
		if err != nil {
			return Remaining{}, err
		}
		left.Count++
		for _, finalizer := range object.Finalizers {
			waiting := left.Finalizers[finalizer]
			if waiting.Count++; waiting.Example == "" {
				waiting.Example = objects.Name(object)
			}
			left.Finalizers[finalizer] = waiting
		}
	}
	return left, nil
}

// Target is a CRD to delete, and which of its objects may go with it.
type Target struct {
	CRD *versions.CRD
	Consent
}

// Targets gives each CRD the consent that follows from its guard's findings as waived, and from any backup.
// gate may be nil.
func Targets(crds []*versions.CRD, findings finding.List, saved *backup.Saved, gate func(context.Context) error) []Target {
	targets := make([]Target, len(crds))
	for i, crd := range crds {
		targets[i] = Target{crd, Consent{Saved: saved, Gate: gate}}
		if slices.ContainsFunc(findings, func(f finding.Finding) bool {
			return f.Waived && f.Code == CRDHasObjects && f.Object == release.CRDRef(crd.Name).String()
		}) {
			targets[i].Consent = Consent{Waived: true, Gate: gate}
		}
	}
	return targets
}

// DeleteObjects deletes every object and waits until all are gone, calling
// waiting, if set, with those that are not. When ctx runs out, the error is a
// *StuckError.
func DeleteObjects(ctx context.Context, c *kube.Client, waiting func(*versions.CRD, Remaining), targets ...Target) error {
	type pending struct {
		Target
		left Remaining
	}
	todo := make([]*pending, len(targets))
	for i, target := range targets {
		todo[i] = &pending{Target: target}
	}
	// Each round goes through all, because the objects of one may be waiting for those of any other.
	err := kube.Poll(ctx, kube.Backoff(pollEvery, 8*pollEvery), func() (bool, error) {
		err := kube.EachOf(ctx, objects.MaxSweeps, todo, func(ctx context.Context, p *pending) error {
			left, err := Sweep(ctx, c, p.CRD.Name, p.CRD.UID, p.Consent)
			if err != nil {
				return err
			}
			if p.left = left; left.Count > 0 && waiting != nil {
				waiting(p.CRD, left)
			}
			return nil
		})
		todo = slices.DeleteFunc(todo, func(p *pending) bool { return p.left.Count == 0 })
		return len(todo) == 0, err
	})
	if err != nil && len(todo) > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return &StuckError{CRD: todo[0].CRD.Name, Remaining: todo[0].left, Err: err}
	}
	return err
}

// Delete deletes CRDs, and waits until they are gone. All objects go first: one
// controller often needs all its CRDs to finalize the objects of any.
func Delete(ctx context.Context, c *kube.Client, waiting func(*versions.CRD, Remaining), targets ...Target) error {
	if err := DeleteObjects(ctx, c, waiting, targets...); err != nil {
		for _, target := range targets {
			if fence.IsUp(target.CRD) {
				err = errors.Join(err, fence.Lift(ctx, c, target.CRD.Name))
			}
		}
		return err
	}
	return kube.EachOf(ctx, objects.MaxSweeps, targets, func(ctx context.Context, target Target) error {
		if err := deleteSealed(ctx, c, waiting, target); err != nil {
			return errors.Join(err, fence.Lift(ctx, c, target.CRD.Name))
		}
		return nil
	})
}

func deleteSealed(ctx context.Context, c *kube.Client, waiting func(*versions.CRD, Remaining), target Target) error {
	left, err := Seal(ctx, c, target.CRD.Name, target.CRD.UID, target.Consent)
	if err == nil && (left.Count > 0 || target.Waived) {
		// It may have gained an object while the others were emptied.
		err = DeleteObjects(ctx, c, waiting, target)
	}
	if err == nil {
		err = target.passGate(ctx)
	}
	if err != nil {
		return err
	}
	return deleteEmpty(ctx, c, target.CRD)
}

func deleteEmpty(ctx context.Context, c *kube.Client, crd *versions.CRD) error {
	err := consent.VouchDeletion(ctx, c, &metav1.ObjectMeta{Name: crd.Name, UID: crd.UID}, CRDHasObjects, func(string) error {
		return c.CRDs.Delete(ctx, crd.Name, *metav1.NewPreconditionDeleteOptions(string(crd.UID)))
	})
	for live := crd; err == nil && live.UID == crd.UID; {
		finalizers := live.Finalizers
		if live, err = c.CRDs.Get(ctx, crd.Name, metav1.GetOptions{}); err == nil {
			err = kube.Pause(ctx, pollEvery/5)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("CRD %s still waits for its finalizers %s: %w", crd.Name, strings.Join(finalizers, ", "), context.Cause(ctx))
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete CRD %s: %w", crd.Name, err)
	}
	return nil
}
