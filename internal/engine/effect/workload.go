package effect

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func count(u *unstructured.Unstructured, path ...string) int64 {
	n, _, _ := unstructured.NestedInt64(u.Object, path...)
	return n
}

// replicas is one where none is given, as the server defaults it.
func replicas(u *unstructured.Unstructured) int64 {
	if n, found, _ := unstructured.NestedInt64(u.Object, "spec", "replicas"); found {
		return n
	}
	return 1
}

func retention(statefulSet *unstructured.Unstructured, when string) string {
	return text(statefulSet, "spec", "persistentVolumeClaimRetentionPolicy", when)
}

func (w Write) stoppedPods() int {
	switch ref := w.ref(); {
	case !ref.IsWorkload():
		return 0
	case w.cascades() && ref.Kind == "Pod":
		if phase := text(w.Live, "status", "phase"); phase == "Succeeded" || phase == "Failed" {
			return 0
		}
		return 1
	case w.cascades() && ref.Kind == "CronJob":
		running, _, _ := unstructured.NestedSlice(w.Live.Object, "status", "active")
		return len(running)
	case w.cascades():
		return int(count(w.Live, "status", "replicas") + count(w.Live, "status", "currentNumberScheduled") + count(w.Live, "status", "active"))
	case w.After == nil:
		return 0
	case ref.Kind == "Job":
		allowed, set := valueAt(w.After, "spec", "parallelism").(int64)
		if !set {
			allowed = 1
		}
		if suspended, _, _ := unstructured.NestedBool(w.After.Object, "spec", "suspend"); suspended {
			allowed = 0
		}
		return int(max(0, count(w.Live, "status", "active")-allowed))
	case ref.IsStatefulSet():
		return len(w.droppedOrdinals())
	}
	return int(max(0, replicas(w.Live)-replicas(w.After)))
}

// tightens reports whether an update gives a limit to an object that had none, or a higher one.
func (w Write) tightens(field string) bool {
	if w.After == nil || w.Deletes || !w.ref().IsWorkload() {
		return false
	}
	limit, set := valueAt(w.After, "spec", field).(int64)
	had, was := valueAt(w.Live, "spec", field).(int64)
	return set && (!was || limit < had)
}

// expires reports whether an update has Kubernetes delete a Job, or some of the Jobs or ReplicaSets that a workload keeps as its history.
func (w Write) expires() bool {
	return slices.ContainsFunc([]string{"ttlSecondsAfterFinished", "successfulJobsHistoryLimit", "failedJobsHistoryLimit", "revisionHistoryLimit"}, w.tightens)
}

// retired returns what Kubernetes deletes sooner or later because of an update: the pods that it ends, and the history that it pushes out.
func (g Graph) retired(w Write) []Object {
	var roots []Object
	if w.endsPods() {
		roots = g.endedPods(w)
	}
	if w.expires() && w.ref().Kind == "Job" {
		return append(roots, Object{Ref: w.ref(), UID: w.Live.GetUID()})
	}
	for _, o := range g.Objects {
		isHistory := o.Kind == "ReplicaSet" || o.Kind == "Job"
		if isHistory && (w.expires() || w.rolls()) && slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool { return owner.UID == w.Live.GetUID() }) {
			roots = append(roots, o)
		}
	}
	return roots
}

// scalesCustomResource reports whether an operator is asked for fewer replicas, which it may pass on to a StatefulSet.
func (w Write) scalesCustomResource() bool {
	return w.After != nil && !w.ref().IsBuiltIn() && replicas(w.After) < count(w.Live, "spec", "replicas")
}

// droppedOrdinals returns the pods that a StatefulSet has, or is still ending, and would no longer want.
func (w Write) droppedOrdinals() []int64 {
	if w.After == nil || !w.ref().IsStatefulSet() {
		return nil
	}
	return outside(w.Live, count(w.After, "spec", "ordinals", "start"), replicas(w.After))
}

func outside(statefulSet *unstructured.Unstructured, start, wanted int64) []int64 {
	var ordinals []int64
	for i := range max(replicas(statefulSet), count(statefulSet, "status", "replicas")) {
		if ordinal := count(statefulSet, "spec", "ordinals", "start") + i; isOutside(ordinal, start, wanted) {
			ordinals = append(ordinals, ordinal)
		}
	}
	return ordinals
}

