// Package effect works out what a write would destroy: the objects, fields and pods that go
// with it. Every plan shows that, and every write is judged by it again just before it is
// made. It does no I/O.
package effect

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/release"
)

// Write is one change to an object that exists, or a Creation.
type Write struct {
	Live *unstructured.Unstructured
	// After is what the object becomes. It is nil if the object only goes.
	After *unstructured.Unstructured
	// Deletes means that it is deleted, and with After set, created again.
	Deletes bool
	// Orphans means that the deletion leaves what the object owns.
	Orphans bool
	// Removed is the install's own fields that go, or its predecessor's.
	Removed []string
	// Lost is the values of others that go.
	Lost []string

	creates bool
}

// Creation returns the write that makes an object, and false if that can destroy nothing. A new
// StatefulSet takes up the pods of an earlier one, and may find them too many.
func Creation(manifest *unstructured.Unstructured) (Write, bool) {
	return Write{Live: manifest, After: manifest, creates: true}, release.RefOf(manifest).IsStatefulSet() && retention(manifest, "whenScaled") == "Delete"
}

// Effect is what goes with a write.
type Effect struct {
	// Objects is those that the garbage collector or a retention policy would delete.
	Objects []release.Ref `json:"objects,omitempty"`
	// Pods is how many stop, other than by a rollout.
	Pods   int      `json:"pods,omitempty"`
	Fields []string `json:"fields,omitempty"`
	// Orphaned is the objects that stay, and lose this one as their owner.
	Orphaned []release.Ref `json:"orphaned,omitempty"`
	// Unseen is what could not be read, and so may go too.
	Unseen []string `json:"unseen,omitempty"`

	write  Write
	going  []Object
	broken []string
	// installed is those of going that an install still wants.
	installed []release.Ref
	// deleted is the claims that someone has deleted, and that only the pods which go still keep.
	deleted []string
}

// Scope is where to look for what a write takes along.
type Scope struct {
	// Namespace is empty for the whole cluster.
	Namespace string
	Breadth   Breadth
	// StatefulSets asks for those in full.
	StatefulSets bool
	// Endpoints and Pods ask for those too.
	Endpoints, Pods bool
}

// With returns a scope of the same namespace that covers both.
func (s Scope) With(other Scope) Scope {
	return Scope{
		Namespace: other.Namespace, Breadth: max(s.Breadth, other.Breadth),
		StatefulSets: s.StatefulSets || other.StatefulSets, Endpoints: s.Endpoints || other.Endpoints, Pods: s.Pods || other.Pods,
	}
}

// Breadth is how many kinds are looked through. Each includes those before it.
type Breadth int

const (
	// Claims is a namespace's claims, and the owners of those that a pod, a ReplicaSet or a Job owns.
	Claims Breadth = iota
	// Data is the kinds whose loss blocks a run, and their owners.
	Data
	// Values adds a namespace's Secrets, ConfigMaps and workloads.
	Values
	// Everything is every kind that can be listed.
	Everything
	// Saved is Everything for a backup, which must not miss a kind.
	Saved
)

func (w Write) ref() release.Ref { return release.RefOf(w.Live) }

func (w Write) cascades() bool { return w.Deletes && !w.Orphans }

// Needs returns the least that must be looked through to judge the write, and false if it can take no object along.
func (w Write) Needs() (Scope, bool) {
	scope := Scope{Namespace: w.Live.GetNamespace(), StatefulSets: w.scalesCustomResource(), Pods: w.creates}
	if w.reachesData() {
		scope.Breadth = Data
	}
	return scope, w.reachesData() || w.endsPods() || w.expires()
}

// reachesData reports whether the write can take data along other than through the pods that it ends.
func (w Write) reachesData() bool {
	return w.cascades() || w.creates || w.scalesCustomResource() || len(w.droppedOrdinals()) > 0 && retention(w.After, "whenScaled") == "Delete"
}

// Shows is Needs for a plan, which also lists what goes along and does not block. For a deletion it is no narrower
// than least. Controllers hang objects of every kind on custom resources, and little but configuration on anything else.
func (w Write) Shows(least Breadth) (Scope, bool) {
	scope, needed := w.Needs()
	scope.Endpoints = w.dropsEndpoints()
	needed = needed || scope.Endpoints
	switch {
	case w.Orphans && w.After != nil:
		scope.Breadth, needed = Values, true
	case !w.cascades():
	case least >= Everything:
		scope.Breadth = least
	case !w.ref().IsBuiltIn() || w.ref().IsCRD() || w.ref().Kind == "CronJob":
		scope.Breadth = Everything
	case scope.Namespace != "":
		scope.Breadth = Values
	}
	return scope, needed
}

