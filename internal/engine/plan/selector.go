package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// followPods takes from each Service's selector the labels that others have added to it, and that its pods
// have now and will not have after the run. Kept, they would leave the Service with no endpoints.
func (d *Draft) followPods() {
	for o := range d.objects {
		if !o.IsCore("Service") || o.live == nil {
			continue
		}
		wanted, existing := textsAt(o.Manifest, "spec", "selector"), textsAt(o.live, "spec", "selector")
		if len(wanted) == 0 || maps.Equal(wanted, existing) {
			continue
		}
		selects := func(selector labels.Set, workload *unstructured.Unstructured) bool {
			return workload != nil && workload.GetNamespace() == o.Namespace && selector.AsSelector().Matches(podLabelsOf(workload))
		}
		var coming []labels.Set
		for other := range d.objects {
			if after := cmp.Or(other.write.After, other.live, other.Manifest); selects(wanted, after) {
				coming = append(coming, podLabelsOf(after))
			}
		}
		if len(coming) == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(d.state.Live)), func(live *unstructured.Unstructured) bool { return selects(existing, live) }) {
			continue
		}
		for key, value := range existing {
			if !slices.ContainsFunc(coming, func(pods labels.Set) bool { return pods[key] == value }) {
				o.Policy.Fading = append(o.Policy.Fading, key+"="+value)
			}
		}
		o.decide()
	}
}

func podLabelsOf(workload *unstructured.Unstructured) labels.Set {
	return textsAt(workload, "spec", "template", "metadata", "labels")
}

func textsAt(u *unstructured.Unstructured, path ...string) labels.Set {
	texts, _, _ := unstructured.NestedStringMap(u.Object, path...)
	return texts
}
