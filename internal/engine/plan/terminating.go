package plan

import (
	"slices"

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

// guardTerminatingClaims finds the claims that someone has deleted, and that last only while pods which this run stops have them.
// Removing the workload as well is most likely meant, so that only warns.
func (d *Draft) guardTerminatingClaims() {
	for o := range d.objects {
		after := o.write.After
		if after == nil || !usesClaims(o.Ref, o.live) || hasTemplateOf(o.live, after) && effect.Of(o.write.EffectOn(o.live, nil), effect.Graph{}, nil).Pods == 0 {
			continue
		}
		if claims := d.terminatingClaims(o.live); len(claims) > 0 {
			d.note(Terminating.On(o.String(), "someone has deleted claim %s, which goes once this run stops its pod", prose.Some(claims, 3)).
				WithFix(retainFirst+" Then add %s.", Terminating.Allow(o.String())))
		}
	}
}

func (d *Draft) warnOfTerminatingClaims(l *leaver) {
	if claims := d.terminatingClaims(l.live); len(claims) > 0 {
		d.note(Terminating.On(l.String(), "someone has deleted claim %s, which goes with its pods", prose.Some(claims, 3)).As(finding.Warning).WithFix(retainFirst))
	}
}

func (d *Draft) terminatingClaims(workload *unstructured.Unstructured) (names []string) {
	claims, read := d.state.Claims[workload.GetNamespace()]
	if !read {
		d.lack.add(Lack{Claims: []string{workload.GetNamespace()}})
	}
	for _, claim := range claims {
		if _, _, made := effect.ClaimOf(workload, claim.Name); claim.DeletionTimestamp != nil && (made || slices.Contains(mountedClaims(workload), claim.Name)) {
			names = append(names, claim.Name)
		}
	}
	return names
}
