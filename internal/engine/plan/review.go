package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// review settles one object's row with the server's verdict on it.
func (d *Draft) review(o *object, answers Answers) {
	d.note(o.write.Findings...)
	if o.External {
		d.reviewExternal(o)
	}
	verdict := answers.Verdicts[o.Ref]
	if o.write.Manifest == nil {
		verdict = Verdict{}
	}
	for _, warning := range verdict.Warnings {
		d.note(ServerWarning.On(o.String(), "%s", warning))
	}
	switch {
	case o.live != nil && o.live.GetDeletionTimestamp() != nil && o.HoldsData():
		d.note(terminating(o.Ref))
	case o.live != nil && o.live.GetDeletionTimestamp() != nil:
		o.row.Action, o.row.Note = Replace, "it is being deleted"
	case verdict.Immutable && !o.HoldsData():
		d.replace(o, verdict, answers.Volumes)
	case verdict.Refusal != "":
		d.note(Rejected.On(o.String(), "%s", verdict.Refusal).
			WithFix("Correct the source, or the rights or policy that refuse it."))
	case ready.EndedBadly(o.live):
		o.row.Action, o.row.Note = Replace, "it failed, and is run again"
		d.note(GuardVolumes(o.live, "replacing", answers.Volumes)...)
	case verdict.Silence != "":
		d.note(NotPreviewed.On(o.String(), "%s", verdict.Silence).WithFix("The apply is retried until --timeout."))
	case verdict.Result != nil && o.live != nil:
		o.row.Diff = fields.Diff(o.live, verdict.Result)
		if o.row.Action == Update && len(o.write.Drift) > 0 && len(o.row.Diff) == 0 {
			// The server drops or rewrites those fields, so applying again would change nothing.
			o.write, o.row = Write{}, Change{}
		}
	}
}

func (d *Draft) replace(o *object, verdict Verdict, volumes []Volume) {
	o.row.Action, o.row.Note = Replace, "a field that cannot be changed differs"
	o.row.Diff = slices.DeleteFunc(fields.Diff(o.live, o.write.Manifest), func(diff fields.Difference) bool {
		// With no result from the server, what the manifest lacks may be a default.
		return diff.To == nil
	})
	if !o.IsBuiltIn() {
		d.note(ImmutableField.On(o.String(), "%s", verdict.Refusal).
			WithFix("Keep the old value, or delete and create it again with %s.", ImmutableField.Allow(o.Name)))
	}
	d.note(GuardVolumes(o.live, "replacing", volumes)...)
}

// GuardVolumes blocks the deletion of an object that PersistentVolumeClaims would follow.
func GuardVolumes(live *unstructured.Unstructured, doing string, volumes []Volume) finding.List {
	ref := release.RefOf(live)
	var defined schema.GroupKind
	if ref.IsCRD() {
		defined.Group, _, _ = unstructured.NestedString(live.Object, "spec", "group")
		defined.Kind, _, _ = unstructured.NestedString(live.Object, "spec", "names", "kind")
	}
	var lost []string
	for _, volume := range volumes {
		if slices.ContainsFunc(volume.Owners, func(owner metav1.OwnerReference) bool {
			return owner.UID == live.GetUID() || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == defined
		}) {
			lost = append(lost, volume.Namespace+"/"+volume.Name)
		}
	}
	slices.Sort(lost)
	policy, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	templates, _, _ := unstructured.NestedSlice(live.Object, "spec", "volumeClaimTemplates")
	switch {
	case len(lost) > 0:
		return finding.List{VolumesLost.On(ref.String(), "%s it would delete PersistentVolumeClaim %s, whose content no --backup holds", doing, prose.Some(lost, 3)).
			Discreetly("%s it would delete %s", doing, prose.Count(len(lost), "PersistentVolumeClaim")).
			WithFix("Save the data and delete the claims yourself, or remove their ownerReferences.")}
	case ref.Kind == "StatefulSet" && policy == "Delete" && len(templates) > 0:
		return finding.List{VolumesLost.On(ref.String(), "%s it would delete its PersistentVolumeClaims, whose content no --backup holds", doing).
			WithFix("Set spec.persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first.")}
	}
	return nil
}
