// Package observe does the engine's reading: live objects, dry runs, scans of
// stored objects, and the reasons why a pod is not ready. It writes nothing.
package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Read adds to a state the objects at those places that it does not have yet.
func Read(ctx context.Context, client *kube.Client, state plan.State, places []plan.Place) error {
	live := state.Live
	unread := map[release.Ref]plan.Place{}
	for _, place := range slices.Backward(places) {
		if _, read := live[place.Ref]; !read {
			unread[place.Ref] = place
		}
	}
	maps.Copy(live, Listed(ctx, client, state.Record.Install, recorded(state.Record, unread)))
	maps.DeleteFunc(unread, func(ref release.Ref, _ plan.Place) bool { return live[ref] != nil })
	var mu sync.Mutex
	return kube.EachOf(ctx, kube.Burst, slices.Collect(maps.Values(unread)), func(ctx context.Context, place plan.Place) error {
		object, err := get(ctx, client, state.Cluster, place)
		if place.IsNamespace() && apierrors.IsForbidden(err) {
			// A tenant works in a namespace that it has no right to look at.
			return nil
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", place.Ref, err)
		}
		mu.Lock()
		defer mu.Unlock()
		live[place.Ref] = object
		return nil
	})
}

// recorded returns the places at which an install is expected to have an object. Hooks are often gone.
func recorded(r *record.Record, places map[release.Ref]plan.Place) []plan.Place {
	var known []plan.Place
	for _, entry := range r.Inventory {
		if place, found := places[entry.Ref]; found && !entry.Hook {
			known = append(known, place)
		}
	}
	return known
}

// manyObjects is how many objects of one kind in one namespace are cheaper to list than to get.
const manyObjects = 3

// Listed returns those of an install's objects that a few lists give. The caller gets the rest one by one, and with
// that learns of any error. CRDs are left out, since the server would go through all of the cluster's, which are large.
func Listed(ctx context.Context, client *kube.Client, id release.ID, places []plan.Place) map[release.Ref]*unstructured.Unstructured {
	groups := map[plan.Place][]plan.Place{}
	for _, place := range places {
		group := place
		group.Name = ""
		groups[group] = append(groups[group], place)
	}
	maps.DeleteFunc(groups, func(group plan.Place, places []plan.Place) bool { return len(places) < manyObjects || group.IsCRD() })
	var mu sync.Mutex
	found := map[release.Ref]*unstructured.Unstructured{}
	_ = kube.EachOf(ctx, kube.Burst, slices.Collect(maps.Keys(groups)), func(ctx context.Context, group plan.Place) error {
		list, err := client.In(group.Resource, group.Namespace).List(ctx, metav1.ListOptions{LabelSelector: id.Label()})
		if err != nil {
			return ctx.Err()
		}
		mu.Lock()
		defer mu.Unlock()
		for i := range list.Items {
			place := group
			if place.Name = list.Items[i].GetName(); slices.Contains(groups[group], place) {
				found[place.Ref] = &list.Items[i]
			}
		}
		return nil
	})
	return found
}

// get falls back on a kind's other versions. The one that an object is stored in
// needs no conversion webhook, and the run may be what fixes or removes that.
func get(ctx context.Context, client *kube.Client, cluster *release.Cluster, place plan.Place) (*unstructured.Unstructured, error) {
	var object *unstructured.Unstructured
	err := retry(ctx, func() (err error) {
		object, err = client.Get(ctx, place.Resource, place.Namespace, place.Name)
		return err
	})
	if !apierrors.IsInternalError(err) || place.IsBuiltIn() {
		return object, err
	}
	for gvk, api := range cluster.APIs {
		if gvk.GroupKind() == place.GroupKind() && api.Resource != place.Resource {
			if object, otherErr := client.Get(ctx, api.Resource, place.Namespace, place.Name); otherErr == nil && object != nil {
				return object, nil
			}
		}
	}
	return nil, err
}

// Marked searches every kind for the objects that an install owns. Kinds that
// the user may not list are searched in the install's namespace alone.
func Marked(ctx context.Context, client *kube.Client, cluster *release.Cluster, id release.ID) ([]record.Entry, error) {
	kinds := map[schema.GroupKind]bool{}
	for gvk := range cluster.APIs {
		kinds[gvk.GroupKind()] = true
	}
	var (
		mu    sync.Mutex
		found []record.Entry
	)
	err := kube.Each(ctx, slices.Collect(maps.Keys(kinds)), func(ctx context.Context, kind schema.GroupKind) error {
		api, _ := cluster.Find(kind)
		objects, marked := client.Metadata.Resource(api.Resource), metav1.ListOptions{LabelSelector: id.Label()}
		list, err := objects.List(ctx, marked)
		if apierrors.IsForbidden(err) && api.Namespaced {
			list, err = objects.Namespace(id.Namespace).List(ctx, marked)
		}
		if err != nil {
			// Some kinds cannot be listed at all, and another's broken API must not stop the search.
			return ctx.Err()
		}
		mu.Lock()
		defer mu.Unlock()
		for i := range list.Items {
			if item := &list.Items[i]; release.MarkOf(item).OwnedBy(id) && !isCopy(item) {
				found = append(found, record.Entry{Ref: release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name}})
			}
		}
		return nil
	})
	return record.Merge(nil, found), err
}

// isCopy is true of an object whose controller gave it the metadata of its owner.
func isCopy(object metav1.Object) bool {
	return metav1.GetControllerOf(object) != nil && !slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply
	})
}
