package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// openCatalogs asks a cluster for its catalogs only if none is named and one is configured.
func (c *Client) openCatalogs(ctx context.Context, named []string) ([]catalog.Catalog, error) {
	l := c.offlineLoader()
	l.Catalogs.Cluster = func(ctx context.Context) ([]string, error) {
		cluster, err := c.Cluster()
		if errors.Is(err, ErrNoCluster) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		locations, err := cluster.catalogImages(ctx)
		if err != nil {
			return nil, remedy.Add(err, "To browse without the cluster, pass %s or set DAVIT_CATALOG", remedy.Catalog)
		}
		return locations, nil
	}
	return l.OpenCatalogs(ctx, named)
}

// OpenCatalog opens the catalog at a location.
func (c *Client) OpenCatalog(ctx context.Context, location string) (catalog.Catalog, error) {
	opened, err := c.openCatalogs(ctx, []string{location})
	if err != nil {
		return nil, err
	}
	return opened[0], nil
}

// PackageNames is for hints. It never pulls the default catalog, and what cannot be read gives none.
func (c *Client) PackageNames(ctx context.Context, named []string) (names []string) {
	l := c.offlineLoader()
	l.Catalogs.Fallback = ""
	catalogs, _ := l.OpenCatalogs(ctx, named)
	for _, one := range catalogs {
		more, _ := one.Names(ctx)
		names = append(names, more...)
	}
	return names
}

// catalogImages lists the images of a cluster's ClusterCatalogs, and then of
// its CatalogSources, each by priority. Those that the user may not list do not count.
func (c *Cluster) catalogImages(ctx context.Context) ([]string, error) {
	cluster, err := c.kube.Cluster(ctx)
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
		list, err := c.kube.In(api.Resource, "").List(ctx, metav1.ListOptions{})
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
