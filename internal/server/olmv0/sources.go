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
	var objects []unstructured.Unstructured
	for _, namespace := range namespaces {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(catalogsource.NewObject().GroupVersionKind())
		if err := rc.cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		objects = append(objects, list.Items...)
	}
	sources := make([]*source, len(objects))
	for i, object := range pointers(objects) {
		key := catalogs.Key(client.ObjectKeyFromObject(object))
		priority, _, _ := unstructured.NestedInt64(object.Object, "spec", "priority")
		// One that the store has not heard of yet is about to be read.
		sources[i] = &source{cmp.Or(rc.store.Get(key), &catalogs.Catalog{Key: key, State: catalogs.Loading, Spec: catalogs.Spec{Priority: int(priority)}}), object.GetUID()}
	}
	slices.SortFunc(sources, func(a, b *source) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority),
			slices.Index(namespaces, a.Key.Namespace)-slices.Index(namespaces, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
	})
	return sources, nil
}

func find(sources []*source, id release.ID) *source {
	if i := slices.IndexFunc(sources, func(s *source) bool { return s.id() == id }); i >= 0 {
		return sources[i]
	}
	return nil
}
