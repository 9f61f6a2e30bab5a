package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// Claims returns the decision on each object that the install wants.
func (p *Plan) Claims() []*Claim { return slices.Collect(maps.Values(p.claims)) }

// Unplanned reports the edits that a write would overwrite and that came after the plan, which could not name them.
// A person's stop the run. A controller's may come again in every run, and a value that is saved first is not lost, so those only warn.
func (c *Claim) Unplanned(planned, now *unstructured.Unstructured, w Write) finding.List {
	if planned == nil || w.After == nil || c.IsCRD() || c.By.Options.ManagerKind != "" || planned.GetResourceVersion() == now.GetResourceVersion() {
		return nil
	}
	paths := c.Owners(now).Overwritten(w.After)
	if len(paths) > 0 {
		paths = minus(paths, c.Owners(planned).Overwritten(cmp.Or(c.Against(planned).After, planned)))
	}
	if len(paths) == 0 {
		return nil
	}
	f := ChangedMeanwhile.On(c.String(), "someone changed %s after the plan was made, and the source sets it otherwise", prose.Some(paths, 3)).
		WithFix("To keep that, put it in the source. To overwrite it, run the same command again.")
	if w.Copy != nil || c.Owners(now).EditedByProgram(planned) {
		f = f.As(finding.Warning)
	}
	return finding.List{f}
}

// Unforeseen returns the values of others that the server's result of a write lacks, although the decision kept them.
func (c *Claim) Unforeseen(live, result *unstructured.Unstructured, w Write) []string {
	return minus(c.Owners(live).Overwritten(result), c.Owners(live).Overwritten(w.After))
}

// Since reports how an object has left its manifest since a run made it match. A controller's
// edit only warns: it may come again after every run, and would then fail them all.
func (c *Claim) Since(then, now *unstructured.Unstructured) finding.List {
	const again = "Run the same command again to put it back, or change the source."
	if now == nil {
		if c.Group == "batch" && c.Kind == "Job" || c.IsCore("Pod") {
			return nil
		}
		return finding.List{ChangedMeanwhile.On(c.String(), "someone deleted it while the run was waiting").WithFix(again)}
	}
	w := c.Against(now)
	drift := minus(w.Drift, c.Against(then).Drift)
	switch mark := release.MarkOf(now); {
	case w.Manifest != nil && mark.Hash != release.MarkOf(then).Hash && len(mark.Others(c.By.ID)) == 0:
		return finding.List{ChangedMeanwhile.On(c.String(), "someone undid or replaced it while the run was waiting").WithFix(again)}
	case len(drift) == 0:
		return nil
	}
	f := ChangedMeanwhile.On(c.String(), "someone changed %s while the run was waiting", prose.Some(drift, 3)).WithFix(again)
	if c.Owners(now).EditedByProgram(then) {
		f = f.As(finding.Warning)
	}
	return finding.List{f}
}
