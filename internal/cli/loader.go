package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// offlineLoader returns a Loader that knows of no cluster.
func (a *app) offlineLoader() *source.Loader {
	defaults := source.CatalogDefaults{
		Fallback: cmp.Or(os.Getenv("DAVIT_DEFAULT_CATALOG"), source.OperatorHub),
		Notify:   func(message string) { a.log.Printf("%s\n", message) },
	}
	if defaults.Fallback == "none" {
		defaults.Fallback = ""
	}
	for location := range strings.SplitSeq(os.Getenv("DAVIT_CATALOG"), ",") {
		if location = strings.TrimSpace(location); location != "" {
			defaults.Environment = append(defaults.Environment, location)
		}
	}
	return &source.Loader{Fetcher: a.fetcher(), Catalogs: defaults}
}

// loader returns a Loader that knows the cluster as it is now, for installs in a namespace.
func (a *app) loader(ctx context.Context, e *engine.Engine, client *kube.Client, namespace string) (*source.Loader, error) {
	l := a.offlineLoader()
	l.Catalogs.Cluster = func(ctx context.Context) ([]string, error) { return clusterCatalogs(ctx, client) }
	a.serveCharts(l, client)
	l.Tenant = func(ctx context.Context, role string) bool { return deniedClusterRole(ctx, client, role) }
	l.Recorded = func(ctx context.Context, id release.ID) (*release.Release, error) {
		r, err := a.listedRecord(ctx, e, id)
		if err != nil {
			return nil, err
		}
		return e.Release(ctx, id, r.Latest())
	}
	l.BeforeFailure = func(ctx context.Context, id release.ID) (*release.Release, error) {
		r, err := a.listedRecord(ctx, e, id)
		if err != nil || plan.Baseline(r) == r.Latest() {
			return nil, err
		}
		return e.Release(ctx, id, plan.Baseline(r))
	}
	return l, a.refresh(ctx, l, e, client, namespace)
}

// listedRecord returns an install's record as the last Loader was given it. One that is missing or damaged is read again, for the error.
func (a *app) listedRecord(ctx context.Context, e *engine.Engine, id release.ID) (*record.Record, error) {
	if r := (*a.listed.Load())[id]; r != nil {
		return r, nil
	}
	return recordOf(ctx, e, id)
}

// deniedClusterRole is false unless the server says so, because an install's roles are pruned on its word.
func deniedClusterRole(ctx context.Context, client *kube.Client, name string) bool {
	review, err := client.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "patch", Group: rbacv1.GroupName, Resource: "clusterroles", Name: name,
		}},
	}, metav1.CreateOptions{})
	return err == nil && !review.Status.Allowed
}

// refresh brings a Loader's facts up to date. The catalogs that it has opened stay as they were.
func (a *app) refresh(ctx context.Context, l *source.Loader, e *engine.Engine, client *kube.Client, namespace string) error {
	var records []*record.Record
	var unreadable []error
	var listing errgroup.Group
	listing.Go(func() (err error) {
		records, unreadable, err = e.List(ctx)
		return err
	})
	cluster, err := client.Cluster(ctx)
	if err := cmp.Or(err, listing.Wait()); err != nil {
		return err
	}
	l.Cluster, l.Installed, l.Unfinished = cluster, nil, map[release.ID]bool{}
	elsewhere, listed := map[release.ID]bool{}, map[release.ID]*record.Record{}
	defer a.listed.Store(&listed)
	for _, r := range records {
		listed[r.Install] = r
		// An upgrade that did not finish is taken up again from the version that worked.
		info, leaving := cmp.Or(r.Working(), r.Latest()).Info, r.Latest().Status == record.Uninstalling
		if !leaving {
			l.Installed, l.Unfinished[r.Install] = append(l.Installed, info), r.Working() == nil
		}
		elsewhere[r.Install] = leaving || !info.Operates(namespace)
	}
	if len(unreadable) > 0 {
		// Such a record stops only a run that is about that install, so each run reads its own.
		listed = nil
	}
	l.Served = func(gvk schema.GroupVersionKind) bool {
		api, served := cluster.APIs[gvk]
		return served && isTended(ctx, client, api.Resource.GroupResource().String(), elsewhere)
	}
	return nil
}

// isTended is false for a CRD that an uninstall left behind, or whose installs all run nothing for the namespace.
func isTended(ctx context.Context, client *kube.Client, name string, elsewhere map[release.ID]bool) bool {
	crds := apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")
	crd, err := client.Metadata.Resource(crds).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		// A built-in API, or a CRD that this user cannot read: nothing speaks against it.
		return true
	}
	mark := release.MarkOf(crd)
	if len(mark.Holders) == 0 {
		return mark.LeftBy == ""
	}
	return slices.ContainsFunc(mark.Holders, func(id release.ID) bool { return !elsewhere[id] })
}

// clusterCatalogs lists the images of a cluster's ClusterCatalogs, and then of
// its CatalogSources, each by priority. Those that the user may not list do not count.
func clusterCatalogs(ctx context.Context, client *kube.Client) ([]string, error) {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var images []string
	for _, kind := range []struct {
		schema.GroupVersionKind
		image []string
	}{
		{schema.GroupVersionKind{Group: "olm.operatorframework.io", Version: "v1", Kind: "ClusterCatalog"}, []string{"spec", "source", "image", "ref"}},
		{schema.GroupVersionKind{Group: "operators.coreos.com", Version: "v1alpha1", Kind: "CatalogSource"}, []string{"spec", "image"}},
	} {
		api, served := cluster.APIs[kind.GroupVersionKind]
		if !served {
			continue
		}
		list, err := client.In(api.Resource, "").List(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list the cluster's catalogs: %w", err)
		}
		slices.SortStableFunc(list.Items, func(a, b unstructured.Unstructured) int { return cmp.Compare(priorityOf(b), priorityOf(a)) })
		for _, item := range list.Items {
			image, _, _ := unstructured.NestedString(item.Object, kind.image...)
			if image != "" && isGlobalCatalog(item) && !slices.Contains(images, "oci://"+image) {
				images = append(images, "oci://"+image)
			}
		}
	}
	return images, nil
}

func priorityOf(catalog unstructured.Unstructured) int64 {
	priority, _, _ := unstructured.NestedInt64(catalog.Object, "spec", "priority")
	return priority
}

// isGlobalCatalog leaves out tenants' CatalogSources: what an administrator
// installs must not come from a catalog that anyone could have made.
func isGlobalCatalog(catalog unstructured.Unstructured) bool {
	mode, _, _ := unstructured.NestedString(catalog.Object, "spec", "availabilityMode")
	return mode != "Unavailable" && (catalog.GetNamespace() == "" || olm.IsGlobal(catalog.GetNamespace()))
}
