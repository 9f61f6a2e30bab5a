// Package objects reads all the objects of a CRD, a page at a time, in memory
// that does not grow with their number. A CRD that has gone has none.
package objects

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

const pageSize = 500

// MaxSweeps bounds the CRDs whose objects are gone through at once: each keeps a page of them in memory, and has workers of its own.
const MaxSweeps = 8

// ErrNotServed means that a CRD serves no version, so its objects cannot be read.
var ErrNotServed = errors.New("it serves no version; set served: true on its storage version")

// Meta is an object without its spec and status.
type Meta = metav1.PartialObjectMetadata

// Name returns NAMESPACE/NAME, or NAME for a cluster-wide object.
func Name(object metav1.Object) string {
	return strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}

// All yields every object once, as a version shows it.
func All(ctx context.Context, c *kube.Client, crd *versions.CRD, version string) iter.Seq2[*unstructured.Unstructured, error] {
	return paged(ctx, c, crd, version, func(options metav1.ListOptions) ([]unstructured.Unstructured, string, error) {
		list, err := c.Dynamic.Resource(versions.Resource(crd, version)).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return list.Items, list.GetContinue(), nil
	})
}

// AllMeta yields every object's metadata once.
func AllMeta(ctx context.Context, c *kube.Client, crd *versions.CRD) iter.Seq2[*Meta, error] {
	version := versions.Readable(crd)
	return paged(ctx, c, crd, version, func(options metav1.ListOptions) ([]Meta, string, error) {
		list, err := c.Metadata.Resource(versions.Resource(crd, version)).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return list.Items, list.Continue, nil
	})
}

type object[T any] interface {
	*T
	metav1.Object
}

func paged[T any, P object[T]](ctx context.Context, c *kube.Client, crd *versions.CRD, version string,
	fetch func(metav1.ListOptions) ([]T, string, error),
) iter.Seq2[P, error] {
	return func(yield func(P, error) bool) {
		if version == "" {
			yield(nil, listError(crd, ErrNotServed))
			return
		}
		options := metav1.ListOptions{Limit: pageSize}
		// Pages come in order of NAMESPACE/NAME, so a list that had to start
		// again skips as far as the last object yielded.
		var last, skipThrough string
		for {
			var items []T
			var next string
			err := kube.Retry(ctx, func() (err error) {
				items, next, err = fetch(options)
				return err
			})
			if apierrors.IsResourceExpired(err) && options.Continue != "" {
				options.Continue, skipThrough = resumeToken(err), last
				continue
			}
			if err != nil {
				if !noneExist(ctx, c, crd, err) {
					yield(nil, listError(crd, err))
				}
				return
			}
			for i := range items {
				if name := Name(P(&items[i])); name > skipThrough {
					if last = name; !yield(&items[i], nil) {
						return
					}
				}
			}
			if options.Continue = next; next == "" {
				return
			}
		}
	}
}

// resumeToken returns the token, if any, with which an expired list goes on over newer data.
func resumeToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Continue
	}
	return ""
}

// noneExist reports whether a list failed because the CRD has gone, or was never
// served. A server that is only slow to serve a version gives the same error.
func noneExist(ctx context.Context, c *kube.Client, crd *versions.CRD, listErr error) bool {
	if !apierrors.IsNotFound(listErr) {
		return false
	}
	live, err := c.CRDs.Get(ctx, crd.Name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && !apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established)
}

func listError(crd *versions.CRD, err error) error {
	if stranded := strandedIn(crd, err); stranded != nil {
		return stranded
	}
	return fmt.Errorf("list the objects of %s: %w", crd.Name, err)
}

// Each calls do for every item of a stream, so many at a time, and stops at the first error.
func Each[T any](ctx context.Context, items iter.Seq2[T, error], workers int, do func(context.Context, T) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for item, err := range items {
		if err != nil {
			group.Go(func() error { return err })
		}
		if err != nil || working.Err() != nil {
			break
		}
		group.Go(func() error { return do(working, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// First returns the metadata of at most n objects. Unlike the rest, it fails for a CRD that is not served.
func First(ctx context.Context, c *kube.Client, crd *versions.CRD, n int) ([]Meta, error) {
	list, err := firstPage(ctx, c, crd, n)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func firstPage(ctx context.Context, c *kube.Client, crd *versions.CRD, n int) (list *metav1.PartialObjectMetadataList, err error) {
	version := versions.Readable(crd)
	if version == "" {
		return nil, listError(crd, ErrNotServed)
	}
	err = kube.Retry(ctx, func() (err error) {
		list, err = c.Metadata.Resource(versions.Resource(crd, version)).List(ctx, metav1.ListOptions{Limit: int64(n)})
		return err
	})
	if err != nil {
		return nil, listError(crd, err)
	}
	return list, nil
}

// Count returns the number of objects, in one request where the server can say.
func Count(ctx context.Context, c *kube.Client, crd *versions.CRD) (int, error) {
	list, err := firstPage(ctx, c, crd, 1)
	switch {
	case noneExist(ctx, c, crd, err):
		return 0, nil
	case err != nil:
		return 0, err
	case list.Continue == "":
		return len(list.Items), nil
	case list.RemainingItemCount != nil:
		return len(list.Items) + int(*list.RemainingItemCount), nil
	}
	count := 0
	for _, err := range AllMeta(ctx, c, crd) {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}
