package effect

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/engine/fields"
)

func valueAt(u *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	return value
}

func (w Write) changes(path ...string) bool {
	return !reflect.DeepEqual(valueAt(w.Live, path...), valueAt(w.After, path...))
}

// rolls reports whether an update has a workload replace pods: it gets another template, or a rollout that was held back goes on.
func (w Write) rolls() bool {
	if w.After == nil || w.ref().Group != "apps" || w.ref().Kind == "ReplicaSet" {
		return false
	}
	pods := count(w.Live, "status", "replicas") + count(w.Live, "status", "currentNumberScheduled")
	updated := count(w.Live, "status", "updatedReplicas") + count(w.Live, "status", "updatedNumberScheduled")
	return pods > 0 && (!fields.Has(valueAt(w.Live, "spec", "template"), valueAt(w.After, "spec", "template")) ||
		slices.ContainsFunc(slices.Concat(w.Removed, w.Lost), func(path string) bool { return strings.HasPrefix(path, "spec.template.") }) ||
		updated < pods && (w.changes("spec", "paused") || w.changes("spec", "updateStrategy")))
}

// endsPods reports whether a workload that stays loses pods, by a rollout or by scaling.
func (w Write) endsPods() bool {
	return !w.cascades() && !w.creates && (w.rolls() || w.stoppedPods() > 0)
}

// evicts reports whether a DaemonSet gets other rules for its nodes. It then stops pods with no regard to its update strategy.
func (w Write) evicts() bool {
	return w.rolls() && w.ref().Kind == "DaemonSet" && slices.ContainsFunc([]string{"nodeSelector", "affinity", "tolerations"}, func(field string) bool {
		return w.changes("spec", "template", "spec", field)
	})
}

// spares reports whether a StatefulSet's pod keeps running through the write.
func (w Write) spares(ordinal int64) bool {
	return w.ref().IsStatefulSet() && !w.cascades() && !w.rolls() && !slices.Contains(w.droppedOrdinals(), ordinal)
}

// endedPods returns those of the graph's pods that an update may end.
func (g Graph) endedPods(w Write) []Object {
	byUID := map[types.UID]Object{}
	for _, o := range g.Objects {
		byUID[o.UID] = o
	}
	isLive := func(owner metav1.OwnerReference) bool { return owner.UID == w.Live.GetUID() }
	return slices.DeleteFunc(slices.Clone(g.Objects), func(o Object) bool {
		if ordinal, ok := OrdinalOf(w.Live, o.Name); w.ref().IsStatefulSet() {
			return !o.IsCore("Pod") || !ok || w.spares(ordinal)
		}
		// A Deployment's pods hang on it through a ReplicaSet.
		return !o.IsCore("Pod") || !slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool {
			return isLive(owner) || slices.ContainsFunc(byUID[owner.UID].Owners, isLive)
		})
	})
}

// deletedClaims returns the claims that someone has deleted, and that last only while pods which the write ends use them.
func (g Graph) deletedClaims(w Write) []string {
	mounted := MountedClaims(w.Live)
	var names []string
	for _, o := range g.Objects {
		if !o.Terminating || !o.IsCore("PersistentVolumeClaim") || o.Namespace != w.Live.GetNamespace() {
			continue
		}
		if _, ordinal, made := ClaimOf(w.Live, o.Name); made && !w.spares(ordinal) || slices.Contains(mounted, o.Name) {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (g Graph) lacksClaims() bool {
	return slices.Contains(g.Unlisted, schema.GroupKind{Kind: "PersistentVolumeClaim"})
}

// UsesClaims reports whether a workload has claims made for it, or mounts one.
func UsesClaims(workload *unstructured.Unstructured) bool {
	return valueAt(workload, "spec", "volumeClaimTemplates") != nil || len(MountedClaims(workload)) > 0
}

// MountedClaims returns the claims that a workload's pods mount by name.
func MountedClaims(workload *unstructured.Unstructured) []string {
	var names []string
	for _, pod := range fields.PodSpecs(workload) {
		volumes, _ := pod["volumes"].([]any)
		for _, item := range volumes {
			volume, _ := item.(map[string]any)
			if name, found, _ := unstructured.NestedFieldNoCopy(volume, "persistentVolumeClaim", "claimName"); found {
				names = append(names, fmt.Sprint(name))
			}
		}
	}
	return names
}
