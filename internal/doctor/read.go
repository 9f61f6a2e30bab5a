package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	// pageTimeout keeps one API that hangs from delaying the report.
	pageTimeout = 30 * time.Second
	// The sizes of a page, for objects of a few kilobytes and for those of up to a megabyte.
	pageOfSmall, pageOfLarge = 250, 20
)

// reader fills a Snapshot. What it cannot read is noted there, and is no error.
type reader struct {
	*Snapshot
	client    *kube.Client
	previewer *Previewer
	cluster   *release.Cluster
	mu        sync.Mutex
}

func (r *reader) miss(what string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unseen[what] = append(r.unseen[what], err.Error())
}

// query is a list of one kind. With no namespace it is of the whole cluster.
type query struct {
	group, kind, namespace string
	labels, fields         string
	large, onlyMetadata    bool
	// sample stops after the first page.
	sample bool
}

type readable[T any] interface {
	*T
	base() *object
}

// collect returns the objects that keep wants. It may also trim them.
func collect[T any, P readable[T]](ctx context.Context, r *reader, q query, keep func(P) bool) []P {
	var kept []P
	each(ctx, r, q, func(item P) {
		if keep == nil || keep(item) {
			item.base().ManagedFields = nil
			delete(item.base().Annotations, corev1.LastAppliedConfigAnnotation)
			kept = append(kept, item)
		}
	})
	return kept
}

// each visits the objects of a kind, of which there are none if it is not
// served. A user who may not list them everywhere gets those of their own namespace.
func each[T any, P readable[T]](ctx context.Context, r *reader, q query, visit func(P)) {
	api, served := r.cluster.Find(schema.GroupKind{Group: q.group, Kind: q.kind})
	if !served {
		return
	}
	what, intact := api.Resource.GroupResource().String(), true
	decode := func(listed runtime.Object) {
		item := P(new(T))
		raw, err := json.Marshal(listed)
		err = cmp.Or(err, json.Unmarshal(raw, item))
		o := item.base()
		if o.ref = (release.Ref{Group: q.group, Kind: q.kind, Namespace: o.Namespace, Name: o.Name}); err != nil {
			r.miss(what, fmt.Errorf("%s: %w", o.ref, err))
			intact = false
			return
		}
		visit(item)
	}
	err := r.pages(ctx, api.Resource, q, decode)
	if err != nil {
		r.miss(what, err)
	}
	if err == nil && intact || q.namespace != "" {
		return
	}
	covered := ""
	if q.namespace = r.options.Namespace; apierrors.IsForbidden(err) && api.Namespaced && q.namespace != "" && r.pages(ctx, api.Resource, q, decode) == nil && intact {
		covered = q.namespace
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partial[q.kind] = covered
}

func (r *reader) pages(ctx context.Context, resource schema.GroupVersionResource, q query, visit func(runtime.Object)) error {
	options := metav1.ListOptions{LabelSelector: q.labels, FieldSelector: q.fields, Limit: pageOfSmall}
	if q.large || q.sample {
		options.Limit = pageOfLarge
	}
	for {
		page, err := r.page(ctx, resource, q, options)
		if err == nil {
			err = meta.EachListItem(page, func(item runtime.Object) error { visit(item); return nil })
		}
		if err != nil {
			return err
		}
		if options.Continue = page.GetContinue(); options.Continue == "" || q.sample {
			return nil
		}
	}
}

type list interface {
	runtime.Object
	metav1.ListInterface
}

func (r *reader) page(ctx context.Context, resource schema.GroupVersionResource, q query, options metav1.ListOptions) (page list, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	err = kube.Retry(ctx, func() error {
		if q.onlyMetadata {
			page, err = r.client.Metadata.Resource(resource).Namespace(q.namespace).List(ctx, options)
		} else {
			page, err = r.client.In(resource, q.namespace).List(ctx, options)
		}
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer in %s", pageTimeout)
	}
	return page, err
}
