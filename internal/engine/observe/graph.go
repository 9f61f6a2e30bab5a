package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// manyOwners is how many owners of one kind are cheaper to list than to get.
const manyOwners = 16

var valueKinds = []schema.GroupKind{
	{Kind: "Secret"}, {Kind: "ConfigMap"}, {Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
}

// Graph reads who owns what in a scope. What it may not read, it names in the graph.
func Graph(ctx context.Context, client *kube.Client, scope effect.Scope) (effect.Graph, error) {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return effect.Graph{}, err
	}
	s := &survey{client: client, cluster: cluster, scope: scope, objects: map[types.UID]effect.Object{}, listed: map[schema.GroupKind]bool{}}
	if err = kube.Each(ctx, s.kinds(), s.listKind); err == nil {
		err = s.climb(ctx)
	}
	if err == nil && scope.StatefulSets {
		err = s.readStatefulSets(ctx)
	}
	if err != nil {
		return effect.Graph{}, fmt.Errorf("find what a write would take along: %w", err)
	}
	s.graph.Objects = slices.Collect(maps.Values(s.objects))
	slices.Sort(s.graph.Broken)
	slices.Sort(s.graph.UnseenPods)
	slices.Sort(s.graph.Unseen)
	s.graph.Unseen = slices.Compact(s.graph.Unseen)
	return s.graph, nil
}

// survey is a Graph being read.
type survey struct {
	client  *kube.Client
	cluster *release.Cluster
	scope   effect.Scope

	mu      sync.Mutex
	graph   effect.Graph
	objects map[types.UID]effect.Object
	// listed is the kinds of which objects has every one.
	listed map[schema.GroupKind]bool
}

func isDataKind(kind schema.GroupKind) bool {
	return release.Ref{Group: kind.Group, Kind: kind.Kind}.IsDataKind()
}

// kinds returns those to list. An object in a namespace can own nothing outside it.
func (s *survey) kinds() []schema.GroupKind {
	kinds := map[schema.GroupKind]bool{}
	for gvk, api := range s.cluster.APIs {
		kind := gvk.GroupKind()
		switch {
		case s.scope.Namespace != "" && !api.Namespaced, !api.Listable, kind.Kind == "Event" && (release.Ref{Group: kind.Group}).IsBuiltIn():
		case isDataKind(kind), s.scope.Breadth >= effect.Everything:
			kinds[kind] = true
		case s.scope.Breadth == effect.Values && slices.Contains(valueKinds, kind),
			s.scope.Endpoints && kind == schema.GroupKind{Kind: "Endpoints"}, s.scope.Pods && kind == schema.GroupKind{Kind: "Pod"}:
			kinds[kind] = true
		}
	}
	return slices.Collect(maps.Keys(kinds))
}

func (s *survey) listKind(ctx context.Context, kind schema.GroupKind) error {
	err := s.list(ctx, kind)
	if err == nil || apierrors.IsNotFound(err) {
		return ctx.Err()
	}
	s.mu.Lock()
	s.graph.Unlisted = append(s.graph.Unlisted, kind)
	s.mu.Unlock()
	switch {
	case isDataKind(kind) && !apierrors.IsForbidden(err):
		return err
	case isDataKind(kind) || s.scope.Breadth == effect.Saved && apierrors.IsForbidden(err):
		s.unseen("%s cannot be listed%s", kind, reason(err))
	case s.scope.Breadth == effect.Saved:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.graph.Broken = append(s.graph.Broken, kind.String())
	}
	return ctx.Err()
}

func reason(err error) string {
	if apierrors.IsForbidden(err) {
		return " with these rights"
	}
	return " (" + err.Error() + ")"
}

// inAnyVersion tries each version of a kind, since the one that is stored needs no conversion webhook.
func (s *survey) inAnyVersion(kind schema.GroupKind, request func(release.API) error) error {
	best, _ := s.cluster.Find(kind)
	err := request(best)
	for gvk, api := range s.cluster.APIs {
		if gvk.GroupKind() == kind && api != best && kube.Transient(err) {
			err = request(api)
		}
	}
	return err
}

func (s *survey) list(ctx context.Context, kind schema.GroupKind) error {
	return s.inAnyVersion(kind, func(api release.API) error {
		objects := s.client.Metadata.Resource(api.Resource).Namespace(s.scope.Namespace)
		// The pager starts over if its token expires. Each page is taken in at once, and none is kept.
		_, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			var page *metav1.PartialObjectMetadataList
			request := func() (err error) {
				page, err = objects.List(ctx, options)
				return err
			}
			err := request()
			if kube.Transient(err) && !apierrors.IsInternalError(err) && s.scope.Breadth == effect.Saved || kube.Transient(err) && (isDataKind(kind) || s.scope.Pods) {
				// A kind that would only be shown is not waited for, nor is a conversion webhook.
				err = kube.Retry(ctx, request)
			}
			if err != nil {
				return nil, err
			}
			for i := range page.Items {
				s.add(kind, api, &page.Items[i])
			}
			return &metav1.PartialObjectMetadataList{ListMeta: page.ListMeta}, nil
		}).List(ctx, metav1.ListOptions{})
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listed[kind] = err == nil
		return err
	})
}

