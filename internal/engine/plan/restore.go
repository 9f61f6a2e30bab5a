package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/finding"
)

// restore keeps the values of others through the rollback of a failed run. Nobody reads that plan, so it may overwrite nothing.
func (c *Claim) restore(w *Write, owners fields.Owners) {
	failed := c.By.Options.Undoes
	if failed == nil || failed.Live[c.Ref] == nil || c.IsCRD() {
		return
	}
	after := w.After.DeepCopy()
	if rescaled := c.restoreReplicas(failed, after, w.Manifest); !owners.Restore(c.Owners(failed.Live[c.Ref]), after, w.Manifest) && !rescaled {
		return
	}
	w.After, w.Patch = after, true
	if w.Copy != nil && fields.Has(after.Object["data"], w.Copy.Object["data"]) && w.Copy.Object["binaryData"] == nil {
		w.Copy = nil
		w.Findings = slices.DeleteFunc(w.Findings, func(f finding.Finding) bool { return f.Code == ValueReplaced })
	}
}

// restoreReplicas takes back a count that only the failed run's manifest had. Otherwise a count that leaves the source stays.
func (c *Claim) restoreReplicas(failed *Plan, after, manifest *unstructured.Unstructured) bool {
	path, undone := []string{"spec", "replicas"}, failed.claims[c.Ref]
	before := valueAt(failed.Live[c.Ref], path...)
	if undone == nil || before == nil || c.Policy.Autoscaled || valueAt(c.Manifest, path...) != nil || valueAt(undone.Manifest, path...) != valueAt(after, path...) {
		return false
	}
	_ = unstructured.SetNestedField(after.Object, before, path...)
	_ = unstructured.SetNestedField(manifest.Object, before, path...)
	return true
}
