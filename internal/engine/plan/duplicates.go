package plan

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// tidyPods removes the repeats that Kubernetes accepts in a pod and that a server-side apply does not.
func tidyPods(workload *unstructured.Unstructured) {
	workload.Object["spec"] = runtime.DeepCopyJSONValue(workload.Object["spec"])
	for _, path := range [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}} {
		spec, _ := valueAt(workload, path...).(map[string]any)
		pod := &unstructured.Unstructured{Object: spec}
		edit(pod, "imagePullSecrets", withoutRepeats)
		for _, container := range slices.Concat(itemsAt(pod, "containers"), itemsAt(pod, "initContainers")) {
			edit(container, "env", lastOfEachName)
			edit(container, "ports", withoutRepeats)
		}
	}
}

func edit(object *unstructured.Unstructured, field string, change func([]any) []any) {
	if list, _ := object.Object[field].([]any); len(list) > 1 {
		object.Object[field] = change(list)
	}
}

func withoutRepeats(list []any) []any {
	var kept []any
	for _, item := range list {
		if !slices.ContainsFunc(kept, func(other any) bool { return reflect.DeepEqual(item, other) }) {
			kept = append(kept, item)
		}
	}
	return kept
}

// lastOfEachName keeps the variables that a container would get. One that refers to a dropped value has it written out.
func lastOfEachName(env []any) []any {
	field := func(item any, name string) string {
		variable, _ := item.(map[string]any)
		value, _ := variable[name].(string)
		return value
	}
	var kept []any
	for i, item := range env {
		name := field(item, "name")
		last := slices.IndexFunc(env[i+1:], func(later any) bool { return field(later, "name") == name })
		if last < 0 {
			kept = append(kept, item)
			continue
		}
		for _, later := range env[i+1 : i+last+2] {
			if variable, _ := later.(map[string]any); field(later, "value") != "" && field(item, "value") != "" {
				variable["value"] = strings.ReplaceAll(field(later, "value"), "$("+name+")", field(item, "value"))
			}
		}
	}
	return kept
}
