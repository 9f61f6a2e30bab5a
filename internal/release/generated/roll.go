package generated

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// rollAnnotation counts, on a pod template, how often a value that the pods read was regenerated.
const rollAnnotation = "davit.dev/regenerated"

func rolls(ref release.Ref) bool { return ref.Group == "apps" && ref.IsWorkload() }

// NewWorkloads returns the workloads of a Release with charts that the last one lacks, so that only the cluster can have their counts.
func NewWorkloads(rel, last *release.Release) []release.Ref {
	if !slices.ContainsFunc(rel.Components, func(c release.Component) bool { return c.Chart != nil }) {
		return nil
	}
	before := Objects(last)
	return slices.DeleteFunc(slices.Collect(maps.Keys(Objects(rel))), func(ref release.Ref) bool { return !rolls(ref) || ref.Name == "" || before[ref] != nil })
}

// Roll changes the pod template of each workload that reads one of some keys of Secrets and ConfigMaps, so that
// its pods start again. The others keep what the last Release had there, or else what is running, so that theirs do not.
func Roll(rel, last *release.Release, running map[release.Ref]*unstructured.Unstructured, regenerated []release.Place) {
	path := []string{"spec", "template", "metadata", "annotations"}
	before := Objects(last)
	maps.Copy(before, running)
	regenerated = withCopies(regenerated, Objects(rel))
	for ref, workload := range Objects(rel) {
		if !rolls(ref) {
			continue
		}
		count := 0
		if before[ref] != nil {
			text, _, _ := unstructured.NestedString(before[ref].Object, append(path, rollAnnotation)...)
			count, _ = strconv.Atoi(text) // Most have none.
		}
		if slices.ContainsFunc(regenerated, func(read release.Place) bool { return read.Object.Namespace == ref.Namespace && reads(workload, read) }) {
			count++
		}
		if count == 0 {
			continue
		}
		if annotations, _, _ := unstructured.NestedFieldNoCopy(workload.Object, path...); annotations == nil {
			_ = unstructured.SetNestedMap(workload.Object, map[string]any{}, path...) // The server refuses a template with no metadata.
		}
		_ = unstructured.SetNestedField(workload.Object, strconv.Itoa(count), append(path, rollAnnotation)...)
	}
}

// withCopies adds the keys that have one of some values by looking it up.
func withCopies(regenerated []release.Place, objects map[release.Ref]*unstructured.Unstructured) []release.Place {
	all := slices.Clone(regenerated)
	for ref, object := range objects {
		if len(regenerated) == 0 || !HasKeys(ref) {
			continue
		}
		for path, field := range FieldsOf(object) {
			if slices.ContainsFunc(regenerated, func(p release.Place) bool {
				return len(p.Text) >= Distinctive && strings.Contains(field.Text, string(p.Text))
			}) {
				all = append(all, release.Place{Object: ref, Path: path})
			}
		}
	}
	return all
}

// reads reports whether a workload's pods have a key of a Secret or a ConfigMap in a variable or a volume.
func reads(workload *unstructured.Unstructured, place release.Place) bool {
	key, isKey := KeyOf(place.Path)
	sources := []string{".secretKeyRef", ".secretRef", ".secret"}
	if !place.Object.IsCore("Secret") {
		sources = []string{".configMapKeyRef", ".configMapRef", ".configMap"}
	}
	fields := FieldsOf(workload)
	for path, field := range fields {
		source := strings.TrimSuffix(strings.TrimSuffix(path, ".name"), ".secretName")
		if !isKey || source == path || field.Text != place.Object.Name || !slices.ContainsFunc(sources, func(s string) bool { return strings.HasSuffix(source, s) }) {
			continue
		}
		var chosen []string
		for other, field := range fields {
			if strings.HasPrefix(other, source+".") && strings.HasSuffix(other, ".key") {
				chosen = append(chosen, field.Text)
			}
		}
		if len(chosen) == 0 || slices.Contains(chosen, key) {
			return true
		}
	}
	return false
}
