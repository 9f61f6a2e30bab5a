package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/release"
)

// mayBeUndone reports whether `kubectl rollout undo` may have brought an older revision back, with fields that have since left the source.
func (c *Claim) mayBeUndone(live *unstructured.Unstructured, owners fields.Owners) bool {
	return c.Group == "apps" && release.MarkOf(live).OwnedBy(c.By.ID) && !owners.Exclusive() && !c.runsOneOf(live, owners.Priors)
}

// undoneTo returns the earlier manifests that a workload has gone back to from those in force.
func (c *Claim) undoneTo(live *unstructured.Unstructured, inForce []*unstructured.Unstructured) []*unstructured.Unstructured {
	if len(c.By.History[c.Ref]) == 0 || c.Group != "apps" || c.runsOneOf(live, inForce) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.By.History[c.Ref]), func(earlier *unstructured.Unstructured) bool {
		return hashOf(earlier) != release.MarkOf(live).Hash && (c.Kind == "Deployment" || !hasTemplateOf(live, earlier))
	})
}

// runsOneOf goes by the hash for a Deployment, whose annotations an undo brings back too.
func (c *Claim) runsOneOf(live *unstructured.Unstructured, manifests []*unstructured.Unstructured) bool {
	return slices.ContainsFunc(manifests, func(manifest *unstructured.Unstructured) bool {
		if c.Kind == "Deployment" {
			return hashOf(manifest) == release.MarkOf(live).Hash
		}
		return hasTemplateOf(live, manifest)
	})
}

func hasTemplateOf(live, manifest *unstructured.Unstructured) bool {
	return fields.Has(valueAt(live, "spec", "template"), valueAt(manifest, "spec", "template"))
}
