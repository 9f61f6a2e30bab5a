package effect

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The findings of an effect.
var (
	VolumesLost = finding.Define(finding.Definition{
		Code: "VolumesLost", Severity: finding.Blocking, LosesData: true,
		Meaning: "Deleting, replacing, rolling or scaling down an object would delete volumes, through owner references or a retention policy. No backup of davit's saves a volume's content.",
	})
	DependentsLost = finding.Define(finding.Definition{
		Code: "DependentsLost", Severity: finding.Blocking, LosesData: true,
		Meaning: "Deleting or replacing an object would have the garbage collector delete a Namespace or a CRD that it owns, with all that is in it, or an object that an install still wants.",
	})
	FieldLost = finding.Define(finding.Definition{
		Code: "FieldLost", Severity: finding.Blocking, LosesData: true,
		Meaning: "Writing an object would erase a value that someone else has set: the API version in the source lacks that field, or the server refuses the new manifest beside it.",
	})
	Terminating = finding.Define(finding.Definition{
		Code: "Terminating", Severity: finding.Blocking, Unwaivable: true,
		Meaning: "A CRD, namespace or volume that the install needs is being deleted, or a claim that only the pods which the run stops still keep.",
	})
	EffectUnknown = finding.Define(finding.Definition{
		Code: "EffectUnknown", Severity: finding.Blocking,
		Meaning: "davit cannot read what a deletion, a rollout or a scale-down might take along, usually for lack of a right. A warning where a backup lacks a kind that the server itself cannot list.",
	})
)

const listed = 3

// RetainFirst is the way to save a claim that is being deleted.
const RetainFirst = "To keep its data, set its volume's persistentVolumeReclaimPolicy to Retain first."

// LetClaimGo is the way past a claim that is being deleted, since nothing can undo that.
const LetClaimGo = RetainFirst + " Then delete the pods that use it, and wait until it is gone."

// Findings returns a blocking finding for all of an effect that is data, or may be.
func (e Effect) Findings() finding.List {
	var found finding.List
	object, doing := e.write.ref().String(), e.write.doing()
	var volumes, containers []release.Ref
	for _, o := range e.going {
		switch {
		case !o.IsData():
		case o.IsNamespace() || o.IsCRD():
			containers = append(containers, o.Ref)
		default:
			volumes = append(volumes, o.Ref)
		}
	}
	if len(containers) > 0 {
		found = append(found, DependentsLost.On(object, "%s would delete %s, with all that is in it", doing, describe(containers)).
			Discreetly("%s would delete Namespaces or CRDs: %d in all", doing, len(containers)).
			WithFix("%s", e.write.remedy()))
	}
	if len(e.installed) > 0 && len(containers) == 0 {
		found = append(found, DependentsLost.On(object, "%s would delete %s, which an install still wants", doing, describe(e.installed)).
			Discreetly("%s would delete objects that an install still wants: %d in all", doing, len(e.installed)).
			WithFix("Take them out of that install first, or remove the ownerReferences that lead from them to this object."))
	}
	if len(volumes) > 0 {
		found = append(found, VolumesLost.On(object, "%s would delete %s, whose content no backup saves", doing, describe(volumes)).
			Discreetly("%s would delete %s", doing, prose.Count(len(volumes), "volume")).
			WithFix("%s", e.write.remedy()))
	}
	if lost := e.write.Lost; len(lost) > 0 {
		found = append(found, FieldLost.On(object, "writing it would erase %s, which someone else has set", prose.Some(lost, listed)).
			WithFix("Move or clear the value first, or change the source so that it can stay.").Or("Or accept the loss with %s %s.", FieldLost.Allow(object), remedy.Backup.Is("FILE")))
	}
	if len(e.Unseen) > 0 {
		found = append(found, EffectUnknown.On(object, "%s may delete data that cannot be seen: %s", doing, prose.Some(e.Unseen, listed)).
			Discreetly("%s may delete data that cannot be seen", doing).
			WithFix("Get the right to read that, or have an administrator run this.").Or("If you know that it owns no data, add %s.", EffectUnknown.Allow("")))
	}
	if len(e.broken) > 0 {
		found = append(found, EffectUnknown.On("", "the server cannot list %s, so the backup has none of those", prose.Some(e.broken, listed)).As(finding.Warning).
			WithFix("If what is deleted may own any, bring their conversion webhook or API server back first."))
	}
	return append(found, e.claimFindings()...)
}

