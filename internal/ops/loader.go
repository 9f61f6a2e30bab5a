package ops

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

// loader is a source.Loader that knows the cluster. It keeps what it has read, so that a plan starts from the same.
type loader struct {
	*source.Loader
	cluster *Cluster
	// records is nil if one cannot be read. That stops only a run about that install, so each run then reads its own.
	records map[release.ID]*record.Record
	// lookedUp has the Secrets and workloads that charts have read, by their Refs.
	lookedUp sync.Map
}

// loader returns one that knows the cluster as it is now, for installs in a namespace.
func (c *Cluster) loader(ctx context.Context, namespace string) (*loader, error) {
	l := &loader{Loader: c.offlineLoader(), cluster: c}
	l.Catalogs.Cluster, l.Lookup = c.catalogImages, l.lookUp
	l.HelmRelease = func(ctx context.Context, id release.ID) (*chart.HelmRelease, error) {
		return helmrecord.Find(ctx, c.kube, id)
	}
	l.Tenant = func(ctx context.Context, role string) bool {
		// An install's roles are pruned on this word, so the server must say so.
		allowed, err := c.may(ctx, authorizationv1.ResourceAttributes{Verb: "patch", Group: rbacv1.GroupName, Resource: "clusterroles", Name: role})
		return err == nil && !allowed
	}
	l.Recorded = func(ctx context.Context, id release.ID) (*release.Release, error) {
		r, err := l.record(ctx, id)
		if err != nil {
			return nil, err
		}
		return c.engine.Release(ctx, id, r.Latest())
	}
	l.BeforeFailure = func(ctx context.Context, id release.ID) (*release.Release, error) {
		r, err := l.record(ctx, id)
		if err != nil || plan.Baseline(r) == r.Latest() {
			return nil, err
		}
		return c.engine.Release(ctx, id, plan.Baseline(r))
	}
	return l, l.refresh(ctx, namespace)
}

func (c *Cluster) may(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	review, err := c.kube.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// record reads one that is missing or damaged again, for the error.
func (l *loader) record(ctx context.Context, id release.ID) (*record.Record, error) {
	if r := l.records[id]; r != nil {
		return r, nil
	}
	return l.cluster.record(ctx, id)
}

// refresh brings the loader's facts up to date. The catalogs that it has opened stay as they were.
func (l *loader) refresh(ctx context.Context, namespace string) error {
	var records []*record.Record
	var unreadable []error
	var listing errgroup.Group
	listing.Go(func() (err error) {
		records, unreadable, err = l.cluster.engine.List(ctx)
		return err
	})
	cluster, err := l.cluster.kube.Cluster(ctx)
	if err := cmp.Or(err, listing.Wait()); err != nil {
		return err
	}
	installed := Installed{Records: map[release.ID]*record.Record{}}
	l.Cluster, l.Unfinished, l.records = cluster, map[release.ID]bool{}, installed.Records
	for _, r := range records {
		if installed.Records[r.Install] = r; r.Latest().Status != record.Uninstalling {
			// An upgrade that did not finish is taken up again from the version that worked.
			installed.Staying, l.Unfinished[r.Install] = append(installed.Staying, cmp.Or(r.Working(), r.Latest()).Info), r.Working() == nil
		}
	}
	if l.Installed = installed.Staying; len(unreadable) > 0 {
		l.records = nil
	}
	l.Served = func(gvk schema.GroupVersionKind) bool {
		api, served := cluster.APIs[gvk]
		if !served {
			return false
		}
		// Nothing speaks against a built-in API, or a CRD that this user cannot read.
		crd, err := l.cluster.crdMetadata().Get(ctx, api.Resource.GroupResource().String(), metav1.GetOptions{})
		return err != nil || installed.Provides(crd, namespace)
	}
	return nil
}

// lookUp serves a chart, and notes the Secrets and workloads that it reads for the plan.
func (l *loader) lookUp(ctx context.Context, q chart.Query) (map[string]any, error) {
	answer, err := lookUp(ctx, l.cluster.kube, q)
	if err == nil && (q.APIVersion == "v1" && q.Kind == "Secret" || q.APIVersion == "apps/v1") && q.Namespace != "" && q.Name != "" {
		var object *unstructured.Unstructured
		if answer != nil {
			object = &unstructured.Unstructured{Object: runtime.DeepCopyJSON(answer)}
		}
		l.lookedUp.Store(release.Ref{Group: schema.FromAPIVersionAndKind(q.APIVersion, q.Kind).Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}, object)
	}
	return answer, err
}

// takeLookedUp returns those that charts have read since the last plan.
func (l *loader) takeLookedUp() map[release.Ref]*unstructured.Unstructured {
	objects := map[release.Ref]*unstructured.Unstructured{}
	for ref, object := range l.lookedUp.Range {
		objects[ref.(release.Ref)] = object.(*unstructured.Unstructured)
	}
	l.lookedUp.Clear()
	return objects
}

// lookUp is Helm's lookup. Nothing exists of a kind that is not served: its CRD
// may come later in the same run.
func lookUp(ctx context.Context, client *kube.Client, q chart.Query) (map[string]any, error) {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	api, served := cluster.APIs[schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)]
	if !api.Namespaced {
		q.Namespace = ""
	}
	if !served || api.Namespaced && q.Namespace == "" && q.Name != "" {
		return nil, nil
	}
	var found runtime.Unstructured
	if objects := client.In(api.Resource, q.Namespace); q.Name == "" {
		found, err = objects.List(ctx, metav1.ListOptions{})
	} else {
		found, err = objects.Get(ctx, q.Name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look up %s %s: %w", q.Kind, q.Name, err)
	}
	return found.UnstructuredContent(), nil
}
