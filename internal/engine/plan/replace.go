package plan

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/release"
)

// replace decides on an object that can change only by being deleted and created again.
// Unasked, that is done only where it stops no pod of a user's and loses nothing.
func (d *Draft) replace(o *object, refusal string) {
	o.row.Action, o.row.Note = Replace, "a field that cannot be changed differs"
	o.row.Diff = slices.DeleteFunc(fields.Diff(o.live, o.write.After), func(diff fields.Difference) bool {
		// With no result from the server, what the manifest lacks may be a default.
		return diff.To == nil && !slices.Contains(o.write.Removed, diff.Path)
	})
	o.noteOverwritten(o.write.After)
	_, binds := roleOf(o.live)
	finished := ready.Completed(o.live)
	switch {
	case o.IsStatefulSet() && holdsBackPods(o.live, o.write.After):
		d.note(ImmutableField.On(o.String(), "it must be made again, and would then forget which pods its partition keeps on the old template").
			WithFix("Change the pod template in one run and the immutable field in another, with no rollout under way.").Or("Or add %s, to delete it and create it again%s.", ImmutableField.Allow(o.String()), costOfReplacing(o.Ref)))
	case o.IsStatefulSet() && canAdoptPods(o.live, o.write.After):
		o.orphans = true
	case binds && o.IsBuiltIn(), o.disposable:
	case (o.Group == "batch" && o.Kind == "Job" || o.IsCore("Pod")) && (finished.Ready || finished.Failed):
	case o.Group == "apps" && o.Kind == "Deployment" && o.format == release.FormatBundle && (release.MarkOf(o.live).Package != "" || release.MadeByOLM(o.live)):
		// It is the operator's own, and not one that is only being taken over.
	default:
		d.note(ImmutableField.On(o.String(), "%s", refusal).
			WithFix("Keep the old value.").Or("Or add %s, to delete it and create it again%s.", ImmutableField.Allow(o.String()), costOfReplacing(o.Ref)))
	}
}

// showSuccessor makes the row's diff that of the spec which the server would store.
func (o *object) showSuccessor(successor *unstructured.Unstructured) {
	if successor != nil {
		after := withOwnMetadata(o.write.After)
		after.Object["spec"] = successor.Object["spec"]
		o.row.Diff = fields.Diff(o.live, after)
	}
}

// keepPullPolicies spares pods a restart. The server chose the policy by the image's tag at the time, and might choose another now.
func keepPullPolicies(former, successor *unstructured.Unstructured) {
	for _, list := range []string{"containers", "initContainers"} {
		for _, was := range itemsAt(former, "spec", "template", "spec", list) {
			for _, now := range itemsAt(successor, "spec", "template", "spec", list) {
				if text(now, "name") == text(was, "name") && text(now, "imagePullPolicy") == "" && text(was, "imagePullPolicy") != defaultPullPolicy(text(now, "image")) {
					now.Object["imagePullPolicy"] = text(was, "imagePullPolicy")
				}
			}
		}
	}
}

func isPullPolicy(field string) bool { return strings.HasSuffix(field, ".imagePullPolicy") }

func defaultPullPolicy(image string) string {
	name, _, pinned := strings.Cut(path.Base(image), "@")
	if strings.HasSuffix(name, ":latest") || !pinned && !strings.Contains(name, ":") {
		return "Always"
	}
	return "IfNotPresent"
}

func costOfReplacing(ref release.Ref) string {
	switch {
	case ref.IsWorkload():
		return ", which stops all its pods at once"
	case ref.IsCore("Service"):
		return ", which interrupts its traffic and changes its addresses"
	case !ref.IsBuiltIn():
		return "; its controller may then destroy what it made"
	}
	return ""
}

func valueAt(u *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	return value
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _ := valueAt(u, path...).(string)
	return value
}

// itemsAt returns the objects in a list.
func itemsAt(u *unstructured.Unstructured, path ...string) []*unstructured.Unstructured {
	list, _ := valueAt(u, path...).([]any)
	var items []*unstructured.Unstructured
	for _, item := range list {
		if object, ok := item.(map[string]any); ok {
			items = append(items, &unstructured.Unstructured{Object: object})
		}
	}
	return items
}

// holdsBackPods reports whether a StatefulSet's partition keeps some pods on an earlier template than its successor's.
func holdsBackPods(live, after *unstructured.Unstructured) bool {
	partition, _ := valueAt(after, "spec", "updateStrategy", "rollingUpdate", "partition").(int64)
	rolling := text(live, "status", "currentRevision") != text(live, "status", "updateRevision")
	return partition > 0 && (rolling || !hasTemplateOf(live, after))
}
