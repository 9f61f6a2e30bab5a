package olmv0

import (
	"context"
	"slices"
	"sync"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/olm/model"
)

// lastSnapshot is shared until the cache moves on. One event wakes several passes, and
// the cost of a snapshot for each would grow with the square of the number of operators.
type lastSnapshot struct {
	mu       sync.Mutex
	snapshot *model.Snapshot
	versions []string
}

// ownSnapshot returns a snapshot that has the controller's own earlier writes.
func (rc *reconciler) ownSnapshot(ctx context.Context) (*model.Snapshot, error) {
	const nowhere = client.InNamespace("/")
	// A list of nothing still waits for all the writes to its kind.
	for _, list := range []client.ObjectList{&corev1.NamespaceList{}, &operatorsv1.OperatorGroupList{}, &v1alpha1.ClusterServiceVersionList{}} {
		if err := rc.client.List(ctx, list, nowhere); err != nil {
			return nil, err
		}
	}
	return rc.cachedSnapshot(ctx)
}

// cachedSnapshot returns a snapshot of what the cache has now.
func (rc *reconciler) cachedSnapshot(ctx context.Context) (*model.Snapshot, error) {
	rc.last.mu.Lock()
	defer rc.last.mu.Unlock()
	var stores []toolscache.Store
	var versions []string
	for _, kind := range []client.Object{&corev1.Namespace{}, &group{}, &csv{}} {
		store, err := rc.StoreOf(ctx, kind)
		if err != nil {
			return nil, err
		}
		// The version is taken first, so that the objects are never older than it says.
		stores, versions = append(stores, store), append(versions, store.LastStoreSyncResourceVersion())
	}
	if !slices.Equal(versions, rc.last.versions) || slices.Contains(versions, "") {
		w := model.NewSnapshot(itemsOf[corev1.Namespace](stores[0]), itemsOf[group](stores[1]), itemsOf[csv](stores[2]))
		w.Inherit(rc.last.snapshot)
		rc.last.snapshot, rc.last.versions = w, versions
	}
	return rc.last.snapshot, nil
}

func itemsOf[T any](store toolscache.Store) []*T {
	items := store.List()
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = item.(*T)
	}
	return all
}