// claimFindings is about the claims that the pods which go are using.
func (e Effect) claimFindings() finding.List {
	object, claims := e.write.ref().String(), prose.Some(e.deleted, listed)
	switch {
	case len(e.deleted) == 0:
		return nil
	case e.write.After == nil:
		// Deleting a claim and then its workload is most likely meant.
		return finding.List{Terminating.On(object, "someone has deleted claim %s, which goes with its pods", claims).As(finding.Warning).WithFix(RetainFirst)}
	}
	return finding.List{Terminating.On(object, "someone has deleted claim %s, which goes once this run stops its pod", claims).WithFix(LetClaimGo)}
}

func (w Write) doing() string {
	switch {
	case w.After == nil:
		return "deleting it"
	case w.creates:
		return "taking up an earlier StatefulSet's pods and scaling them down"
	case w.cascades():
		return "replacing it"
	case w.expires():
		return "its new time to live or history limit"
	case w.unbinds():
		return "its new claimRef"
	case w.givesAway():
		return "its new owner or reclaim policy"
	case w.rolls() && w.stoppedPods() == 0:
		return "rolling its pods"
	}
	return "scaling it down"
}

// remedy names no object, since a tenant may read it.
func (w Write) remedy() string {
	switch {
	case w.unbinds():
		return "Keep spec.claimRef and the claim's name. To move the volume, set its reclaim policy to Retain, delete the claim, and clear spec.claimRef."
	case w.givesAway() && len(w.After.GetOwnerReferences()) > 0:
		return "Take metadata.ownerReferences out of the source."
	case w.givesAway():
		return "Leave a released volume's reclaim policy at Retain."
	case !w.reachesData():
		return "To keep them, remove the ownerReferences that lead from them to it, its pods or its history."
	case !w.cascades():
		// A recorded revision cannot be edited, so a refused rollback also goes on by an upgrade.
		return "Upgrade to a source that keeps the replicas, or that sets persistentVolumeClaimRetentionPolicy.whenScaled to Retain."
	case w.ref().IsStatefulSet() && retention(w.Live, "whenDeleted") == "Delete":
		return "Set spec.persistentVolumeClaimRetentionPolicy.whenDeleted to Retain first."
	}
	return "To keep them, remove the ownerReferences that lead from them to this object. To let them go, delete them yourself first."
}

// describe lists objects, and names each kind once.
func describe(refs []release.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		if names[i] = ref.Name; ref.Namespace != "" {
			names[i] = ref.Namespace + "/" + ref.Name
		}
		if i == 0 || refs[i-1].Kind != ref.Kind {
			names[i] = ref.Kind + " " + names[i]
		}
	}
	return prose.Some(names, listed)
}

// Notes says in a few words what goes, for a row of a plan. The install's own fields are left to the diff.
func (e Effect) Notes() []string {
	var notes []string
	if e.Pods > 0 {
		notes = append(notes, "stops "+prose.Count(e.Pods, "pod"))
	}
	if e.write.evicts() {
		notes = append(notes, "stops its pods at once on any node that no longer suits")
	}
	if e.write.tightens("activeDeadlineSeconds") {
		notes = append(notes, fmt.Sprintf("stops its pods once it has run for %d s", count(e.write.After, "spec", "activeDeadlineSeconds")))
	}
	if others := slices.DeleteFunc(slices.Clone(e.Objects), func(ref release.Ref) bool { return ref == e.write.ref() }); len(others) > 0 {
		notes = append(notes, "takes along "+describe(others))
	}
	if len(e.Orphaned) > 0 {
		notes = append(notes, "no longer owns "+describe(e.Orphaned))
	}
	return notes
}
