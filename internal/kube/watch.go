package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// rewatchDelay keeps a watch that the server refuses from spinning. It also
// makes Follow poll for a user who may get an object but not watch it.
const rewatchDelay = 500 * time.Millisecond

// Follow calls seen with each state of one object after resourceVersion, and
// with nil when it is gone, until ctx ends. With no resourceVersion it starts
// with the present state. A watch that drops or expires is opened again.
func (c *Client) Follow(ctx context.Context, resource schema.GroupVersionResource, namespace, name, resourceVersion string, seen func(*unstructured.Unstructured)) {
	for ctx.Err() == nil {
		if resourceVersion == "" {
			if object, err := c.Get(ctx, resource, namespace, name); err == nil {
				seen(object)
			}
		}
		// An object's own resourceVersion may be older than the server's history,
		// so only the first watch starts from one. Later ones start with the present state.
		stream, err := c.In(resource, namespace).Watch(ctx, metav1.ListOptions{
			FieldSelector:   fields.OneTermEqualSelector("metadata.name", name).String(),
			ResourceVersion: resourceVersion,
		})
		if err == nil {
			if resourceVersion == "" {
				// A deletion between the read and the watch sends no event.
				if object, err := c.Get(ctx, resource, namespace, name); err == nil && object == nil {
					seen(nil)
				}
			}
			drain(stream, seen)
		}
		if resourceVersion == "" {
			_ = Pause(ctx, rewatchDelay) // The loop ends with ctx.
		}
		resourceVersion = ""
	}
}

func drain(stream watch.Interface, seen func(*unstructured.Unstructured)) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case !ok || event.Type == watch.Error:
			return
		case event.Type == watch.Deleted:
			seen(nil)
		default:
			seen(object)
		}
	}
}
