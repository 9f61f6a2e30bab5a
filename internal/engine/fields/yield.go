package fields

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// StoppedAnnotation holds the replica count of a workload that davit has scaled
// to zero for a migration, so that any later run can start it again. On a webhook
// configuration it only says that the next run must apply it.
const StoppedAnnotation = "davit.dev/stopped-replicas"

// PlaceholderCABundle is the newline, in base64, that generators leave for an injector to replace.
const PlaceholderCABundle = "Cg=="

// Policy is what Yield cannot see in the object.
type Policy struct {
	// Autoscaled means that the Release has an autoscaler for the object.
	Autoscaled bool
	// OwnCA means that davit issues the certificate behind its CA bundles.
	OwnCA bool
}

// Yielded is a field that the manifest sets to one value and a controller to another.
type Yielded struct {
	Field   string
	Manager string
}

// Yield returns the manifest without the fields that other controllers run:
// replicas, CA bundles and a webhook's failurePolicy. Where the applier is the
// last owner of a count or a bundle that the manifest no longer sets, it keeps
// the live value, because letting go would reset it.
func (o Owners) Yield(manifest *unstructured.Unstructured, policy Policy) (*unstructured.Unstructured, []Yielded) {
	y := yielder{Owners: o}
	switch kind := manifest.GetKind(); {
	case kind == "CustomResourceDefinition":
		if path := []string{"spec", "conversion", "webhook", "clientConfig"}; mapAt(manifest.Object, path...) != nil && !policy.OwnCA {
			manifest = manifest.DeepCopy()
			y.caBundle(mapAt(manifest.Object, path...), mapAt(o.live.Object, path...), "spec", "conversion", "webhook", "clientConfig")
		}
	case kind == "APIService" && !policy.OwnCA:
		manifest = manifest.DeepCopy()
		y.caBundle(mapAt(manifest.Object, "spec"), mapAt(o.live.Object, "spec"), "spec")
	case strings.HasSuffix(kind, "WebhookConfiguration"):
		manifest = manifest.DeepCopy()
		y.webhooks(manifest, policy)
	case kind == "ClusterRole" && manifest.Object["aggregationRule"] != nil:
		manifest = manifest.DeepCopy()
		delete(manifest.Object, "rules")
	case mapAt(o.live.Object, "spec")["replicas"] != nil && mapAt(manifest.Object, "spec") != nil:
		manifest = manifest.DeepCopy()
		y.replicas(mapAt(manifest.Object, "spec"), policy)
	}
	return manifest, y.yielded
}

type yielder struct {
	Owners
	yielded []Yielded
}

func (y *yielder) replicas(spec map[string]any, policy Policy) {
	path, live := fieldpath.MakePathOrDie("spec", "replicas"), mapAt(y.live.Object, "spec")
	before, err := strconv.ParseInt(y.live.GetAnnotations()[StoppedAnnotation], 10, 32)
	switch stopped := err == nil; {
	case stopped && (spec["replicas"] == nil || policy.Autoscaled):
		spec["replicas"] = before
	case stopped:
	case y.leave(spec, live, path, policy.Autoscaled):
	case spec["replicas"] == nil && y.applierOwns(path):
		spec["replicas"] = live["replicas"]
	}
}

func (y *yielder) webhooks(manifest *unstructured.Unstructured, policy Policy) {
	wanted, _ := manifest.Object["webhooks"].([]any)
	existing, _ := y.live.Object["webhooks"].([]any)
	for _, item := range wanted {
		want, _ := item.(map[string]any)
		name, _ := want["name"].(string)
		i := slices.IndexFunc(existing, func(have any) bool { return nameOf(have) == name })
		if i < 0 {
			continue
		}
		have, _ := existing[i].(map[string]any)
		key := fieldpath.KeyByFields("name", name)
		y.leave(want, have, fieldpath.MakePathOrDie("webhooks", key, "failurePolicy"), false)
		if !policy.OwnCA {
			y.caBundle(mapAt(want, "clientConfig"), mapAt(have, "clientConfig"), "webhooks", key, "clientConfig")
		}
	}
}

func (y *yielder) caBundle(want, have map[string]any, parent ...any) {
	if want == nil || have["caBundle"] == nil {
		return
	}
	path := fieldpath.MakePathOrDie(append(parent, "caBundle")...)
	unset := want["caBundle"] == nil || want["caBundle"] == "" || want["caBundle"] == PlaceholderCABundle
	if unset {
		delete(want, "caBundle")
	}
	if !y.leave(want, have, path, unset) && unset && y.applierOwns(path) {
		want["caBundle"] = have["caBundle"]
	}
}

// leave drops the path's last field from want if a controller owns it, or with
// anyone set, if anyone else does.
func (y *yielder) leave(want, have map[string]any, path fieldpath.Path, anyone bool) bool {
	managers := y.others(path)
	i := slices.IndexFunc(managers, func(manager string) bool { return anyone || !byHand(manager) })
	if i < 0 {
		return false
	}
	field := *path[len(path)-1].FieldName
	if want[field] != nil && !reflect.DeepEqual(want[field], have[field]) {
		y.yielded = append(y.yielded, Yielded{Field: strings.TrimPrefix(path.String(), "."), Manager: managers[i]})
	}
	delete(want, field)
	return true
}

func mapAt(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

func nameOf(item any) string {
	object, _ := item.(map[string]any)
	name, _ := object["name"].(string)
	return name
}
