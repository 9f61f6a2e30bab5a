package fields

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/release"
)

// podPaths is where the kinds of workload have their pods' spec.
var podPaths = [][]string{{"spec"}, {"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}

// PodSpecs returns the parts of a workload that may be its pods' spec.
func PodSpecs(workload *unstructured.Unstructured) []map[string]any {
	specs := make([]map[string]any, len(podPaths))
	for i, path := range podPaths {
		specs[i] = mapAt(workload.Object, path...)
	}
	return specs
}

// podLists calls visit for each list of a workload's pods in which Kubernetes accepts repeats, and a
// server-side apply does not. have is the parent's counterpart in live, and at is the list's place there.
func podLists(workload, live map[string]any, root cursor, visit func(want, have map[string]any, field string, at cursor, tidy func([]any) []any)) {
	for _, path := range podPaths {
		pod, livePod, at := mapAt(workload, path...), mapAt(live, path...), root
		for _, name := range path {
			at = at.field(name)
		}
		visit(pod, livePod, "imagePullSecrets", at.field("imagePullSecrets"), withoutRepeats)
		visit(pod, livePod, "hostAliases", at.field("hostAliases"), onePerAddress)
		for _, kind := range []string{"containers", "initContainers"} {
			containers, _ := pod[kind].([]any)
			existing, _ := livePod[kind].([]any)
			for i, item := range containers {
				want, _ := item.(map[string]any)
				have, _ := counterpart(existing, item, i).(map[string]any)
				at := at.field(kind).item(listKeys{"name"}, item, i)
				visit(want, have, "env", at.field("env"), lastOfEachName)
				visit(want, have, "ports", at.field("ports"), withoutRepeats)
			}
		}
	}
}

// TidyPods removes the repeats from a workload, so that it can be applied.
func TidyPods(workload *unstructured.Unstructured) {
	workload.Object["spec"] = runtime.DeepCopyJSONValue(workload.Object["spec"])
	podLists(workload.Object, nil, cursor{}, func(want, _ map[string]any, field string, _ cursor, tidy func([]any) []any) {
		if list, _ := want[field].([]any); len(list) > 1 {
			want[field] = tidy(list)
		}
	})
}

// repeats leaves a list that an earlier installer wrote with repeats, for as long as it means
// what the manifest's does. Tidying it would restart the pods for nothing.
func (y *yielder) repeats() {
	if !release.RefOf(y.Manifest).IsWorkload() {
		return
	}
	podLists(y.Manifest.Object, y.live.Object, y.root(), func(want, have map[string]any, field string, at cursor, tidy func([]any) []any) {
		if list, _ := have[field].([]any); len(list) > 1 && want[field] != nil {
			copied, _ := runtime.DeepCopyJSONValue(list).([]any)
			if tidied := tidy(copied); len(tidied) < len(list) && meansTheSame(want[field], tidied) && !at.ownedBy(applier) {
				y.omit(want, have, field)
			}
		}
	})
}

// meansTheSame allows for the server's defaults, but not for a value that the manifest has dropped.
func meansTheSame(want any, have []any) bool {
	wanted, _ := want.([]any)
	return slices.EqualFunc(wanted, have, func(want, have any) bool {
		a, _ := want.(map[string]any)
		b, _ := have.(map[string]any)
		return within(a, b) && !slices.ContainsFunc(keysOf(b, nil), func(key string) bool { return a[key] == nil && key != "protocol" })
	})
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

// onePerAddress joins the host names of the aliases that have one address.
func onePerAddress(aliases []any) []any {
	var kept []any
	first := map[string]map[string]any{}
	for _, item := range aliases {
		alias, _ := item.(map[string]any)
		address, _ := alias["ip"].(string)
		if first[address] == nil {
			kept, first[address] = append(kept, item), alias
			continue
		}
		names, _ := first[address]["hostnames"].([]any)
		more, _ := alias["hostnames"].([]any)
		first[address]["hostnames"] = slices.Concat(names, more)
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
