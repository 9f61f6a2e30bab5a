package controller

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

// Orphans reports whether an object is being deleted with --cascade=orphan, and the garbage collector is not done with it.
func Orphans(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// Orphaned tells an orphaning deletion by its work, since the garbage collector may have taken
// its finalizer off before the controller looks: no CSV or extension owns the Deployments.
func Orphaned(uninstall *plan.Plan) bool {
	if latest := uninstall.Record.Latest(); latest != nil && latest.Status == record.Uninstalling {
		return false
	}
	drives := func(owner metav1.OwnerReference) bool {
		return owner.Kind == "ClusterServiceVersion" || owner.Kind == "ClusterExtension"
	}
	ownerless := false
	for ref, live := range uninstall.Live {
		if live != nil && ref.IsWorkload() && release.MarkOf(live).OwnedBy(uninstall.Install) {
			if ownerless = !slices.ContainsFunc(live.GetOwnerReferences(), drives); !ownerless {
				break
			}
		}
	}
	return ownerless
}

// BlockedError is the findings that keep a deleted object from losing its finalizer. There is at least one.
type BlockedError struct{ Findings finding.List }

func (e *BlockedError) Error() string { return Describe(e.Findings) }

// Spare must succeed before a deleted CSV or extension, which the allowance is on, loses its
// finalizer. It keeps the data that the object owns from the garbage collector.
func (m *Manager) Spare(ctx context.Context, object metav1.Object, a model.Allowance) error {
	if Orphans(object) {
		return nil
	}
	spared, unseen, err := m.Engine.Spare(ctx, a.On, object.GetUID())
	for _, ref := range spared {
		m.GetLogger().Info("Kept from the garbage collector", "object", ref.String(), "owner", a.On.String())
	}
	if err != nil {
		return err
	}
	if blocking := unseen.Waive(a.Waivers(object.GetAnnotations()[olm.AllowAnnotation]), false).Blocking(); len(blocking) > 0 {
		return &BlockedError{Advise(a, blocking)}
	}
	return nil
}
