package fields

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// StoppedAnnotation stores the replica count of a workload that davit has scaled
// to zero for a migration, so that any later run can start it again. On a webhook
// configuration it only says that the next run must apply it.
const StoppedAnnotation = "davit.dev/stopped-replicas"

// PlaceholderCABundle is the newline, in base64, that generators leave for an injector to replace.
const PlaceholderCABundle = "Cg=="

// Policy is what Yield cannot see in the object.
type Policy struct {
	// Autoscaled means that the object has an autoscaler, and Unscaled that it is known to have none of Kubernetes' own.
	Autoscaled, Unscaled bool
	// OwnCA means that davit issues the certificate behind its CA bundles.
	OwnCA bool
	// KeepsEdits means that an edited key of a ConfigMap or a Secret stays until the source changes that key.
	KeepsEdits bool
	// Fading is the labels, as KEY=VALUE, that a Service's pods lose in this run. Its selector keeps none of them.
	Fading []string
}

// Yielded is a manifest without the fields that others run.
type Yielded struct {
	Manifest *unstructured.Unstructured
	// Left is those of them that it would have set to another value.
	Left []Left
	// Displaced is the keys of a ConfigMap or a Secret in which it overwrites what someone else wrote.
	Displaced []Key
	// regrown means that it changes a selector to which others have added.
	regrown bool
}

// Left is a field that the manifest sets to one value, and someone else to another.
type Left struct {
	Field   string
	Manager string
}

// Yield takes from a manifest the fields that others run: replicas, CA bundles, a webhook's
// failurePolicy, the size of a grown claim and a filled placeholder. Where the install is the last
// owner of such a field it keeps the live value, because letting go would reset it.
func (o Owners) Yield(manifest *unstructured.Unstructured, policy Policy) Yielded {
	return o.yield(manifest, policy, false)
}

// yield with fill set gives those fields their live values, and does not leave them out.
func (o Owners) yield(manifest *unstructured.Unstructured, policy Policy, fill bool) Yielded {
	y := yielder{Owners: o, fill: fill, policy: policy}
	kind := manifest.GetKind()
	if kind == "CustomResourceDefinition" {
		// Its versions are megabytes, and are only read.
		y.Manifest = wrap(maps.Clone(manifest.Object))
		if conversion := mapAt(manifest.Object, "spec", "conversion"); conversion != nil {
			spec := maps.Clone(mapAt(manifest.Object, "spec"))
			spec["conversion"], y.Manifest.Object["spec"] = wrap(conversion).DeepCopy().Object, spec
			path := []string{"spec", "conversion", "webhook", "clientConfig"}
			y.caBundle(mapAt(y.Manifest.Object, path...), mapAt(o.live.Object, path...), "spec", "conversion", "webhook", "clientConfig")
		}
		y.noteEditedVersions(manifest)
		return y.Yielded
	}
	y.Manifest = manifest.DeepCopy()
	spec := mapAt(y.Manifest.Object, "spec")
	if kind == "PersistentVolume" {
		FollowClaim(y.Manifest, o.live)
		if spec != nil && spec["claimRef"] == nil && mapAt(o.live.Object, "status")["phase"] == "Bound" && y.root().field("spec").field("claimRef").wasSet() {
			// The binding is Kubernetes' own, although an export once repeated it.
			spec["claimRef"] = mapAt(o.live.Object, "spec", "claimRef")
		}
	}
	switch {
	case hasValues(manifest):
		y.values()
	case kind == "APIService":
		y.caBundle(spec, mapAt(o.live.Object, "spec"), "spec")
	case strings.HasSuffix(kind, "WebhookConfiguration"):
		y.webhooks()
	case kind == "ClusterRole" && manifest.Object["aggregationRule"] != nil:
		y.omit(y.Manifest.Object, o.live.Object, "rules")
	case kind == "PersistentVolume" && spec != nil && mapAt(o.live.Object, "spec")["persistentVolumeReclaimPolicy"] == "Retain":
		// Someone may be rescuing its data.
		y.leave(spec, mapAt(o.live.Object, "spec"), fieldpath.MakePathOrDie("spec", "persistentVolumeReclaimPolicy"), true)
	case kind == "PersistentVolumeClaim":
		y.size(mapAt(spec, "resources", "requests"))
	case mapAt(o.live.Object, "spec")["replicas"] != nil && spec != nil:
		y.replicas(spec)
	}
	if spec != nil {
		y.repeats()
		y.selectors(spec, mapAt(o.live.Object, "spec"), o.root().field("spec"))
	}
	if len(o.Priors) > 0 && !o.Exclusive() {
		y.wholes(y.Manifest.Object, o.live.Object, o.root())
	}
	dropNulls(y.Manifest.Object, o.live.Object)
	return y.Yielded
}

