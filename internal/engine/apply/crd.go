package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
)

func (r *Run) doCRD(ctx context.Context, t *task, op plan.Op) (*Wait, error) {
	if crd, doing := longStep(op); crd != "" {
		r.continueInBackground(t, release.CRDRef(crd), doing)
	}
	switch op := op.(type) {
	case plan.Export:
		return nil, r.export(ctx, t, op)
	case plan.Recheck:
		return r.retryCRD(t, release.CRDRef(op.Live.Name), "check", r.recheck(ctx, op))
	case plan.ProbeConversion:
		return r.probe(ctx, t, op)
	case plan.AwaitSchema:
		return r.retryCRD(t, release.CRDRef(op.CRD), "wait for the schema of", kube.RetryOnConflict(ctx, func() error {
			crd, err := migrate.Get(ctx, r.Client, op.CRD)
			if err == nil {
				_, err = fence.Barrier(ctx, r.Client, crd)
			}
			return err
		}))
	case plan.ReviseCRD:
		return r.retry(t, release.CRDRef(op.As.Name), "change the versions of", r.revise(ctx, t, op))
	case plan.MigrateStorage:
		return r.retryCRD(t, release.CRDRef(op.CRD), "migrate", r.migrator(t).Migrate(ctx, op.CRD, op.Leaving...))
	case plan.ConvertObjects:
		return r.retryCRD(t, release.CRDRef(op.Live.Name), "convert the objects of", r.convert(ctx, t, op))
	case plan.RepairDependents:
		return r.retry(t, release.CRDRef(op.Changes[0].Next.Name), "repair what names the old versions of", r.repairDependents(ctx, t, op))
	case plan.RepairFields:
		return r.retryCRD(t, release.CRDRef(op.CRD), "repair managedFields under", r.repair(ctx, t, op))
	case plan.DetachCRD:
		warnings, err := r.migrator(t).Detach(ctx, op.CRD)
		for _, f := range warnings {
			r.report(t, progress.Event{Kind: progress.Notice, Message: f.String()})
		}
		return r.retryCRD(t, release.CRDRef(op.CRD), "detach the webhook from", err)
	case plan.EmptyCRD:
		return r.empty(ctx, t, op, false)
	case plan.SealCRD:
		return r.empty(ctx, t, op.EmptyCRD, true)
	case plan.LiftFence:
		err := fence.Lift(ctx, r.Client, op.Name)
		if err == nil {
			err = r.reread(ctx, op.Place)
		}
		return r.retry(t, op.Ref, "update", err)
	default:
		return nil, fmt.Errorf("a plan has a step of unknown type %T", op)
	}
}

const checkingObjects = "its objects are being checked"

// longStep returns the CRD of a step that may take minutes, and the message of its wait.
func longStep(op plan.Op) (crd, doing string) {
	switch op := op.(type) {
	case plan.Export:
		return op.CRDs[0], "its objects are being backed up"
	case plan.Recheck:
		return op.Live.Name, checkingObjects
	case plan.ProbeConversion:
		return op.CRD, "its conversion is being checked"
	case plan.AwaitSchema:
		return op.CRD, "the API server is taking up its schema"
	case plan.MigrateStorage:
		return op.CRD, "its objects are being migrated"
	case plan.ConvertObjects:
		return op.Live.Name, "its objects are being converted"
	case plan.RepairDependents:
		return op.Changes[0].Next.Name, "what names its old versions is being repaired"
	case plan.RepairFields:
		return op.CRD, "the managedFields of its objects are being repaired"
	case plan.DetachCRD:
		return op.CRD, "its conversion webhook is being detached"
	case plan.EmptyCRD:
		return op.CRD, "its objects are being deleted"
	case plan.SealCRD:
		return op.CRD, "its objects are being deleted"
	default:
		return "", ""
	}
}

// sweeps reports whether a step goes through a CRD's objects.
func sweeps(op plan.Op) bool {
	switch op.(type) {
	case plan.Recheck, plan.MigrateStorage, plan.ConvertObjects, plan.RepairFields, plan.DetachCRD, plan.EmptyCRD, plan.SealCRD:
		return true
	default:
		return false
	}
}

// retryCRD is retry for a step on a CRD's objects. A server may accept a version some time before it serves it.
func (r *Run) retryCRD(t *task, ref release.Ref, doing string, err error) (*Wait, error) {
	if apierrors.IsNotFound(err) && time.Since(t.began) < crdTimeout {
		return r.later(t, ref, "retrying", err), nil
	}
	return r.retry(t, ref, doing, err)
}

