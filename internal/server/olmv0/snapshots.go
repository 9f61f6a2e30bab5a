package olmv0

import (
	"context"
	"maps"
	"sync"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/olm/model"
)

// lastSnapshot is shared until the cache moves on. One event wakes several passes, and
// the cost of a snapshot for each would grow with the square of the number of operators.
type lastSnapshot struct {
	mu       sync.Mutex
	snapshot *model.Snapshot
	// versions is the resourceVersion of each object in the snapshot.
	versions map[types.UID]string
}

// ownSnapshot returns a snapshot that has the controller's own earlier writes.
func (rc *reconciler) ownSnapshot(ctx context.Context) (*model.Snapshot, error) {
	return rc.last.read(ctx, rc.client)
}

// cachedSnapshot returns a snapshot of what the cache has now.
func (rc *reconciler) cachedSnapshot(ctx context.Context) (*model.Snapshot, error) {
	return rc.last.read(ctx, rc.cache)
}

// read returns a snapshot of what a reader lists. It is the last one if no object has changed.
func (l *lastSnapshot) read(ctx context.Context, from client.Reader) (*model.Snapshot, error) {
	var (
		namespaces corev1.NamespaceList
		groups     operatorsv1.OperatorGroupList
		csvs       v1alpha1.ClusterServiceVersionList
	)
	for _, list := range []client.ObjectList{&namespaces, &groups, &csvs} {
		if err := from.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	versions := make(map[types.UID]string, len(namespaces.Items)+len(groups.Items)+len(csvs.Items))
	noteVersions(versions, pointers(namespaces.Items))
	noteVersions(versions, pointers(groups.Items))
	noteVersions(versions, pointers(csvs.Items))

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.snapshot == nil || !maps.Equal(versions, l.versions) {
		w := model.NewSnapshot(pointers(namespaces.Items), pointers(groups.Items), pointers(csvs.Items))
		w.Inherit(l.snapshot)
		l.snapshot, l.versions = w, versions
	}
	return l.snapshot, nil
}

func noteVersions[T client.Object](versions map[types.UID]string, objects []T) {
	for _, object := range objects {
		versions[object.GetUID()] = object.GetResourceVersion()
	}
}