type yielder struct {
	Owners
	Yielded
	policy Policy
	fill   bool
}

// noteEditedVersions says that someone has added to a CRD's versions, which stay so until the source changes the CRD.
func (y *yielder) noteEditedVersions(manifest *unstructured.Unstructured) {
	path := fieldpath.MakePathOrDie("spec", "versions")
	if !y.EditedByHand() || !slices.Contains(y.Priors, manifest) || y.installOwns(path) {
		return
	}
	if editors := y.others(path); len(editors) > 0 && within(mapAt(manifest.Object, "spec")["versions"], mapAt(y.live.Object, "spec")["versions"]) {
		y.Left = append(y.Left, Left{Field: "spec.versions", Manager: editors[0].Manager})
	}
}

func (y *yielder) replicas(spec map[string]any) {
	path, live := fieldpath.MakePathOrDie("spec", "replicas"), mapAt(y.live.Object, "spec")
	before, err := strconv.ParseInt(y.live.GetAnnotations()[StoppedAnnotation], 10, 32)
	switch stopped := err == nil; {
	case stopped && (spec["replicas"] == nil || y.policy.Autoscaled):
		spec["replicas"] = before
	case stopped:
	case spec["replicas"] == int64(0) && y.changed(path, int64(0)):
		// An autoscaler leaves a workload that is scaled to zero, so this is how a source stops one.
	case spec["replicas"] != nil && y.policy.Unscaled && slices.ContainsFunc(y.others(path), isAutoscaler):
	case spec["replicas"] == nil && live["replicas"] == int64(0) && (y.installOwns(path) || y.priorAt(path).asPrior(int64(0))):
		// The zero that has left the source goes like any field, or the workload would stay down.
	case y.leave(spec, live, path, y.policy.Autoscaled):
	case spec["replicas"] == nil && (y.fill || y.installOwns(path)):
		spec["replicas"] = live["replicas"]
		if live["replicas"] != int64(1) && !y.policy.Autoscaled && (len(y.Priors) == 0 || len(y.priorAt(path).priors) > 0) {
			y.Left = append(y.Left, Left{Field: "spec.replicas", Manager: "an earlier revision"})
		}
	case spec["replicas"] == nil && live["replicas"] == int64(0) && live["template"] != nil:
		y.Left = append(y.Left, Left{Field: "spec.replicas", Manager: "a scale to zero"})
	}
}

func isAutoscaler(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kube-controller-manager"
}

// OthersScaled reports whether someone else has set the replicas.
func (o Owners) OthersScaled() bool {
	return len(o.others(fieldpath.MakePathOrDie("spec", "replicas"))) > 0
}

// size keeps what a claim has grown to, since none can shrink.
func (y *yielder) size(requests map[string]any) {
	path, live := fieldpath.MakePathOrDie("spec", "resources", "requests", "storage"), mapAt(y.live.Object, "spec", "resources", "requests")
	wanted, ok := Quantity(requests["storage"])
	if size, known := Quantity(live["storage"]); ok && known && size.Cmp(wanted) > 0 && !y.leave(requests, live, path, true) {
		y.Left = append(y.Left, Left{Field: "spec.resources.requests.storage", Manager: "an earlier revision"})
		requests["storage"] = live["storage"]
	}
}

