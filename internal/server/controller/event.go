package controller

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Event is one change in the manager's cache. Where there is no state before or after it, both are the one that there is.
type Event[T client.Object] struct {
	Old, Now T
	// Created and Deleted say that the object was created, or is gone.
	Created, Deleted bool
}

// GenerationChanged is false of a change to nothing but the status, labels or annotations.
func (e Event[T]) GenerationChanged() bool {
	return e.Created || e.Deleted || e.Old.GetUID() != e.Now.GetUID() || e.Old.GetGeneration() != e.Now.GetGeneration() ||
		(e.Old.GetDeletionTimestamp() == nil) != (e.Now.GetDeletionTimestamp() == nil)
}

// On returns a source that queues nothing itself, and tells of each event of a kind.
func On[T client.Object](m *Manager, kind T, tell func(Event[T])) source.Source {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	return source.Kind(m.GetCache(), kind, handler.TypedFuncs[T, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], _ queue) {
			tell(Event[T]{Old: e.Object, Now: e.Object, Created: true})
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], _ queue) {
			tell(Event[T]{Old: e.ObjectOld, Now: e.ObjectNew})
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], _ queue) {
			tell(Event[T]{Old: e.Object, Now: e.Object, Deleted: true})
		},
	})
}

// Each visits the cache's own objects of a kind for an event, in one namespace or in all. They must not be changed.
// Reading fails only at the end, when no event matters.
func Each[T any, P interface {
	*T
	client.Object
}](m *Manager, namespace string, do func(P)) {
	informer, err := m.GetCache().GetInformer(m.life, P(new(T)))
	if err != nil {
		return
	}
	store := informer.(toolscache.SharedIndexInformer).GetIndexer()
	var items []any
	if namespace == metav1.NamespaceAll {
		items = store.List()
	} else {
		// The index exists, so there is no error.
		items, _ = store.ByIndex(toolscache.NamespaceIndex, namespace)
	}
	for _, item := range items {
		do(item.(P))
	}
}

// Confirm returns a conflict unless the cache's copy of an object still says what the server's does.
// It comes before the writes that a stale Manual, pin or service account would let through.
func (m *Manager) Confirm(ctx context.Context, resource schema.GroupVersionResource, cached client.Object, annotations ...string) error {
	live, err := m.Kube.Metadata.Resource(resource).Namespace(cached.GetNamespace()).Get(ctx, cached.GetName(), metav1.GetOptions{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || live.UID != cached.GetUID() || live.Generation != cached.GetGeneration() ||
		slices.ContainsFunc(annotations, func(key string) bool { return live.Annotations[key] != cached.GetAnnotations()[key] }) {
		return apierrors.NewConflict(resource.GroupResource(), cached.GetName(), errors.New("the cache is behind"))
	}
	return nil
}
