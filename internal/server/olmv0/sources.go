package olmv0

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
)

const excludeGlobalAnnotation = "olm.operatorframework.io/exclude-global-namespace-resolution"

// source is a CatalogSource and its content.
type source struct {
	*catalogs.Catalog
	uid types.UID
}

func (s *source) id() release.ID { return release.ID(s.Key) }

func (s *source) loading() bool { return s.State == catalogs.Loading }

// catalogsFor returns the catalogs that a namespace sees, in the order in which dependencies are sought.
func (rc *reconciler) catalogsFor(ctx context.Context, s model.Scope, namespace string) ([]*source, error) {
	namespaces := []string{namespace}
	if s.Group == nil || s.Group.Annotations[excludeGlobalAnnotation] != "true" {
		namespaces = slices.Compact(append(namespaces, rc.GlobalNamespace))
	}
	var sources []*source
	for _, namespace := range namespaces {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(catalogsource.NewObject().GroupVersionKind())
		if err := rc.cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for _, object := range pointers(list.Items) {
			key := catalogs.Key(client.ObjectKeyFromObject(object))
			priority, _, _ := unstructured.NestedInt64(object.Object, "spec", "priority")
			// One that the store has not heard of yet is about to be read.
			unread := &catalogs.Catalog{Key: key, State: catalogs.Loading, Spec: catalogs.Spec{Priority: int(priority)}}
			sources = append(sources, &source{cmp.Or(rc.store.Get(key), unread), object.GetUID()})
		}
	}
	slices.SortFunc(sources, func(a, b *source) int { return catalogs.Preference(a.Catalog, b.Catalog, namespaces) })
	return sources, nil
}

func find(sources []*source, id release.ID) *source {
	if i := slices.IndexFunc(sources, func(s *source) bool { return s.id() == id }); i >= 0 {
		return sources[i]
	}
	return nil
}
