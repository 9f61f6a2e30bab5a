package catalogsource

import (
	"context"
	"sync"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// reference is an object in a CatalogSource's namespace.
type reference struct {
	resource schema.GroupVersionResource
	name     string
}

func referencesOf(source *v1alpha1.CatalogSource, runs bool) map[reference]bool {
	named := map[reference]bool{}
	for _, name := range secretsOf(source) {
		named[reference{corev1.SchemeGroupVersion.WithResource("secrets"), name}] = true
	}
	if usesConfigMap(source) && source.Spec.ConfigMap != "" {
		named[reference{corev1.SchemeGroupVersion.WithResource("configmaps"), source.Spec.ConfigMap}] = true
	}
	if runs {
		for _, object := range serverObjects(source, "") {
			named[reference{object.resource, serverName(source)}] = true
		}
	}
	return named
}

// references watches each object that a CatalogSource names by itself, so that
// the cluster's other Secrets and ConfigMaps cost nothing.
type references struct {
	manager *controller.Manager
	trigger *controller.Trigger

	mu    sync.Mutex
	stops map[catalogs.Key]map[reference]func()
}

// set replaces what is watched for a catalog.
func (r *references) set(key catalogs.Key, named map[reference]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stops := map[reference]func(){}
	for ref, stop := range r.stops[key] {
		if named[ref] {
			stops[ref] = stop
		} else {
			stop()
		}
	}
	for ref := range named {
		if stops[ref] == nil {
			stops[ref] = r.manager.Go(func(ctx context.Context) {
				r.manager.Kube.Follow(ctx, ref.resource, key.Namespace, ref.name, "", func(*unstructured.Unstructured) { r.trigger.Add(key.Namespace, key.Name) })
			})
		}
	}
	if r.stops[key] = stops; len(stops) == 0 {
		delete(r.stops, key)
	}
}