// Of returns the effect of a write. graph covers what the write Needs, and doomed is whatever else the same run deletes.
func Of(w Write, graph Graph, doomed []types.UID) Effect {
	e := Effect{write: w, Pods: w.stoppedPods(), Fields: slices.Concat(w.Lost, w.Removed)}
	e.findData(graph, doomed)
	for _, o := range graph.Objects {
		if w.dropsEndpoints() && o.Ref == (release.Ref{Kind: "Endpoints", Namespace: w.Live.GetNamespace(), Name: w.Live.GetName()}) && !slices.Contains(doomed, o.UID) {
			o.written = true
			e.going = append(e.going, o)
		}
		// The successor takes its pods and claims back by itself.
		if w.Orphans && w.After != nil && !o.isRemade() && !o.IsDataKind() &&
			slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return owner.UID == w.Live.GetUID() }) {
			e.Orphaned = append(e.Orphaned, o.Ref)
		}
	}
	if w.givesAway() {
		e.going = append(e.going, Object{Ref: w.ref()})
	}
	slices.SortFunc(e.Orphaned, release.Ref.Compare)
	slices.SortFunc(e.going, func(a, b Object) int { return a.Compare(b.Ref) })
	e.going = slices.CompactFunc(e.going, func(a, b Object) bool { return a.Ref == b.Ref })
	for _, object := range e.going {
		if object.isServingPod() && !w.ref().IsWorkload() {
			e.Pods++
		}
		if !object.isRemade() && !object.definedBy(w.ref()) {
			e.Objects = append(e.Objects, object.Ref)
		}
		if w.takesFromAnInstall(object) && !slices.Contains(doomed, object.UID) {
			e.installed = append(e.installed, object.Ref)
		}
	}
	return e
}

// findData notes what the garbage collector and the retention policies would delete.
func (e *Effect) findData(graph Graph, doomed []types.UID) {
	w := e.write
	switch {
	case w.creates:
		e.going, e.Unseen = graph.claimsOfOrphans(w.After)
	case w.reachesData():
		e.going, e.Unseen, e.broken = graph.claimsOf(w), graph.Unseen, graph.Broken
	case w.endsPods() || w.expires():
		if e.Unseen = graph.UnseenPods; graph.lacksClaims() && UsesClaims(w.Live) && w.endsPods() {
			// A claim that its pod owns, or that someone has deleted, goes with the pod.
			e.Unseen = append(slices.Clip(e.Unseen), "its claims cannot be listed")
		}
	}
	switch {
	case w.cascades():
		e.going = append(e.going, graph.collected(doomed, Object{Ref: w.ref(), UID: w.Live.GetUID()})...)
	case w.endsPods() || w.expires():
		// Whatever else a pod or a Job owns is made for it, and again for the next.
		e.going = append(e.going, slices.DeleteFunc(graph.collected(doomed, graph.retired(w)...), func(o Object) bool { return !o.IsData() })...)
	default:
		return
	}
	if w.ref().IsWorkload() && (w.cascades() || w.endsPods()) {
		e.deleted = graph.deletedClaims(w)
	}
}

// dropsEndpoints is true of deleting a Service with no selector, or giving it one. Kubernetes deletes or overwrites the Endpoints of its name, which someone wrote.
func (w Write) dropsEndpoints() bool {
	selects := func(service *unstructured.Unstructured) bool {
		selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
		return len(selector) > 0
	}
	return w.ref().IsCore("Service") && !selects(w.Live) && (w.Deletes || selects(w.After))
}

// takesFromAnInstall reports whether an object that goes along is one that an install has applied.
// An operator may copy the marks of a custom resource to what it makes.
func (w Write) takesFromAnInstall(o Object) bool {
	own := release.MarkOf(w.Live)
	return !o.isRemade() && !o.definedBy(w.ref()) && slices.ContainsFunc(o.OwnerInstalls, func(id release.ID) bool { return o.written || !own.OwnedBy(id) })
}

// unbinds reports whether an update points a bound volume at another claim, which releases it.
func (w Write) unbinds() bool {
	claim := func(u *unstructured.Unstructured) string {
		return text(u, "spec", "claimRef", "namespace") + "/" + text(u, "spec", "claimRef", "name")
	}
	return w.After != nil && w.ref().IsCore("PersistentVolume") && text(w.Live, "status", "phase") == "Bound" && claim(w.After) != claim(w.Live)
}

// givesAway reports whether an update by itself has the cluster delete what contains data: it gives the
// object an owner, whose UID a manifest cannot know, or releases a volume, or has one reclaimed.
func (w Write) givesAway() bool {
	if w.After == nil || !w.ref().IsDataKind() {
		return false
	}
	policy := func(u *unstructured.Unstructured) string { return text(u, "spec", "persistentVolumeReclaimPolicy") }
	if w.unbinds() || text(w.Live, "status", "phase") == "Released" && policy(w.Live) == "Retain" && cmp.Or(policy(w.After), "Retain") != "Retain" {
		return true
	}
	return slices.ContainsFunc(w.After.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return !slices.ContainsFunc(w.Live.GetOwnerReferences(), func(had metav1.OwnerReference) bool { return had.UID == owner.UID })
	})
}

// Empty reports whether nothing goes.
func (e Effect) Empty() bool {
	return len(e.Objects)+e.Pods+len(e.Fields)+len(e.Orphaned)+len(e.Unseen) == 0
}

// Unique returns the objects that go along and cannot be made again, which a backup must contain.
func (e Effect) Unique() []Object {
	return slices.DeleteFunc(slices.Clone(e.going), func(o Object) bool {
		return o.Resource.Empty() || o.isRemade() || o.definedBy(e.write.ref())
	})
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}
