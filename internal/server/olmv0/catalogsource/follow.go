package catalogsource

import (
	"context"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server/catalogs"
)

// Resource is where CatalogSources are served.
func Resource() schema.GroupVersionResource {
	return v1alpha1.SchemeGroupVersion.WithResource("catalogsources")
}

// Follow keeps the store of a process that only reads true to the cluster, until
// the context ends. It polls no image: it takes the digest that the controller
// has, so that the two agree. listed is called once every catalog is in the store.
func Follow(ctx context.Context, client *kube.Client, store *catalogs.Store, listed func()) error {
	informer := dynamicinformer.NewFilteredDynamicInformer(client.Dynamic, Resource(), "", 0, nil, nil).Informer()
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[toolscache.ObjectName]())
	defer context.AfterFunc(ctx, queue.ShutDown)()
	changed := func(object any) {
		if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			queue.Add(name)
		}
	}
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) },
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	for left := queue.Len(); ; left-- {
		if left == 0 {
			listed()
		}
		name, ended := queue.Get()
		if ended {
			return nil
		}
		object, _, _ := informer.GetStore().GetByKey(name.String())
		if source, exists := object.(*unstructured.Unstructured); !exists {
			store.Remove(catalogs.Key(name))
		} else if err := follow(ctx, client, store, source); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot read a CatalogSource", "catalog", name)
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

func follow(ctx context.Context, client *kube.Client, store *catalogs.Store, object *unstructured.Unstructured) error {
	source, _, err := decode(object)
	if err != nil {
		return err
	}
	r, err := read(ctx, client.Typed, source)
	if err != nil {
		return err
	}
	if connection := source.Status.GRPCConnectionState; r.Server != "" {
		r.Source = catalogs.Source{Address: r.Server}
	} else if r.Image != "" && connection != nil && strings.Contains(connection.Address, "@") {
		r.Image = connection.Address
	}
	// What a retired server gave is not kept as the last good content: its image may have been refused.
	if old := store.Get(keyOf(source)); old != nil && old.Address != "" && r.Image != "" {
		store.Remove(keyOf(source))
	}
	store.Set(keyOf(source), r.Spec)
	return nil
}
