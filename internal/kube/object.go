package kube

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Concurrency bounds the requests that one job has in flight.
	Concurrency = 32
	// Burst is the bound for an install's own objects, which are soon done, and whose cost
	// from afar is round trips. It fits the 100 streams of one connection to an API server.
	Burst = 96
)

// Each calls do for every item, Concurrency at a time, and stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return EachOf(ctx, Concurrency, items, do)
}

// EachOf is Each with another bound.
func EachOf[T any](ctx context.Context, atOnce int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(atOnce, len(items)) {
		group.Go(func() error {
			for i := taken.Add(1); i <= int64(len(items)); i = taken.Add(1) {
				if err := do(ctx, items[i-1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// In returns the objects of a resource in a namespace; an empty namespace means
// cluster scope, or all namespaces.
func (c *Client) In(resource schema.GroupVersionResource, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(resource).Namespace(namespace)
}

// Get returns an object, or nil if there is none.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := c.In(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	return object, err
}

// Apply is a forced server-side apply. Options names the field manager, and whether it is a dry run.
func (c *Client) Apply(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	// An apply refuses unknown fields whatever this says. All that validation adds is
	// a second parse in search of duplicate keys, which a map cannot have.
	options.FieldValidation, options.Force = metav1.FieldValidationIgnore, new(true)
	return c.In(resource, object.GetNamespace()).Patch(ctx, object.GetName(), types.ApplyPatchType, body, options)
}

// Patch changes an object from one state to another. Unless it is a dry run, it conflicts if the object is no longer in the first.
func (c *Client) Patch(ctx context.Context, resource schema.GroupVersionResource, from, to *unstructured.Unstructured, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	patch := client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{})
	if len(options.DryRun) > 0 {
		patch = client.MergeFrom(from)
	}
	body, err := patch.Data(to)
	if err != nil {
		return nil, err
	}
	options.FieldValidation = metav1.FieldValidationStrict
	patched, err := c.In(resource, from.GetNamespace()).Patch(ctx, from.GetName(), types.MergePatchType, body, options)
	return patched, withoutDump(err)
}

// withoutDump keeps only the reason of a refusal to decode a patched object. The server quotes that object whole, secrets included.
func withoutDump(err error) error {
	cause, invalid := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	if !invalid || cause.Field != "patch" {
		return err
	}
	rest := strings.TrimPrefix(cause.Message, "Invalid value: ")
	dump, _ := strconv.QuotedPrefix(rest) // With no dump, all of it is the reason.
	return apierrors.NewBadRequest(strings.TrimPrefix(rest[len(dump):], ": "))
}

// EnsureNamespace creates a namespace unless it exists.
func (c *Client) EnsureNamespace(ctx context.Context, name string, labels map[string]string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	_, err := c.Typed.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
