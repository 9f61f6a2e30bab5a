package effect

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/release"
)

// Graph is who owns what in one Scope.
type Graph struct {
	// Objects has all that contains data, each with every owner of it that exists, however far up.
	Objects []Object
	// StatefulSets is in full, for their retention policies.
	StatefulSets []*unstructured.Unstructured
	// Unseen says what could not be read.
	Unseen []string
	// UnseenPods is the part of that which hides whose pod owns a claim.
	UnseenPods []string
	// Unlisted is the kinds in the Scope that could not be listed.
	Unlisted []schema.GroupKind
	// Broken is the kinds that nobody can list, the garbage collector included, and that no data hangs on.
	Broken []string
}

// Object is a node of a Graph.
type Object struct {
	release.Ref
	Resource schema.GroupVersionResource
	UID      types.UID
	Owners   []metav1.OwnerReference
	// Terminating means that it is being deleted already.
	Terminating bool
	// OwnerInstalls is the installs that its mark names as owners.
	OwnerInstalls []release.ID
	// written means that no controller makes it, although one makes most of its kind.
	written bool
}

// IsData reports whether losing the object blocks a run. A pod's ephemeral volume goes with the pod by design.
func (o Object) IsData() bool {
	return o.IsDataKind() && !o.Terminating && !o.isScratch()
}

func (o Object) isScratch() bool {
	return slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Pod" && owner.Controller != nil && *owner.Controller && strings.HasPrefix(o.Name, owner.Name+"-")
	})
}

// isServingPod leaves out a Job's pods, which have mostly finished.
func (o Object) isServingPod() bool {
	return o.IsCore("Pod") && !o.Terminating && !slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return owner.Kind == "Job" })
}

// isRemade is true of what Kubernetes makes again from its owner.
func (o Object) isRemade() bool {
	remade := []string{"Pod", "ReplicaSet", "ControllerRevision", "Endpoints", "EndpointSlice", "Lease", "Event"}
	bare := o.IsCore("Pod") && metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: o.Owners}) == nil
	return o.Terminating || o.isScratch() || o.IsBuiltIn() && !o.written && !bare && slices.Contains(remade, o.Kind)
}

// IsDisposable is true of what a controller has made for an owner, and of what Kubernetes puts in every namespace.
func (o Object) IsDisposable() bool {
	everywhere := o.IsCore("ServiceAccount") && o.Name == "default" || o.IsCore("ConfigMap") && o.Name == "kube-root-ca.crt"
	return everywhere || o.isRemade() && (len(o.Owners) > 0 || o.IsCore("Endpoints")) || o.Group == "metrics.k8s.io"
}

func (o Object) definedBy(crd release.Ref) bool {
	return crd.IsCRD() && o.Resource.GroupResource().String() == crd.Name
}

// collected returns what goes when some roots are deleted: what they own or contain, and so on downwards.
// Like the garbage collector, it spares an object that has another owner which stays.
func (g Graph) collected(doomed []types.UID, roots ...Object) []Object {
	owned, stays := map[types.UID][]Object{}, map[types.UID]bool{}
	for _, o := range g.Objects {
		stays[o.UID] = !o.Terminating
		for _, owner := range o.Owners {
			owned[owner.UID] = append(owned[owner.UID], o)
		}
	}
	// spread returns what follows an object that goes.
	spread := func(from Object) []Object {
		queue, seen := []Object{from}, map[types.UID]bool{from.UID: true}
		stays[from.UID] = false
		for i := 0; i < len(queue); i++ {
			next := slices.DeleteFunc(slices.Clone(owned[queue[i].UID]), func(o Object) bool {
				return slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return stays[owner.UID] })
			})
			for _, o := range append(next, g.contents(queue[i])...) {
				if !seen[o.UID] {
					queue, seen[o.UID], stays[o.UID] = append(queue, o), true, false
				}
			}
		}
		return queue[1:]
	}
	for _, o := range g.Objects {
		if o.Terminating || slices.Contains(doomed, o.UID) {
			spread(o)
		}
	}
	var going []Object
	for _, root := range roots {
		going = append(going, spread(root)...)
	}
	return going
}

// contents returns the objects of a Namespace or a CRD, which go with it whoever owns them.
func (g Graph) contents(container Object) []Object {
	if !container.IsNamespace() && !container.IsCRD() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(g.Objects), func(o Object) bool {
		return !o.definedBy(container.Ref) && (!container.IsNamespace() || o.Namespace != container.Name)
	})
}
