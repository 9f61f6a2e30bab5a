package engine

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/observe"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Spare keeps the garbage collector from deleting data along with an object that someone else
// has deleted, and that still waits for a finalizer. It takes the object's owner reference off whatever
// is data or leads to some, and returns those. The findings are about what it could not see.
func (e *Engine) Spare(ctx context.Context, owner release.Ref, uid types.UID) (spared []release.Ref, _ finding.List, err error) {
	graph, err := observe.Graph(ctx, e.client, effect.Scope{Namespace: owner.Namespace, Breadth: effect.Data})
	if err != nil {
		return nil, nil, err
	}
	exists, doomed := map[types.UID]bool{}, []types.UID{uid}
	var dependents []effect.Object
	for _, o := range graph.Objects {
		exists[o.UID] = true
		if slices.ContainsFunc(o.Owners, func(r metav1.OwnerReference) bool { return r.UID == uid }) {
			dependents, doomed = append(dependents, o), append(doomed, o.UID)
		}
	}
	for _, o := range dependents {
		along := effect.Of(deletionOf(o.Ref, o.UID), graph, doomed).Findings()
		if !o.IsData() && !along.Has(effect.VolumesLost) && !along.Has(effect.DependentsLost) {
			continue
		}
		// An object whose last owner is one that has gone would be collected too.
		cut := []types.UID{uid}
		for _, other := range o.Owners {
			if !exists[other.UID] && len(graph.Unseen) == 0 {
				cut = append(cut, other.UID)
			}
		}
		if err := kube.RetryOnConflict(ctx, func() error { return e.dropOwners(ctx, o, cut) }); client.IgnoreNotFound(err) != nil {
			return spared, nil, fmt.Errorf("take the owner reference off a %s: %w", o.Kind, err)
		}
		spared = append(spared, o.Ref)
	}
	return spared, effect.Of(deletionOf(owner, uid), effect.Graph{Unseen: graph.Unseen}, nil).Findings(), nil
}

func deletionOf(ref release.Ref, uid types.UID) effect.Write {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	live.SetNamespace(ref.Namespace)
	live.SetName(ref.Name)
	live.SetUID(uid)
	return effect.Write{Live: live, Deletes: true}
}

func (e *Engine) dropOwners(ctx context.Context, o effect.Object, owners []types.UID) error {
	objects := e.client.Metadata.Resource(o.Resource).Namespace(o.Namespace)
	live, err := objects.Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	edited := live.DeepCopy()
	edited.OwnerReferences = slices.DeleteFunc(edited.OwnerReferences, func(r metav1.OwnerReference) bool { return slices.Contains(owners, r.UID) })
	patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
	if err == nil {
		_, err = objects.Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fields.Patcher})
	}
	return err
}
