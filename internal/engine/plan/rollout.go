package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

const retainFirst = "To keep its data, set its volume's persistentVolumeReclaimPolicy to Retain first."

func terminating(ref release.Ref) finding.Finding {
	f := Terminating.On(ref.String(), "is being deleted")
	if ref.IsCore("PersistentVolumeClaim") {
		return f.WithFix(retainFirst + " Then delete the pods that use it, and wait until it is gone.")
	}
	return f.WithFix("Wait until it is gone; if it is stuck, look at its finalizers and conditions.")
}

// guardRollouts blocks on the claims that last only as long as pods which this run stops: those that someone has deleted, and those that a pod owns.
func (d *Draft) guardRollouts() {
	for o := range d.objects {
		after := o.write.After
		if after == nil || !usesClaims(o.Ref, o.live) || hasTemplateOf(o.live, after) && effect.Of(o.write.EffectOn(o.live, nil), effect.Graph{}, nil).Pods == 0 {
			continue
		}
		if claims := d.terminatingClaims(o.live); len(claims) > 0 {
			d.note(Terminating.On(o.String(), "someone has deleted claim %s, which goes once this run stops its pod", prose.Some(claims, 3)).
				WithFix(retainFirst+" Then add %s.", Terminating.Allow(o.String())))
		}
		if claims := d.claimsWhere(o.live, effect.GoesWithItsPod); len(claims) > 0 {
			d.note(effect.VolumesLost.On(o.String(), "stopping its pods would delete claim %s, which a pod owns", prose.Some(claims, 3)).
				WithFix("To keep it, remove its ownerReferences."))
		}
	}
}

// warnOfTerminatingClaims does not block, since deleting a claim and then its workload is most likely meant.
func (d *Draft) warnOfTerminatingClaims(l *leaver) {
	if claims := d.terminatingClaims(l.live); len(claims) > 0 {
		d.note(Terminating.On(l.String(), "someone has deleted claim %s, which goes with its pods", prose.Some(claims, 3)).As(finding.Warning).WithFix(retainFirst))
	}
}

func (d *Draft) terminatingClaims(workload *unstructured.Unstructured) []string {
	return d.claimsWhere(workload, func(claim metav1.Object) bool { return claim.GetDeletionTimestamp() != nil })
}

// claimsWhere names those of a workload's claims that pass a test.
func (d *Draft) claimsWhere(workload *unstructured.Unstructured, test func(metav1.Object) bool) (names []string) {
	claims, read := d.state.Claims[workload.GetNamespace()]
	if !read {
		d.lack.add(Lack{Claims: []string{workload.GetNamespace()}})
	}
	for _, claim := range claims {
		if _, _, made := effect.ClaimOf(workload, claim.Name); test(&claim) && (made || slices.Contains(mountedClaims(workload), claim.Name)) {
			names = append(names, claim.Name)
		}
	}
	return names
}
