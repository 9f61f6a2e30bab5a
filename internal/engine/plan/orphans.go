package plan

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Orphans asks for the objects of one kind in a namespace that have no controller.
type Orphans struct {
	Resource        schema.GroupVersionResource
	Kind, Namespace string
}

// orphansFor returns where a workload that the run creates would find something to take for its own.
func (d *Draft) orphansFor(o *object) (Orphans, bool) {
	creates := o.write.Action == Create && o.Former == nil && !d.newNamespaces[o.Namespace] && !d.plan.Options.NoDryRuns
	if o.Group == "apps" && o.Kind == "Deployment" {
		return Orphans{appsv1.SchemeGroupVersion.WithResource("replicasets"), "ReplicaSet", o.Namespace}, creates
	}
	return Orphans{corev1.SchemeGroupVersion.WithResource("pods"), "Pod", o.Namespace}, creates && (o.Group == "apps" && o.IsWorkload() || o.IsCore("ReplicationController"))
}

// reviewOrphans treats as an adoption what a new workload's selector matches. Its controller would replace those pods with its own.
func (d *Draft) reviewOrphans(o *object, answers map[Orphans][]metav1.PartialObjectMetadata) {
	question, asked := d.orphansFor(o)
	if !asked || len(answers[question]) == 0 {
		return
	}
	selector := selectorOf(o.Manifest)
	var taken, foreign []string
	var running int64
	for _, orphan := range answers[question] {
		ordinal, numbered := effect.OrdinalOf(o.Manifest, orphan.Name)
		if !selector.Matches(labels.Set(orphan.Labels)) || o.IsStatefulSet() && !numbered {
			continue
		}
		taken, running = append(taken, orphan.Name), replicasWith(running, o.Manifest, orphan, ordinal)
		// An earlier workload of this name may have been deleted without its pods.
		own := orphan.GenerateName == o.Name+"-" || orphan.Name == o.Name+"-"+orphan.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if adopt := d.plan.Options.Adopt; !own && (adopt == nil || !adopt(question.objectOf(orphan))) {
			foreign = append(foreign, orphan.Name)
		}
	}
	if len(taken) > 0 {
		o.row.remark("takes over " + question.Kind + " " + prose.Some(taken, 3) + ", and replaces the pods that differ")
	}
	switch wanted, set := valueAt(o.Manifest, "spec", "replicas").(int64); {
	case set && wanted < running:
		o.row.remark("stops " + prose.Count(int(running-wanted), "pod"))
	case !set && running > 1 && o.Kind != "DaemonSet":
		o.replicas = running
		o.row.remark(fmt.Sprintf("keeps %d replicas", running))
	}
	if len(foreign) > 0 {
		d.note(NotAdopted.On(o.String(), "its selector matches %s %s, which nothing owns, and it would stop those pods", question.Kind, prose.Some(foreign, 3)).
			WithFix("Give it a selector of its own.").Or("To take them over, add %s.", remedy.Adopt))
	}
}

// replicasWith returns how many replicas a workload needs in order to keep one more orphan running.
func replicasWith(replicas int64, workload *unstructured.Unstructured, orphan metav1.PartialObjectMetadata, ordinal int64) int64 {
	switch workload.GetKind() {
	case "StatefulSet":
		start, _ := valueAt(workload, "spec", "ordinals", "start").(int64)
		return max(replicas, ordinal-start+1)
	case "Deployment":
		// An old ReplicaSet may give more than run now, which stops nothing.
		desired, _ := strconv.ParseInt(orphan.Annotations["deployment.kubernetes.io/desired-replicas"], 10, 32)
		return max(replicas, desired)
	}
	return replicas + 1
}

func (q Orphans) objectOf(orphan metav1.PartialObjectMetadata) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&orphan) // Metadata always converts.
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(q.Resource.GroupVersion().WithKind(q.Kind))
	return object
}

// selectorOf matches nothing for a selector that the server will refuse.
func selectorOf(workload *unstructured.Unstructured) labels.Selector {
	var given metav1.LabelSelector
	fields, _ := valueAt(workload, "spec", "selector").(map[string]any)
	if workload.GetKind() == "ReplicationController" {
		if len(fields) == 0 {
			fields, _ = valueAt(workload, "spec", "template", "metadata", "labels").(map[string]any)
		}
		fields = map[string]any{"matchLabels": fields}
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &given) == nil {
		if selector, err := metav1.LabelSelectorAsSelector(&given); err == nil && !selector.Empty() {
			return selector
		}
	}
	return labels.Nothing()
}

func (d *Draft) orphanQuestions() (all []Orphans) {
	for o := range d.objects {
		if question, asks := d.orphansFor(o); asks && !slices.Contains(all, question) {
			all = append(all, question)
		}
	}
	return all
}
