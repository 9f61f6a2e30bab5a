package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	decode := func(raw []byte) {
		item := P(new(T))
		err := json.Unmarshal(raw, item)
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

func (r *reader) pages(ctx context.Context, resource schema.GroupVersionResource, q query, visit func([]byte)) error {
	for next := ""; ; {
		raw, err := r.page(ctx, resource, q, next)
		if err != nil {
			return err
		}
		var list struct {
			Metadata metav1.ListMeta
			Items    []json.RawMessage
		}
		if err := json.Unmarshal(raw, &list); err != nil {
			return err
		}
		for _, item := range list.Items {
			visit(item)
		}
		if next = list.Metadata.Continue; next == "" || q.sample {
			return nil
		}
	}
}

func (r *reader) page(ctx context.Context, resource schema.GroupVersionResource, q query, next string) (raw []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	root, accept, limit := "/apis", "application/json", pageOfSmall
	if resource.Group == "" {
		root = "/api"
	}
	if q.onlyMetadata {
		accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	}
	if q.large || q.sample {
		limit = pageOfLarge
	}
	err = kube.Retry(ctx, func() error {
		request := r.client.Typed.CoreV1().RESTClient().Get().AbsPath(path.Join(root, resource.Group, resource.Version)).
			NamespaceIfScoped(q.namespace, q.namespace != "").Resource(resource.Resource).SetHeader("Accept", accept)
		for name, value := range map[string]string{"labelSelector": q.labels, "fieldSelector": q.fields, "continue": next, "limit": strconv.Itoa(limit)} {
			if value != "" {
				request.Param(name, value)
			}
		}
		result := request.Do(ctx)
		raw, _ = result.Raw()
		return result.Error()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer in %s", pageTimeout)
	}
	return raw, err
}
