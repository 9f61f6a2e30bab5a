package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/release"
)

// Autoscalers gives the autoscaler of each object that has one. It is nil where they may not be read.
type Autoscalers map[release.Ref]release.Ref

func autoscaledIn(rel *release.Release) map[release.Ref]bool {
	scaled := map[release.Ref]bool{}
	for _, component := range rel.Components {
		for _, o := range component.Objects {
			if target, found, _ := unstructured.NestedStringMap(o.Manifest.Object, "spec", "scaleTargetRef"); found {
				scaled[release.Ref{Group: "apps", Kind: cmp.Or(target["kind"], "Deployment"), Namespace: o.Manifest.GetNamespace(), Name: target["name"]}] = true
			}
		}
	}
	return scaled
}

// policy adds what the cluster's own autoscalers say. Who wrote the replicas last does not tell whether one exists now.
func (c *Claim) policy() fields.Policy {
	policy := c.Policy
	if scalers := c.By.Autoscalers[c.Namespace]; scalers != nil && !policy.Autoscaled {
		scaler, scaled := scalers[c.Ref]
		// One of the install's own that the Release no longer has is on its way out.
		policy.Autoscaled = scaled && !slices.Contains(c.By.had, scaler)
		policy.Unscaled = !policy.Autoscaled
	}
	return policy
}

// lacksAutoscalers reports whether they decide on replicas that someone else has set. A rerun that leaves those alone need not ask.
func (c *Claim) lacksAutoscalers(live *unstructured.Unstructured, owners fields.Owners, yielded fields.Yielded) bool {
	if _, read := c.By.Autoscalers[c.Namespace]; read || c.Policy.Autoscaled || c.Namespace == "" {
		return false
	}
	want, have := valueAt(c.Manifest, "spec", "replicas"), valueAt(live, "spec", "replicas")
	if want == nil || have == nil || want == have || !owners.OthersScaled() {
		return false
	}
	return c.By.Revised || valueAt(yielded.Manifest, "spec", "replicas") != nil
}
