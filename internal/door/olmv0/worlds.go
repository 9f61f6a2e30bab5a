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

	"github.com/davit-k8s/davit/internal/release"
)

// lastWorld is shared until the cache moves on. One event wakes several passes, and
// a world for each would cost by the square of the number of operators.
type lastWorld struct {
	mu       sync.Mutex
	world    *world
	versions []string
}

// ownWorld returns a world that has the controller's own earlier writes.
func (d *door) ownWorld(ctx context.Context) (*world, error) {
	const nowhere = client.InNamespace("/")
	// A list of nothing still waits for all the writes to its kind.
	for _, list := range []client.ObjectList{&corev1.NamespaceList{}, &operatorsv1.OperatorGroupList{}, &v1alpha1.ClusterServiceVersionList{}} {
		if err := d.client.List(ctx, list, nowhere); err != nil {
			return nil, err
		}
	}
	return d.cachedWorld(ctx)
}

// cachedWorld returns the world as the cache has it now.
func (d *door) cachedWorld(ctx context.Context) (*world, error) {
	d.last.mu.Lock()
	defer d.last.mu.Unlock()
	var stores []toolscache.Store
	var versions []string
	for _, kind := range []client.Object{&corev1.Namespace{}, &group{}, &csv{}} {
		store, err := d.StoreOf(ctx, kind)
		if err != nil {
			return nil, err
		}
		// The version is taken first, so that the objects are never older than it says.
		stores, versions = append(stores, store), append(versions, store.LastStoreSyncResourceVersion())
	}
	if !slices.Equal(versions, d.last.versions) || slices.Contains(versions, "") {
		w := newWorld(itemsOf[corev1.Namespace](stores[0]), itemsOf[group](stores[1]), itemsOf[csv](stores[2]))
		w.inherit(d.last.world)
		d.last.world, d.last.versions = w, versions
	}
	return d.last.world, nil
}

// inherit spares the CSVs that have not changed another parse. The earlier world may be nil.
func (w *world) inherit(earlier *world) {
	w.declared = make(map[*csv]func() []release.Property, len(w.csvs))
	for _, c := range w.csvs {
		if earlier != nil && earlier.declared[c] != nil {
			w.declared[c] = earlier.declared[c]
		} else {
			w.declared[c] = sync.OnceValue(func() []release.Property { return slices.Clip(declaredProperties(c)) })
		}
	}
}

func (w *world) propertiesOf(c *csv) []release.Property {
	if known := w.declared[c]; known != nil {
		return known()
	}
	return declaredProperties(c)
}

func itemsOf[T any](store toolscache.Store) []*T {
	items := store.List()
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = item.(*T)
	}
	return all
}
