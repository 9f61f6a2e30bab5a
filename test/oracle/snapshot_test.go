package oracle_test

import (
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// snapshot is one sequence's share of the cluster.
type snapshot map[key]object

// track makes later snapshots include an object. In a namespace, they include all of its kind.
func (s *sequence) track(k key) {
	if k.namespace != "" {
		k.name = ""
	}
	s.tracked[k] = true
	if k.kind == deployment || k.kind == statefulSet {
		s.tracked[key{pod, k.namespace, ""}], s.tracked[key{claim, k.namespace, ""}] = true, true
	}
}

func (s *sequence) read() snapshot {
	all := snapshot{}
	// Workloads come first: pods and claims that are read after a workload has settled no longer change.
	for _, workloads := range []bool{true, false} {
		for k := range s.tracked {
			if workloads != (k.kind == deployment || k.kind == statefulSet) {
				continue
			}
			if k.name != "" {
				if o, err := client(s.cluster, k).Get(s.t.Context(), k.name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
					all[k] = must(o, err)(s.t)
				}
			} else if list, err := client(s.cluster, k).List(s.t.Context(), metav1.ListOptions{}); !apierrors.IsNotFound(err) {
				for _, o := range must(list, err)(s.t).Items {
					all[keyOf(&o)] = &o
				}
			}
		}
	}
	return all
}

// survivors leaves out what is being deleted, and what the garbage collector will delete
// because its owners are gone. The collector can take half a minute to learn of a new kind,
// so its work is worked out here and not awaited.
func (all snapshot) survivors() snapshot {
	left := maps.Clone(all)
	for before := -1; before != len(left); {
		before = len(left)
		exists := map[types.UID]bool{}
		for _, o := range left {
			exists[o.GetUID()] = true
		}
		// ReplicaSets are not read. Their pods are awaited by unsettled.
		holds := func(owner metav1.OwnerReference) bool { return exists[owner.UID] || owner.Kind == "ReplicaSet" }
		maps.DeleteFunc(left, func(_ key, o object) bool {
			owners := o.GetOwnerReferences()
			return o.GetDeletionTimestamp() != nil || len(owners) > 0 && !slices.ContainsFunc(owners, holds)
		})
	}
	return left
}

// dependents returns what would be collected if an object were deleted.
func (all snapshot) dependents(k key) []key {
	rest := maps.Clone(all)
	delete(rest, k)
	rest = rest.survivors()
	return slices.DeleteFunc(sorted(all), func(other key) bool { return other == k || rest[other] != nil })
}

func (all snapshot) podsOf(workload key) []key {
	return slices.DeleteFunc(sorted(all), func(k key) bool {
		return k.kind != pod || k.namespace != workload.namespace || all[k].GetLabels()["app"] != workload.name
	})
}

// claimsOf returns the claims of a StatefulSet's first pods.
func claimsOf(set key, template string, pods int64) (claims []key) {
	if template == "" {
		return nil
	}
	for i := range pods {
		claims = append(claims, key{claim, set.namespace, fmt.Sprintf("%s-%s-%d", template, set.name, i)})
	}
	return claims
}

// unsettled says what Kubernetes' controllers have yet to do, if anything.
func (all snapshot) unsettled() error {
	for k, o := range all {
		f := fieldsOf(o)
		switch app := f["metadata.labels.app"]; {
		case o.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted", k)
		case k.kind == claim && f["spec.storageClassName"] != "" && f["status.phase"] != "Bound":
			return fmt.Errorf("%s is not bound", k)
		case k.kind == pod && all[key{deployment, k.namespace, app}] == nil && all[key{statefulSet, k.namespace, app}] == nil:
			return fmt.Errorf("%s has no workload", k)
		case k.kind == deployment || k.kind == statefulSet:
			if err := all.unsettledWorkload(k, f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (all snapshot) unsettledWorkload(k key, f fields) error {
	want, pods := f.number("spec.replicas"), all.podsOf(k)
	if f["status.observedGeneration"] != f["metadata.generation"] || int64(len(pods)) != want ||
		f.number("status.replicas") != want || f.number("status.readyReplicas") != want ||
		f[updateStrategy] != "OnDelete" && f.number("status.updatedReplicas") != want {
		return fmt.Errorf("%s has %d pods and the status %v", k, len(pods), f.under("status"))
	}
	if k.kind == deployment {
		return nil
	}
	owns := func(dependent key) bool {
		return all[dependent] != nil && metav1.IsControlledBy(all[dependent], all[k])
	}
	for _, p := range pods {
		if !owns(p) {
			return fmt.Errorf("%s has not adopted %s", k, p)
		}
	}
	for _, c := range claimsOf(k, f[claimTemplateName], want) {
		if all[c] == nil || owns(c) != (f[whenDeleted] == "Delete") {
			return fmt.Errorf("%s does not follow the retention policy of %s", c, k)
		}
	}
	return nil
}