func (y *yielder) webhooks() {
	wanted, _ := y.Manifest.Object["webhooks"].([]any)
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
		y.caBundle(mapAt(want, "clientConfig"), mapAt(have, "clientConfig"), "webhooks", key, "clientConfig")
	}
}

func (y *yielder) caBundle(want, have map[string]any, parent ...any) {
	if want == nil || have["caBundle"] == nil || y.policy.OwnCA {
		return
	}
	path := fieldpath.MakePathOrDie(append(parent, "caBundle")...)
	unset := want["caBundle"] == nil || want["caBundle"] == "" || want["caBundle"] == PlaceholderCABundle
	if unset {
		delete(want, "caBundle")
	}
	if !y.leave(want, have, path, unset) && unset && (y.fill || y.installOwns(path)) {
		want["caBundle"] = have["caBundle"]
	}
}

// leave takes the path's last field from want if a controller runs it, or with
// anyone set, if anyone else owns it.
func (y *yielder) leave(want, have map[string]any, path fieldpath.Path, anyone bool) bool {
	field, owners := *path[len(path)-1].FieldName, y.others(path)
	i := slices.IndexFunc(owners, func(entry metav1.ManagedFieldsEntry) bool {
		return anyone || !byHand(entry.Manager) && (!wroteMore(entry) || y.changed(path, have[field]))
	})
	if i < 0 {
		return false
	}
	if want[field] != nil && !reflect.DeepEqual(want[field], have[field]) {
		y.Left = append(y.Left, Left{Field: strings.TrimPrefix(path.String(), "."), Manager: owners[i].Manager})
	}
	y.omit(want, have, field)
	return true
}

func (y *yielder) omit(want, have map[string]any, field string) {
	if delete(want, field); y.fill && have[field] != nil {
		want[field] = have[field]
	}
}

// wroteMore tells an installer or a restoring tool, which owns a field because it wrote the object, from a controller.
func wroteMore(entry metav1.ManagedFieldsEntry) (more bool) {
	setOf(entry).Leaves().Iterate(func(path fieldpath.Path) {
		first, last := ptr.Deref(path[0].FieldName, ""), ptr.Deref(path[len(path)-1].FieldName, "")
		more = more || first != "metadata" && !slices.Contains([]string{"name", "replicas", "caBundle", "failurePolicy"}, last)
	})
	return more
}

// changed reports whether a value is known to be other than the install set it.
func (y *yielder) changed(path fieldpath.Path, value any) bool {
	at := y.priorAt(path)
	return len(at.priors) > 0 && !at.asPrior(value)
}

func (y *yielder) priorAt(path fieldpath.Path) cursor {
	at := cursor{}
	for _, prior := range y.Priors {
		at.priors = append(at.priors, prior.Object)
	}
	for _, element := range path {
		if element.FieldName != nil {
			at = at.field(*element.FieldName)
		} else {
			at = at.item(listKeys{"name"}, map[string]any{"name": (*element.Key)[0].Value.Unstructured()}, 0)
		}
	}
	return at
}

// dropNulls makes a key that a template left empty mean "not set". Applied, it would erase anyone's value.
func dropNulls(want, live any) {
	switch want := want.(type) {
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range want {
			if value == nil && have[key] != nil {
				delete(want, key)
			}
			dropNulls(value, have[key])
		}
	case []any:
		have, _ := live.([]any)
		for i, item := range want {
			dropNulls(item, counterpart(have, item, i))
		}
	}
}

// counterpart returns the element of a list that has an item's name or, for one with none, its index.
func counterpart(list []any, item any, index int) any {
	if name := nameOf(item); name != "" {
		index = slices.IndexFunc(list, func(other any) bool { return nameOf(other) == name })
	}
	if index < 0 || index >= len(list) {
		return nil
	}
	return list[index]
}
