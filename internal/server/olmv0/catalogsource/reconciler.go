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
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// templateRefresh is how often a template is filled again, since nothing announces a cluster's upgrade.
const templateRefresh = 10 * time.Minute

type reconciler struct {
	*controller.Manager
	store      *catalogs.Store
	references *references
}

// Register has a manager reconcile CatalogSources into the store, and close it at the end.
func Register(m *controller.Manager, store *catalogs.Store) error {
	trigger := &controller.Trigger{}
	store.Listen(func(change catalogs.Change) {
		if change.Key.Namespace != "" {
			trigger.Add(change.Key.Namespace, change.Key.Name)
		}
	})
	r := &reconciler{m, store, &references{manager: m, trigger: trigger, stops: map[catalogs.Key]map[reference]func(){}}}
	return cmp.Or(m.Add(store), builder.ControllerManagedBy(m).Named("catalogsource").For(NewObject()).
		WatchesRawSource(trigger).WithOptions(runtimecontroller.Options{MaxConcurrentReconciles: 4}).Complete(r))
}

// Reconcile brings the store and a CatalogSource's status up to date, and drops the catalog of one that was deleted.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key, object := catalogs.Key(request.NamespacedName), NewObject()
	err := r.GetCache().Get(ctx, request.NamespacedName, object)
	if apierrors.IsNotFound(err) || err == nil && object.GetDeletionTimestamp() != nil {
		r.references.set(key, nil)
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
	reading, err := read(ctx, r.Kube.Typed, source)
	if err != nil {
		return err
	}
	reading.setPoll(interval)
	c := r.store.Set(keyOf(source), reading.Spec)
	r.references.set(c.Key, referencesOf(source, c.Run != ""))

	status := statusOf(source, reading, c, metav1.Now())
	setTemplateConditions(&status.Conditions, filled, whole)
	var serverErr error
	// A server stays until the source is known not to need it, or its image is refused.
	_, refused := errors.AsType[*finding.Refusal](c.Err)
	settled := c.State == catalogs.Ready || c.Image == "" || refused
	if retire := source.Status.RegistryServiceStatus != nil && settled; c.Run != "" || retire {
		serverErr = runServer(ctx, r.Kube, source, c.Run)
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
	return cmp.Or(r.GetClient().Status().Update(ctx, object), serverErr)
}

// applyTemplate writes the image that the object's template gives, if it has one, to its spec.
func (r *reconciler) applyTemplate(ctx context.Context, object *unstructured.Unstructured) (image string, whole bool, err error) {
	template := object.GetAnnotations()[templateAnnotation]
	if template == "" {
		return "", false, nil
	}
	info, err := r.Kube.Typed.Discovery().ServerVersion()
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
	return image, whole, r.GetClient().Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
