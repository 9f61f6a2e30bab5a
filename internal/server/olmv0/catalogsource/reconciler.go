// Package catalogsource keeps a catalog store true to the cluster's
// CatalogSources, and their status true to the store.
package catalogsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server/catalogs"
)

// templateRefresh is how often a template is filled again, since nothing announces a cluster's upgrade.
const templateRefresh = 10 * time.Minute

type reconciler struct {
	cache  client.Reader
	writer client.Client
	kube   *kube.Client
	store  *catalogs.Store

	// These two are set before the first reconcile.
	life       context.Context //nolint:containedctx // watches outlive the reconcile that asks for them
	references *references
}

// Register has a manager reconcile CatalogSources into the store, and close it at the end.
func Register(m manager.Manager, cluster *kube.Client, store *catalogs.Store) error {
	r := &reconciler{cache: m.GetCache(), writer: m.GetClient(), kube: cluster, store: store}
	return cmp.Or(m.Add(store), builder.ControllerManagedBy(m).Named("catalogsource").For(NewObject()).
		WatchesRawSource(source.Func(r.start)).WithOptions(controller.Options{MaxConcurrentReconciles: 4}).Complete(r))
}

func (r *reconciler) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	changed := func(key catalogs.Key) {
		if key.Namespace != "" {
			queue.Add(reconcile.Request{NamespacedName: types.NamespacedName(key)})
		}
	}
	r.life, r.references = ctx, &references{client: r.kube, changed: changed, stops: map[catalogs.Key]map[reference]context.CancelFunc{}}
	r.store.Listen(func(change catalogs.Change) { changed(change.Key) })
	return nil
}

// Reconcile brings the store and a CatalogSource's status up to date, and drops the catalog of one that was deleted.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key, object := catalogs.Key(request.NamespacedName), NewObject()
	err := r.cache.Get(ctx, request.NamespacedName, object)
	if apierrors.IsNotFound(err) || err == nil && object.GetDeletionTimestamp() != nil {
		r.references.set(r.life, key, nil)
		r.store.Remove(key)
		return reconcile.Result{}, nil
	}
	if err == nil {
		err = r.reconcile(ctx, object)
	}
	switch {
	case apierrors.IsConflict(err):
		// The newer object is on its way to the cache, and brings a reconcile.
		return reconcile.Result{}, nil
	case err == nil && object.GetAnnotations()[templateAnnotation] != "":
		return reconcile.Result{RequeueAfter: templateRefresh}, nil
	}
	return reconcile.Result{}, err
}

func (r *reconciler) reconcile(ctx context.Context, object *unstructured.Unstructured) error {
	filled, whole, err := r.applyTemplate(ctx, object)
	if err != nil {
		return err
	}
	source, interval, err := decode(object)
	if err != nil {
		return reconcile.TerminalError(err)
	}
	reading, err := read(ctx, r.kube.Typed, source)
	if err != nil {
		return err
	}
	reading.setPoll(interval)
	c := r.store.Set(keyOf(source), reading.Spec)
	r.references.set(r.life, c.Key, referencesOf(source, c.Run != ""))

	status := statusOf(source, reading, c, metav1.Now())
	setTemplateConditions(&status.Conditions, filled, whole)
	var serverErr error
	// A server stays until the source is known not to need it, or its image is refused.
	_, refused := errors.AsType[*finding.Refusal](c.Err)
	settled := c.State == catalogs.Ready || c.Image == "" || refused
	if retire := source.Status.RegistryServiceStatus != nil && settled; c.Run != "" || retire {
		serverErr = runServer(ctx, r.kube, source, c.Run)
	}
	if serverErr != nil {
		status.Reason, status.Message = v1alpha1.CatalogSourceRegistryServerError, serverErr.Error()
	}
	if c.Run == "" && (serverErr != nil || !settled) {
		status.RegistryServiceStatus = source.Status.RegistryServiceStatus
	}
	if equality.Semantic.DeepEqual(status, source.Status) {
		return serverErr
	}
	if object.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status); err != nil {
		return err
	}
	return cmp.Or(r.writer.Status().Update(ctx, object), serverErr)
}

// applyTemplate writes the image that the object's template gives, if it has one, to its spec.
func (r *reconciler) applyTemplate(ctx context.Context, object *unstructured.Unstructured) (image string, whole bool, err error) {
	template := object.GetAnnotations()[templateAnnotation]
	if template == "" {
		return "", false, nil
	}
	info, err := r.kube.Typed.Discovery().ServerVersion()
	if err != nil {
		return "", false, err
	}
	kubeVersion, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return "", false, fmt.Errorf("read the cluster's version: %w", err)
	}
	image, whole = fillTemplate(template, kubeVersion)
	if current, _, _ := unstructured.NestedString(object.Object, "spec", "image"); !whole || current == image {
		return image, whole, nil
	}
	before := object.DeepCopy()
	if err := unstructured.SetNestedField(object.Object, image, "spec", "image"); err != nil {
		return "", false, err
	}
	return image, whole, r.writer.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
