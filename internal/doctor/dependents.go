package doctor

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// preciousKinds store data or run pods, so no advice may delete one along with its owner.
var preciousKinds = []schema.GroupKind{
	{Kind: "Namespace"}, {Kind: "PersistentVolume"}, {Kind: "PersistentVolumeClaim"}, {Kind: "Secret"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"},
}

// deletion is some objects that a command deletes, or with a CRD, all the objects of its kind.
type deletion struct {
	refs []release.Ref
	kind schema.GroupKind
}

func ownerRef(namespace string, owner metav1.OwnerReference) release.Ref {
	return release.Ref{Group: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group, Kind: owner.Kind, Namespace: namespace, Name: owner.Name}
}

// covers reports whether an owner of an object in a namespace is among the deleted.
func (d deletion) covers(namespace string, owner metav1.OwnerReference) bool {
	ref := ownerRef(namespace, owner)
	return ref.GroupKind() == d.kind || slices.Contains(d.refs, ref) || slices.Contains(d.refs, ownerRef("", owner))
}

// expects is true of what OLM itself made for a deleted CSV or catalog: its Deployments, and its Secrets.
func (d deletion) expects(o *object) bool {
	ofOLM := slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return d.covers(o.Namespace, owner) && ownerRef("", owner).Group == groupV0 && ownerRef("", owner).GroupKind() != d.kind
	})
	return ofOLM && (o.ref.Kind == "Deployment" || o.ref.Kind == "Secret") && (o.api() != "" || len(release.MarkOf(o).Owners) > 0)
}

// namespace is where the dependents can be: a namespaced object owns nothing outside its namespace.
func (d deletion) namespace() string {
	if len(d.refs) == 0 || slices.ContainsFunc(d.refs, func(ref release.Ref) bool { return ref.Namespace != d.refs[0].Namespace }) {
		return metav1.NamespaceAll
	}
	return d.refs[0].Namespace
}

// cascade previews what the garbage collector would delete next. It goes up from the objects
// that matter, since going down would mean listing every kind, and some may be what is broken.
func (p *Previewer) cascade(ctx context.Context, d deletion) (finding.List, error) {
	cluster, err := p.Client.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	graph := ownerGraph{client: p.Client, cluster: cluster, owners: map[types.UID][]metav1.OwnerReference{}}
	var lost []string
	for _, kind := range preciousKinds {
		api, served := cluster.Find(kind)
		if !served || !api.Namespaced && d.namespace() != metav1.NamespaceAll {
			continue
		}
		err := eachMetadata(ctx, p.Client, api.Resource, d.namespace(), func(o *object) error {
			o.ref = release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: o.Namespace, Name: o.Name}
			if o.DeletionTimestamp != nil || d.expects(o) {
				return nil
			}
			goes, err := graph.reaches(ctx, o, d)
			if goes {
				lost = append(lost, o.ref.String())
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("look for %ss that would go too: %w", kind.Kind, err)
		}
	}
	if len(lost) == 0 {
		return nil, nil
	}
	return finding.List{DependentsAtRisk.On("", "the garbage collector would also delete %s", prose.Some(lost, namesShown))}, nil
}

// crdDeletion previews `davit crd delete`.
func (p *Previewer) crdDeletion(ctx context.Context, c *crd) (finding.List, error) {
	if c.state.Objects != nil && *c.state.Objects == 0 {
		return p.cascade(ctx, deletion{refs: []release.Ref{c.ref}})
	}
	kind := schema.GroupKind{Group: c.Spec.Group, Kind: c.Spec.Names.Kind}
	refusal, err := p.cascade(ctx, deletion{refs: []release.Ref{c.ref}, kind: kind})
	if err != nil || len(c.state.Served) == 0 {
		return refusal, err
	}
	outline := c.outline()
	waiting := 0
	err = eachMetadata(ctx, p.Client, versions.Resource(outline, versions.Readable(outline)), "", func(o *object) error {
		if len(o.Finalizers) > 0 {
			waiting++
		}
		return nil
	})
	if waiting > 0 {
		refusal = append(refusal, FinalizersUnserved.On(c.ref.String(), "it would stay terminating, since no operator clears the finalizers of %s", prose.Count(waiting, "object")))
	}
	return refusal, err
}

func eachMetadata(ctx context.Context, client *kube.Client, resource schema.GroupVersionResource, namespace string, visit func(*object) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
		err = kube.Retry(ctx, func() error {
			list, err = client.Metadata.Resource(resource).Namespace(namespace).List(ctx, options)
			return err
		})
		return list, err
	})
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		metadata, ok := item.(*metav1.PartialObjectMetadata)
		if !ok {
			return fmt.Errorf("the list of %s has a %T", resource.Resource, item)
		}
		return visit(&object{ObjectMeta: metadata.ObjectMeta})
	})
}

// ownerGraph follows owner references upwards, and reads each owner once.
type ownerGraph struct {
	client  *kube.Client
	cluster *release.Cluster
	owners  map[types.UID][]metav1.OwnerReference
}

func (g ownerGraph) reaches(ctx context.Context, o *object, d deletion) (bool, error) {
	seen := map[types.UID]bool{}
	for queue := slices.Clone(o.OwnerReferences); len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		if d.covers(o.Namespace, owner) {
			return true, nil
		}
		if seen[owner.UID] {
			continue
		}
		seen[owner.UID] = true
		parents, err := g.ownersOf(ctx, o.Namespace, owner)
		if err != nil {
			return false, err
		}
		queue = append(queue, parents...)
	}
	return false, nil
}

func (g ownerGraph) ownersOf(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]metav1.OwnerReference, error) {
	api, served := g.cluster.Find(ownerRef("", owner).GroupKind())
	if parents, known := g.owners[owner.UID]; known || !served || api.Namespaced && namespace == "" {
		return parents, nil
	}
	if !api.Namespaced {
		namespace = ""
	}
	live, err := g.client.Metadata.Resource(api.Resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	switch {
	case err == nil:
		g.owners[owner.UID] = live.OwnerReferences
	case apierrors.IsNotFound(err):
		g.owners[owner.UID] = nil
	default:
		return nil, err
	}
	return g.owners[owner.UID], nil
}