func isOutside(ordinal, start, wanted int64) bool { return ordinal < start || ordinal >= start+wanted }

// OrdinalOf returns the pod of a StatefulSet that a name stands for, if any.
func OrdinalOf(statefulSet *unstructured.Unstructured, pod string) (int64, bool) {
	suffix, named := strings.CutPrefix(pod, statefulSet.GetName()+"-")
	ordinal, err := strconv.ParseInt(suffix, 10, 32)
	return ordinal, named && err == nil && ordinal >= 0
}

// claimsOf returns the claims that a retention policy deletes. Their owner references say so only later.
func (g Graph) claimsOf(w Write) []Object {
	var claims []Object
	add := func(statefulSet *unstructured.Unstructured, goes func(ordinal int64) bool) {
		for _, o := range g.Objects {
			if _, ordinal, ok := ClaimOf(statefulSet, o.Name); ok && o.Kind == "PersistentVolumeClaim" && o.Namespace == statefulSet.GetNamespace() && goes(ordinal) {
				claims = append(claims, o)
			}
		}
	}
	among := func(ordinals []int64) func(int64) bool {
		return func(ordinal int64) bool { return slices.Contains(ordinals, ordinal) }
	}
	switch {
	case w.scalesCustomResource():
		for _, owned := range g.StatefulSets {
			if (retention(owned, "whenScaled") == "Delete" || retention(w.After, "whenScaled") == "Delete") &&
				slices.ContainsFunc(owned.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == w.Live.GetUID() }) {
				add(owned, among(outside(owned, count(owned, "spec", "ordinals", "start"), replicas(w.After))))
			}
		}
	case !w.ref().IsStatefulSet():
	case w.cascades() && retention(w.Live, "whenDeleted") == "Delete":
		add(w.Live, func(int64) bool { return true })
	case !w.cascades() && retention(w.After, "whenScaled") == "Delete":
		add(w.Live, among(w.droppedOrdinals()))
	}
	return claims
}

// claimsOfOrphans returns the claims that a new StatefulSet deletes when it takes up pods which have no owner,
// and scales them down. Seeing either no such pod or no such claim is enough to know that there are none.
func (g Graph) claimsOfOrphans(statefulSet *unstructured.Unstructured) (claims []Object, unseen []string) {
	start := count(statefulSet, "spec", "ordinals", "start")
	surplus := func(ordinal int64) bool { return isOutside(ordinal, start, replicas(statefulSet)) }
	orphans := map[int64]bool{}
	for _, o := range g.Objects {
		if ordinal, named := OrdinalOf(statefulSet, o.Name); named && o.IsCore("Pod") && surplus(ordinal) &&
			metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: o.Owners}) == nil {
			orphans[ordinal] = true
		}
	}
	anyPod := slices.Contains(g.Unlisted, schema.GroupKind{Kind: "Pod"})
	for _, o := range g.Objects {
		if _, ordinal, ok := ClaimOf(statefulSet, o.Name); ok && o.IsCore("PersistentVolumeClaim") && (orphans[ordinal] || anyPod && surplus(ordinal)) {
			claims = append(claims, o)
		}
	}
	switch {
	case g.lacksClaims() && (anyPod || len(orphans) > 0):
		return nil, []string{"claims cannot be listed"}
	case anyPod && len(claims) > 0:
		return nil, []string{"pods cannot be listed"}
	}
	return claims, nil
}

// ClaimOf returns the claim template and the pod of a StatefulSet that a claim's name stands for, if any.
func ClaimOf(statefulSet *unstructured.Unstructured, claim string) (template string, ordinal int64, ok bool) {
	templates, _, _ := unstructured.NestedFieldNoCopy(statefulSet.Object, "spec", "volumeClaimTemplates")
	list, _ := templates.([]any)
	for _, item := range list {
		object, _ := item.(map[string]any)
		template, _, _ = unstructured.NestedString(object, "metadata", "name")
		if pod, found := strings.CutPrefix(claim, template+"-"); found {
			if ordinal, named := OrdinalOf(statefulSet, pod); named {
				return template, ordinal, true
			}
		}
	}
	return "", 0, false
}
