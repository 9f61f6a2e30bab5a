package engine

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Disown leaves an install to another installer as it runs: its marks go, and then its record.
func (e *Engine) Disown(ctx context.Context, id release.ID) error {
	lock, err := e.records.Lock(ctx, id, func(string) {})
	if err != nil {
		return err
	}
	defer lock.Release()
	return kube.Cause(lock.Context(), e.disown(lock.Context(), id))
}

func (e *Engine) disown(ctx context.Context, id release.ID) error {
	state, err := e.begin(ctx, id, nil)
	if err != nil {
		return err
	}
	var places []plan.Place
	for _, entry := range state.Record.Inventory {
		places = append(places, plan.Locate(state.Cluster, entry.Ref)...)
	}
	err = kube.Each(ctx, places, func(ctx context.Context, place plan.Place) error {
		if err := kube.RetryOnConflict(ctx, func() error { return e.unmark(ctx, id, place) }); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("take the mark off %s: %w", place.Ref, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return e.records.Delete(ctx, id)
}

func (e *Engine) unmark(ctx context.Context, id release.ID, place plan.Place) error {
	objects := e.client.Metadata.Resource(place.Resource).Namespace(place.Namespace)
	live, err := objects.Get(ctx, place.Name, metav1.GetOptions{})
	if err != nil || !release.MarkOf(live).OwnedBy(id) {
		return err
	}
	mark, edited := release.MarkOf(live), live.DeepCopy()
	if mark.Owners = mark.Others(id); len(mark.Owners) == 0 {
		mark = release.Mark{}
	}
	mark.Stamp(edited)
	patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err == nil {
		_, err = objects.Patch(ctx, place.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fields.Patcher})
	}
	return err
}
