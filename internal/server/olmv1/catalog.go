package olmv1

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

func (rc *reconciler) reconcileCatalog(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &api.ClusterCatalog{}
	err := rc.client.Get(ctx, request.NamespacedName, object)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if err != nil || object.DeletionTimestamp != nil {
		rc.store.Remove(catalogs.Key{Name: request.Name})
		return reconcile.Result{}, nil
	}
	content := keep(rc.store, object)
	if wanted := labelsOf(object); !maps.Equal(wanted, object.Labels) {
		before := object.DeepCopy()
		object.Labels = wanted
		if err := rc.client.Patch(ctx, object, client.MergeFrom(before)); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	status := catalogStatus(object, content, rc.baseURL)
	if equality.Semantic.DeepEqual(status, object.Status) {
		return reconcile.Result{}, nil
	}
	object.Status = status
	return reconcile.Result{}, client.IgnoreNotFound(rc.client.Status().Update(ctx, object))
}

// keep makes the store true to a ClusterCatalog. It returns nil for one that offers nothing.
func keep(store *catalogs.Store, object *api.ClusterCatalog) *catalogs.Catalog {
	key := catalogs.Key{Name: object.Name}
	if !available(object) {
		store.Remove(key)
		return nil
	}
	image := object.Spec.Source.Image
	spec := catalogs.Spec{Source: catalogs.Source{Image: image.Ref}, Priority: int(object.Spec.Priority), Created: object.CreationTimestamp.Time}
	if minutes := image.PollIntervalMinutes; minutes != nil {
		const year = 365 * 24 * 60
		spec.Poll = time.Duration(min(*minutes, year)) * time.Minute
	}
	return store.Set(key, spec)
}

func available(c *api.ClusterCatalog) bool {
	return c.DeletionTimestamp == nil && c.Spec.AvailabilityMode != api.Unavailable
}

// labelsOf is what selectors see, whether or not the name has been written to the object yet.
func labelsOf(c *api.ClusterCatalog) labels.Set {
	return labels.Merge(c.Labels, labels.Set{api.LabelName: api.LabelValue(c.Name)})
}

// conditions edits those of one generation of an object.
type conditions struct {
	all        *[]metav1.Condition
	generation int64
}

func (c conditions) set(kind string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(c.all, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: c.generation})
}

func catalogStatus(object *api.ClusterCatalog, c *catalogs.Catalog, baseURL string) api.CatalogStatus {
	status := *object.Status.DeepCopy()
	is := conditions{&status.Conditions, object.Generation}
	switch last := meta.FindStatusCondition(status.Conditions, api.TypeProgressing); {
	case c == nil:
		is.set(api.TypeProgressing, metav1.ConditionTrue, api.ReasonSucceeded, "Nothing is to be served")
		is.set(api.TypeServing, metav1.ConditionFalse, api.ReasonUserUnavailable, "spec.availabilityMode is Unavailable")
		return api.CatalogStatus{Conditions: status.Conditions}
	case c.State == catalogs.Loading && last != nil && last.ObservedGeneration == object.Generation:
		// After a restart there is nothing new to say until the image has been read.
		return status
	case c.State == catalogs.Loading:
		is.set(api.TypeProgressing, metav1.ConditionTrue, api.ReasonRetrying, "Pulling "+c.Image)
	case c.Run != "":
		is.set(api.TypeProgressing, metav1.ConditionFalse, api.ReasonBlocked,
			fmt.Sprintf("%s lacks the label %s, so it contains no file-based catalog. Name another image", c.Image, fetch.ConfigsLabel))
	case c.Err != nil:
		is.set(api.TypeProgressing, metav1.ConditionTrue, api.ReasonRetrying, controller.Explain(c.Err))
	case len(c.Content.Findings) > 0:
		is.set(api.TypeProgressing, metav1.ConditionTrue, api.ReasonSucceeded, "Unpacked, but for:\n"+controller.Describe(c.Content.Findings))
	default:
		is.set(api.TypeProgressing, metav1.ConditionTrue, api.ReasonSucceeded, "Unpacked")
	}
	if c.Content == nil {
		serving := metav1.ConditionFalse
		if c.State == catalogs.Loading {
			serving = metav1.ConditionUnknown
		}
		is.set(api.TypeServing, serving, api.ReasonUnavailable, "No content has been unpacked")
		return api.CatalogStatus{Conditions: status.Conditions}
	}
	is.set(api.TypeServing, metav1.ConditionTrue, api.ReasonAvailable, "Serving the content of status.resolvedSource")
	// Content from an image is named by that image's digest.
	resolved := &api.ResolvedSource{Type: api.SourceImage, Image: api.ResolvedImage{Ref: c.Content.Name()}}
	if status.LastUnpacked == nil || !equality.Semantic.DeepEqual(resolved, status.ResolvedSource) {
		status.ResolvedSource, status.LastUnpacked = resolved, new(metav1.NewTime(c.Content.Loaded.Truncate(time.Second)))
	}
	if status.URLs = nil; baseURL != "" {
		status.URLs = &api.CatalogURLs{Base: strings.TrimSuffix(baseURL, "/") + "/catalogs/" + object.Name}
	}
	return status
}
