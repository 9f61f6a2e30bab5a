package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/davit-k8s/davit/internal/release"
)

const (
	byLabel = "label"
	// listTimeout keeps a kind that cannot be listed from blocking a worker.
	listTimeout = 30 * time.Second
)

// Kind is a kind of object, and where it is served.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
}

// Meta is what a Watcher keeps of an object. It is shared, and must not be changed.
type Meta = metav1.PartialObjectMetadata

// Change is one event. Old is nil for a new object, and New for one that is gone.
type Change struct {
	release.Ref
	Old, New *Meta
}

// States returns those of Old and New that there are.
func (c Change) States() []*Meta {
	return slices.DeleteFunc([]*Meta{c.Old, c.New}, func(state *Meta) bool { return state == nil })
}

// Watcher keeps the metadata of the objects that a selector picks, for the kinds
// that it has been asked about. It costs nothing until then.
type Watcher struct {
	// Trim reduces an object before it is kept. The default drops managedFields and kubectl's copy of it.
	Trim func(*Meta)

	manager   *Manager
	selector  string
	listeners []func(Change)

	mu        sync.Mutex
	informers map[schema.GroupKind]toolscache.SharedIndexInformer
}

// NewWatcher returns a watcher that lasts as long as the manager.
func (m *Manager) NewWatcher(labelSelector string) *Watcher {
	return &Watcher{
		manager: m, selector: labelSelector, informers: map[schema.GroupKind]toolscache.SharedIndexInformer{},
		Trim: func(object *Meta) {
			object.ManagedFields = nil
			delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
		},
	}
}

// Listen adds a function that is told of each change. Call it before the manager starts.
func (w *Watcher) Listen(listener func(Change)) { w.listeners = append(w.listeners, listener) }

// Watch returns once the kinds are watched and listed. It reports whether any was not yet.
func (w *Watcher) Watch(ctx context.Context, kinds ...Kind) (began bool, err error) {
	var listing []toolscache.DoneChecker
	for _, kind := range kinds {
		informer, err := w.informer(kind)
		if err != nil {
			return false, err
		}
		if !informer.HasSynced() {
			listing = append(listing, informer.HasSyncedChecker())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if !toolscache.WaitFor(ctx, "", listing...) {
		return false, fmt.Errorf("list %v: %w", kinds, ctx.Err())
	}
	return len(listing) > 0, nil
}

func (w *Watcher) informer(kind Kind) (toolscache.SharedIndexInformer, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := schema.GroupKind{Group: kind.Resource.Group, Kind: kind.Name}
	if informer := w.informers[key]; informer != nil {
		return informer, nil
	}
	informer := metadatainformer.NewFilteredMetadataInformer(w.manager.Kube.Metadata, kind.Resource, metav1.NamespaceAll, 0,
		toolscache.Indexers{byLabel: func(object any) ([]string, error) { return slices.Collect(maps.Keys(metaOf(object).Labels)), nil }},
		func(options *metav1.ListOptions) { options.LabelSelector = w.selector }).Informer()
	err := informer.SetTransform(func(object any) (any, error) {
		meta := metaOf(object)
		meta.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Name))
		w.Trim(meta)
		return meta, nil
	})
	if err == nil {
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { w.tell(nil, metaOf(object)) },
			UpdateFunc: func(old, object any) { w.tell(metaOf(old), metaOf(object)) },
			DeleteFunc: func(object any) { w.tell(metaOf(object), nil) },
		})
	}
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", kind.Resource.Resource, err)
	}
	w.informers[key] = informer
	w.manager.Go(informer.RunWithContext)
	return informer, nil
}

// metaOf gives no resourceVersion for a deletion that was not seen as it happened.
func metaOf(object any) *Meta {
	if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		last := *metaOf(missed.Obj)
		last.ResourceVersion = ""
		return &last
	}
	meta, _ := object.(*Meta)
	return meta
}

func (w *Watcher) tell(old, next *Meta) {
	change := Change{Old: old, New: next}
	object := change.States()[0]
	change.Ref = release.Ref{Group: object.GroupVersionKind().Group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
	for _, listener := range w.listeners {
		listener(change)
	}
}

// Watches reports whether a kind is watched and listed.
func (w *Watcher) Watches(kind schema.GroupKind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.informers[kind] != nil && w.informers[kind].HasSynced()
}

// Get returns an object of a watched kind, or nil.
func (w *Watcher) Get(ref release.Ref) *Meta {
	w.mu.Lock()
	informer := w.informers[ref.GroupKind()]
	w.mu.Unlock()
	if informer == nil {
		return nil
	}
	object, _, _ := informer.GetStore().GetByKey(toolscache.NewObjectName(ref.Namespace, ref.Name).String())
	return metaOf(object)
}

// Labelled returns the objects, of all watched kinds, that have a label with that key.
func (w *Watcher) Labelled(key string) []*Meta {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []*Meta
	for _, informer := range w.informers {
		// The index exists, so there is no error.
		objects, _ := informer.GetIndexer().ByIndex(byLabel, key)
		for _, object := range objects {
			found = append(found, metaOf(object))
		}
	}
	return found
}
