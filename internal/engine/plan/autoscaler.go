package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/effect"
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

// lacksAutoscalers reports whether they decide on replicas that someone else has set.
func (c *Claim) lacksAutoscalers(live *unstructured.Unstructured, owners fields.Owners) bool {
	if _, read := c.By.Autoscalers[c.Namespace]; read || c.Policy.Autoscaled || c.Namespace == "" {
		return false
	}
	want, have := valueAt(c.Manifest, "spec", "replicas"), valueAt(live, "spec", "replicas")
	return want != nil && have != nil && want != have && owners.OthersScaled()
}

// scaling is an autoscaler's target, and the most replicas that it allows.
type scaling struct {
	Place
	most int64
}

// scaleTarget returns what a HorizontalPodAutoscaler or a ScaledObject of KEDA's caps, if it is one.
func scaleTarget(cluster *release.Cluster, manifest *unstructured.Unstructured) *scaling {
	target := wrapped(valueAt(manifest, "spec", "scaleTargetRef"))
	most, capped := cmp.Or(valueAt(manifest, "spec", "maxReplicas"), valueAt(manifest, "spec", "maxReplicaCount")).(int64)
	group := schema.FromAPIVersionAndKind(cmp.Or(target.GetAPIVersion(), "apps/v1"), "").Group
	ref := release.Ref{Group: group, Kind: target.GetKind(), Namespace: manifest.GetNamespace(), Name: text(target, "name")}
	if places := Locate(cluster, ref); capped && len(places) > 0 {
		return &scaling{Place: places[0], most: most}
	}
	return nil
}

func wrapped(value any) *unstructured.Unstructured {
	object, _ := value.(map[string]any)
	return &unstructured.Unstructured{Object: object}
}

// Scales returns where the workload is that writing the claim's object may scale down.
func (c *Claim) Scales() (Place, bool) {
	if c.scales == nil {
		return Place{}, false
	}
	return c.scales.Place, true
}

// ScalingOf returns what an autoscaler does to its target, which is live now and is to become after.
func (c *Claim) ScalingOf(live, after *unstructured.Unstructured) effect.Write {
	after = after.DeepCopy()
	if replicas, _ := valueAt(after, "spec", "replicas").(int64); replicas > c.scales.most {
		_ = unstructured.SetNestedField(after.Object, c.scales.most, "spec", "replicas")
	}
	return effect.Write{Live: live, After: after}
}
