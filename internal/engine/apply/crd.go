package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func (r *Run) doCRD(ctx context.Context, t *task, op plan.Op) (*Wait, error) {
	switch op := op.(type) {
	case plan.Export:
		return nil, r.export(ctx, t, op)
	case plan.Recheck:
		return r.retryCRD(t, release.CRDRef(op.Live.Name), "check", r.recheck(ctx, op))
	case plan.ProbeConversion:
		return r.probe(ctx, t, op)
	case plan.ReviseCRD:
		return r.retry(t, release.CRDRef(op.As.Name), "change the versions of", r.revise(ctx, op))
	case plan.MigrateStorage:
		return r.retryCRD(t, release.CRDRef(op.CRD), "migrate", r.migrator(t).Migrate(ctx, op.CRD, op.Leaving...))
	case plan.RepairFields:
		return r.retryCRD(t, release.CRDRef(op.CRD), "repair managedFields under", r.migrator(t).RepairManagedFields(ctx, op.CRD, op.Leaving...))
	case plan.DetachCRD:
		warnings, err := r.migrator(t).Detach(ctx, op.CRD)
		for _, f := range warnings {
			r.report(t, Event{Kind: Notice, Message: f.String()})
		}
		return r.retryCRD(t, release.CRDRef(op.CRD), "detach the webhook from", err)
	case plan.EmptyCRD:
		return r.empty(ctx, t, op)
	case plan.SealCRD:
		return r.empty(ctx, t, op.EmptyCRD)
	default:
		return nil, fmt.Errorf("a plan has a step of unknown type %T", op)
	}
}

// sweeps reports whether a step goes through a CRD's objects.
func sweeps(op plan.Op) bool {
	switch op.(type) {
	case plan.Recheck, plan.MigrateStorage, plan.RepairFields, plan.DetachCRD, plan.EmptyCRD, plan.SealCRD:
		return true
	default:
		return false
	}
}

// retryCRD is retry for a step on a CRD's objects. A server may accept a version some time before it serves it.
func (r *Run) retryCRD(t *task, ref release.Ref, doing string, err error) (*Wait, error) {
	if apierrors.IsNotFound(err) && time.Since(t.began) < crdPatience {
		return r.later(t, ref, "retrying: "+err.Error()), nil
	}
	return r.retry(t, ref, doing, err)
}

func (r *Run) migrator(t *task) *migrate.Migrator {
	return &migrate.Migrator{Client: r.Client, LockNamespace: r.LockNamespace, Progress: func(p migrate.Progress) {
		message := p.Doing
		if p.Total > 0 {
			message += fmt.Sprintf(": %d of %d", p.Done, p.Total)
		}
		r.report(t, Event{Kind: Working, Object: release.CRDRef(p.CRD), Message: message})
	}}
}

func (r *Run) export(ctx context.Context, t *task, op plan.Export) error {
	var crds []*versions.CRD
	for _, name := range op.CRDs {
		switch crd, err := migrate.Get(ctx, r.Client, name); {
		case apierrors.IsNotFound(err):
			r.report(t, Event{Kind: Notice, Message: fmt.Sprintf("CRD %s has gone, so the backup lacks it", name)})
		case err != nil:
			return fmt.Errorf("back up: %w", err)
		default:
			crds = append(crds, crd)
		}
	}
	summary, err := backup.Write(ctx, r.Client, op.File, crds...)
	if err != nil {
		return fmt.Errorf("back up to %s: %w", op.File, err)
	}
	if r.backup, err = backup.Open(summary.File); err != nil {
		return err
	}
	r.report(t, Event{Kind: Notice, Message: fmt.Sprintf("backup written to %s (objects: %d)", summary.File, summary.Objects)})
	return nil
}

func (r *Run) recheck(ctx context.Context, op plan.Recheck) error {
	found, err := migrate.Scan(ctx, r.Client, op.Live, op.Next)
	if err != nil {
		return err
	}
	if blocking := found.Waive(r.plan.Options.Waivers, r.backup != nil).Blocking(); len(blocking) > 0 {
		return changedError(blocking)
	}
	if r.backup != nil {
		// The operator may have been writing until now.
		return r.backup.CatchUp(ctx, r.Client, op.Live)
	}
	return nil
}

func (r *Run) probe(ctx context.Context, t *task, op plan.ProbeConversion) (*Wait, error) {
	ref := release.CRDRef(op.CRD)
	crd, err := migrate.Get(ctx, r.Client, op.CRD)
	if err == nil {
		_, err = objects.Probe(ctx, r.Client, crd, versions.Served(crd)...)
	}
	if failure, ok := errors.AsType[*objects.ConversionError](err); ok {
		if failure.NotYet {
			return r.later(t, ref, "conversion does not work yet: "+failure.Error()), nil
		}
		return nil, fmt.Errorf("prove conversion for %s: %w", ref, err)
	}
	return r.retryCRD(t, ref, "prove conversion for", err)
}

func (r *Run) revise(ctx context.Context, op plan.ReviseCRD) error {
	as, err := versions.ToUnstructured(op.As)
	if err != nil {
		return err
	}
	place := plan.Place{Ref: release.RefOf(as), Resource: as.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")}
	return r.fresh(ctx, place, func(live *unstructured.Unstructured) error {
		if live == nil {
			return errors.New("it has been deleted")
		}
		revised := live.DeepCopy()
		for _, field := range []string{"versions", "conversion"} {
			value, _, _ := unstructured.NestedFieldNoCopy(as.Object, "spec", field)
			if err := unstructured.SetNestedField(revised.Object, value, "spec", field); err != nil {
				return err
			}
		}
		return r.patchTo(ctx, place, live, revised)
	})
}

func (r *Run) empty(ctx context.Context, t *task, op plan.EmptyCRD) (*Wait, error) {
	ref := release.CRDRef(op.CRD)
	remaining, err := removal.Sweep(ctx, r.Client, op.CRD, op.UID, removal.Consent{Waived: op.Waived, Saved: r.backup})
	if err == nil && remaining.Count > 0 {
		return r.later(t, ref, remaining.String()), nil
	}
	return r.retryCRD(t, ref, "delete the objects of", err)
}
