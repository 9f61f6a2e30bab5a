package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/dependents"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
)

func (r *Run) convert(ctx context.Context, t *task, op plan.ConvertObjects) error {
	r.converting.Store(true)
	m := r.migrator(t)
	m.Saving = func(ctx context.Context, crd *versions.CRD, object metav1.Object) error {
		return r.backup.Pin(ctx, r.Client, crd, object)
	}
	return m.Convert(ctx, op.Stored, op.Leaving...)
}

// HasConverted reports whether this run, or the one that it finishes, may have changed objects by rules.
func (r *Run) HasConverted() bool {
	for _, t := range r.tasks {
		if op, converts := t.Do.(plan.ConvertObjects); converts && versions.ConvertingFrom(op.Live) != "" {
			return true
		}
	}
	return r.converting.Load()
}

func (r *Run) repairDependents(ctx context.Context, t *task, op plan.RepairDependents) error {
	repairer := dependents.Repairer{Client: r.Client, Consent: op.Consent, Save: func(ctx context.Context, wanted ...backup.Object) error {
		places := make([]plan.Place, len(wanted))
		for i, object := range wanted {
			places[i] = plan.Place{Ref: release.Ref{Namespace: object.Namespace, Name: object.Name}, Resource: object.Resource}
		}
		return r.save(ctx, t, places)
	}}
	return repairer.Repair(ctx, op.Changes...)
}
