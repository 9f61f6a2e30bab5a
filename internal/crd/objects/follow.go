package objects

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
)

// Extent is how a CRD's objects stood at one moment.
type Extent struct {
	// ResourceVersion is that moment, for Follow.
	ResourceVersion string
	// OnePage means that a single request lists them all.
	OnePage bool
}

// Measure takes one small request.
func Measure(ctx context.Context, c *kube.Client, crd *versions.CRD) (Extent, error) {
	list, err := firstPage(ctx, c, crd, 1)
	if err != nil {
		return Extent{}, err
	}
	rest := list.RemainingItemCount
	return Extent{ResourceVersion: list.ResourceVersion, OnePage: list.Continue == "" || rest != nil && *rest < pageSize}, nil
}

// Follow calls written with each object that is written after a moment, as a version shows it, and with nil
// for one that is deleted. It returns only with an error: when ctx ends, or when a write may have been missed.
func Follow(ctx context.Context, c *kube.Client, crd *versions.CRD, version, resourceVersion string, written func(*unstructured.Unstructured) error) error {
	stream, err := watchtools.NewRetryWatcherWithContext(ctx, resourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Dynamic.Resource(versions.Resource(crd, version)).Watch(ctx, options)
		},
	})
	if err != nil {
		return fmt.Errorf("watch the objects of %s: %w", crd.Name, err)
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, _ := event.Object.(*unstructured.Unstructured)
		switch event.Type {
		case watch.Error:
			err = apierrors.FromObject(event.Object)
		case watch.Deleted:
			err = written(nil)
		case watch.Added, watch.Modified:
			err = written(object)
		case watch.Bookmark:
		}
		if err != nil {
			return fmt.Errorf("watch the objects of %s: %w", crd.Name, err)
		}
	}
	return errors.Join(fmt.Errorf("the watch of %s has ended", crd.Name), context.Cause(ctx))
}
