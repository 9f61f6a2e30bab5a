package plan

import (
	"slices"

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
	if !owners.Restore(c.Owners(failed.Live[c.Ref]), after, w.Manifest) {
		return
	}
	w.After, w.Patch = after, true
	if w.Copy != nil && fields.Has(after.Object["data"], w.Copy.Object["data"]) && w.Copy.Object["binaryData"] == nil {
		w.Copy = nil
		w.Findings = slices.DeleteFunc(w.Findings, func(f finding.Finding) bool { return f.Code == ValueReplaced })
	}
}
