package plan

import (
	"cmp"

	"github.com/davit-k8s/davit/internal/engine/record"
)

// Baseline returns the revision whose settings a run must not drop unasked, or nil.
// A failed change does not count, so the way back to what worked stays open.
func Baseline(r *record.Record) *record.Revision {
	latest := r.Latest()
	if latest != nil && latest.Status == record.Failed {
		return cmp.Or(r.Working(), latest)
	}
	return latest
}