func (r *Run) migrator(t *task) *migrate.Migrator {
	return &migrate.Migrator{Client: r.Client, LockNamespace: r.LockNamespace, Progress: func(p migrate.Progress) {
		r.reportProgress(t, release.CRDRef(p.CRD), p.Doing)
		message := p.Doing
		if p.Total > 0 {
			message += fmt.Sprintf(": %d of %d", p.Done, p.Total)
		}
		r.report(t, progress.Event{Kind: progress.Working, Object: release.CRDRef(p.CRD), Message: message})
	}}
}

// repair is the first to list the objects once a version has gone, so it meets
// any that a lagging server stored in that version after the migration.
func (r *Run) repair(ctx context.Context, t *task, op plan.RepairFields) error {
	m := r.migrator(t)
	err := m.RepairManagedFields(ctx, op.CRD, op.Leaving...)
	version := objects.Stranded(err)
	if version == "" {
		return err
	}
	var earlier *versions.CRD
	if planned := r.plan.Live[release.CRDRef(op.CRD)]; planned != nil {
		if earlier, err = versions.FromUnstructured(planned); err != nil {
			return err
		}
		earlier = fence.Without(earlier)
	}
	if err := m.Rescue(ctx, op.CRD, version, earlier); err != nil {
		return err
	}
	return m.RepairManagedFields(ctx, op.CRD, op.Leaving...)
}

func (r *Run) export(ctx context.Context, t *task, op plan.Export) error {
	var crds []*versions.CRD
	for _, name := range op.CRDs {
		switch crd, err := migrate.Get(ctx, r.Client, name); {
		case apierrors.IsNotFound(err):
			r.report(t, progress.Event{Kind: progress.Notice, Message: fmt.Sprintf("CRD %s has gone, so the backup lacks it", name)})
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
	r.report(t, progress.Event{Kind: progress.Notice, Message: fmt.Sprintf("backup written to %s (objects: %d)", summary.File, summary.Objects)})
	return nil
}

func (r *Run) recheck(ctx context.Context, op plan.Recheck) error {
	found, err := r.scanner(op.Live.Name).Verdict(ctx, op.Live, op.Next, op.Rules)
	if err != nil {
		return err
	}
	if blocking := found.Waive(r.plan.Options.Waivers, r.backup != nil).Blocking(); len(blocking) > 0 {
		return &ChangedError{blocking}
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
			return r.later(t, ref, "conversion does not work yet", failure), nil
		}
		return nil, fmt.Errorf("prove conversion for %s: %w", ref, err)
	}
	return r.retryCRD(t, ref, "prove conversion for", err)
}

func (r *Run) revise(ctx context.Context, t *task, op plan.ReviseCRD) error {
	as, err := versions.ToUnstructured(op.As)
	if err != nil {
		return err
	}
	place := plan.Place{Ref: release.RefOf(as), Resource: as.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")}
	return r.fresh(ctx, place, func(live *unstructured.Unstructured) error {
		if live == nil {
			return errors.New("it has been deleted")
		}
		from, err := versions.FromUnstructured(live)
		if err != nil {
			return err
		}
		// An earlier try may have been made and its reply lost.
		if r.writtenByOther(t, live) && !equality.Semantic.DeepEqual(from.Spec.Versions, op.As.Spec.Versions) {
			return errors.New("it has been changed since the plan was made\nRun the same command again for a fresh plan.")
		}
		// This also restores a CRD whose new webhook fails, which only a value seen to be at risk may prevent.
		dropsValue := func(f finding.Finding) bool { return f.Code == check.ValueDropped }
		if err := r.judgeCRD(ctx, t, live, plan.CRDChange{Live: fence.Without(from), Next: op.As}, dropsValue); err != nil {
			return err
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

// empty deletes a CRD's objects. With seal, the CRD then refuses new ones.
func (r *Run) empty(ctx context.Context, t *task, op plan.EmptyCRD, seal bool) (*Wait, error) {
	ref := release.CRDRef(op.CRD)
	consent := removal.Consent{Waived: op.Waived, Saved: r.backup, Gate: func(ctx context.Context) error { return r.gateCRDDeletion(ctx, t, op.CRD) }}
	remaining, err := removal.Sweep(ctx, r.Client, op.CRD, op.UID, consent)
	if err == nil && remaining.Count == 0 && seal {
		r.crds.of(op.CRD).mayBeFenced = true
		remaining, err = removal.Seal(ctx, r.Client, op.CRD, op.UID, consent)
	}
	if err == nil && remaining.Count > 0 {
		return r.later(t, ref, "deleting its objects", remaining), nil
	}
	return r.retryCRD(t, ref, "delete the objects of", err)
}
