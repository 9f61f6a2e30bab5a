package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/prose"
)

// guardOrphans blocks the creation of a StatefulSet that would take up pods which have no owner,
// find them too many, and delete their claims with them.
func (d *Draft) guardOrphans() {
	for o := range d.objects {
		if !o.IsStatefulSet() || o.write.Action != Create || d.newNamespaces[o.Namespace] ||
			valueAt(o.Manifest, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") != "Delete" {
			continue
		}
		pods, read := d.state.Pods[o.Namespace]
		if !read {
			d.lack.add(Lack{Pods: []string{o.Namespace}, Claims: []string{o.Namespace}})
			continue
		}
		var lost []string
		for _, claim := range d.state.Claims[o.Namespace] {
			_, ordinal, its := effect.ClaimOf(o.Manifest, claim.Name)
			if its && !effect.Wants(o.Manifest, ordinal) && slices.ContainsFunc(pods, func(pod metav1.PartialObjectMetadata) bool {
				return pod.Name == fmt.Sprint(o.Name, "-", ordinal) && metav1.GetControllerOf(&pod) == nil
			}) {
				lost = append(lost, claim.Name)
			}
		}
		if len(lost) > 0 {
			d.note(effect.VolumesLost.On(o.String(), "it would take up the pods of an earlier StatefulSet, scale them down, and delete the claims %s", prose.Some(lost, 3)).
				WithFix("Set persistentVolumeClaimRetentionPolicy.whenScaled to Retain in the source, or give it as many replicas as there are pods."))
		}
	}
}
