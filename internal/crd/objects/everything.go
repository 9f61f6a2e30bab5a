package objects

import (
	"context"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// pageTimeout keeps a kind whose conversion webhook hangs from holding up all the rest.
const pageTimeout = 20 * time.Second

// Owned is an object that has owners, and where to find it.
type Owned struct {
	release.Ref
	Resource schema.GroupVersionResource
	UID      types.UID
	Owners   []metav1.OwnerReference
}

// EachOwned visits, one at a time, every object that has owners. It may visit one twice. It returns the resources that cannot be listed.
func EachOwned(ctx context.Context, c *kube.Client, visit func(Owned)) (unseen []string, _ error) {
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []schema.GroupKind
	for gvk, api := range cluster.APIs {
		if kind := gvk.GroupKind(); api.Listable && kind.Kind != "Event" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	if unseen, err = unserved(ctx, c, cluster); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = kube.Each(ctx, kinds, func(ctx context.Context, kind schema.GroupKind) error {
		// The version that is stored needs no conversion webhook.
		apis := cluster.Versions(kind)
		listed := slices.ContainsFunc(apis, func(api release.API) bool {
			err := eachPage(ctx, c, api.Resource, func(page []Meta) {
				mu.Lock()
				defer mu.Unlock()
				for i := range page {
					if object := &page[i]; len(object.OwnerReferences) > 0 && object.DeletionTimestamp == nil {
						visit(Owned{release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}, api.Resource, object.UID, object.OwnerReferences})
					}
				}
			})
			return err == nil || apierrors.IsNotFound(err)
		})
		if !listed {
			mu.Lock()
			defer mu.Unlock()
			unseen = append(unseen, apis[0].Resource.GroupResource().String())
		}
		return context.Cause(ctx)
	})
	slices.Sort(unseen)
	return unseen, err
}

// unserved returns the CRDs that serve no version, whose objects the garbage collector meets once they do again.
func unserved(ctx context.Context, c *kube.Client, cluster *release.Cluster) (names []string, _ error) {
	served := map[string]bool{}
	for _, api := range cluster.APIs {
		served[api.Resource.GroupResource().String()] = true
	}
	err := eachPage(ctx, c, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), func(page []Meta) {
		for i := range page {
			if served[page[i].Name] {
				continue
			}
			if crd, err := c.CRDs.Get(ctx, page[i].Name, metav1.GetOptions{}); err == nil && versions.Readable(crd) == "" {
				names = append(names, crd.Name)
			}
		}
	})
	if apierrors.IsForbidden(err) {
		// They are among the resources that cannot be listed.
		return nil, nil
	}
	return names, err
}

func eachPage(ctx context.Context, c *kube.Client, resource schema.GroupVersionResource, visit func([]Meta)) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		var page *metav1.PartialObjectMetadataList
		brief, cancel := context.WithTimeout(ctx, pageTimeout)
		// An internal error is a webhook that is down, which waiting may never fix.
		err := kube.RetryIf(brief, func(err error) bool { return kube.Transient(err) && !apierrors.IsInternalError(err) }, func() (err error) {
			page, err = c.Metadata.Resource(resource).List(brief, options)
			return err
		})
		if cancel(); err != nil {
			return err
		}
		if visit(page.Items); page.Continue == "" {
			return nil
		}
		options.Continue = page.Continue
	}
}