func (s *survey) add(kind schema.GroupKind, api release.API, object *metav1.PartialObjectMetadata) {
	s.mu.Lock()
	defer s.mu.Unlock()
	owners := object.OwnerReferences
	// Kubernetes deletes a token with its account, although it is not owned by it.
	if account := object.Annotations[corev1.ServiceAccountUIDKey]; account != "" && kind == (schema.GroupKind{Kind: "Secret"}) {
		owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: object.Annotations[corev1.ServiceAccountNameKey], UID: types.UID(account)}}
	}
	s.objects[object.UID] = effect.Object{
		Ref:      release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name},
		Resource: api.Resource, UID: object.UID, Owners: owners, Terminating: object.DeletionTimestamp != nil,
		OwnerInstalls: release.MarkOf(object).Owners,
	}
}

func (s *survey) unseen(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.graph.Unseen = append(s.graph.Unseen, fmt.Sprintf(format, args...))
}

// owner is an owner reference, and the data that hangs on it.
type owner struct {
	release.Ref
	uid types.UID
	of  release.Ref
}

// isPassing is true of the kinds that an update of a workload may have Kubernetes delete.
func isPassing(owner metav1.OwnerReference) bool {
	return owner.Kind == "Pod" || owner.Kind == "ReplicaSet" || owner.Kind == "Job"
}

// climb follows the owner references of all data upwards, a generation at a time.
func (s *survey) climb(ctx context.Context) error {
	var generation []owner
	for _, object := range s.objects {
		if object.IsData() && (s.scope.Breadth > effect.Claims || slices.ContainsFunc(object.Owners, isPassing)) {
			generation = append(generation, owner{Ref: object.Ref, uid: object.UID, of: object.Ref})
		}
	}
	slices.SortFunc(generation, func(a, b owner) int { return a.Compare(b.Ref) })
	visited := map[types.UID]bool{}
	for len(generation) > 0 {
		var parents []owner
		missing := map[schema.GroupKind][]owner{}
		for _, child := range generation {
			for _, reference := range s.objects[child.uid].Owners {
				if visited[reference.UID] {
					continue
				}
				visited[reference.UID] = true
				kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
				parent := owner{Ref: release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: child.Namespace, Name: reference.Name}, uid: reference.UID, of: child.of}
				if _, known := s.objects[parent.uid]; !known && !s.listed[kind] {
					missing[kind] = append(missing[kind], parent)
				}
				parents = append(parents, parent)
			}
		}
		for kind, owners := range missing {
			if err := s.read(ctx, kind, owners); err != nil {
				return err
			}
		}
		generation = parents
	}
	return nil
}

func (s *survey) read(ctx context.Context, kind schema.GroupKind, owners []owner) error {
	api, served := s.cluster.Find(kind)
	if !served {
		// The kind may be newer than what this client has discovered.
		s.client.Forget()
		cluster, err := s.client.Cluster(ctx)
		if err != nil {
			return err
		}
		s.cluster = cluster
		api, served = cluster.Find(kind)
	}
	switch {
	case !served && slices.Contains(s.cluster.Silent, kind.Group):
		s.unseen("%s has the owner %s, whose API does not answer", owners[0].of, owners[0].Ref)
		return nil
	case !served:
		return nil
	case !api.Namespaced && s.scope.Namespace != "":
		// Nothing in the namespace can own such an owner, so it stays, and so does what it owns.
		for _, o := range owners {
			s.add(kind, api, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: o.Name, UID: o.uid}})
		}
		return nil
	case len(owners) >= manyOwners && s.list(ctx, kind) == nil:
		return nil
	}
	return kube.Each(ctx, owners, func(ctx context.Context, o owner) error {
		if !api.Namespaced {
			o.Namespace = ""
		}
		err := kube.Retry(ctx, func() error {
			return s.inAnyVersion(kind, func(api release.API) error { return s.get(ctx, api, o.Ref) })
		})
		if err != nil && !apierrors.IsNotFound(err) {
			s.unreadOwner(o, err)
		}
		return ctx.Err()
	})
}

func (s *survey) unreadOwner(o owner, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	what := fmt.Sprintf("%s has the owner %s, which cannot be read%s", o.of, o.Ref, reason(err))
	if s.graph.Unseen = append(s.graph.Unseen, what); o.IsCore("Pod") || o.Group == "apps" && o.Kind == "ReplicaSet" {
		s.graph.UnseenPods = append(s.graph.UnseenPods, what)
	}
}

func (s *survey) get(ctx context.Context, api release.API, ref release.Ref) error {
	object, err := s.client.Metadata.Resource(api.Resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err == nil {
		s.add(ref.GroupKind(), api, object)
	}
	return err
}

func (s *survey) readStatefulSets(ctx context.Context) error {
	list, err := s.client.In(appsv1.SchemeGroupVersion.WithResource("statefulsets"), s.scope.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		s.unseen("StatefulSets cannot be listed%s", reason(err))
		return nil
	}
	if err != nil {
		return err
	}
	for i := range list.Items {
		s.graph.StatefulSets = append(s.graph.StatefulSets, &list.Items[i])
	}
	return nil
}
