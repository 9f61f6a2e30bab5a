package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source"
)

// lookAhead finds what an upgrade would do, or what keeps it from happening.
func (s *statusOutput) lookAhead(ctx context.Context, previewer *doctor.Previewer, loader *source.Loader, current *release.Release, catalogs []string) {
	upgrades, findings := loader.Outlook(ctx, current, catalogs)
	var refusal finding.List
	var err error
	switch {
	case s.Driver != nil:
		if s.driven, err = doctor.StateOf(ctx, previewer.Client, s.Driver); s.driven.Leaving {
			// Nothing upgrades an install that is on its way out.
			s.Findings = orEmpty(slices.Concat(s.Findings, s.driven.Findings).Sorted())
			return
		}
		refusal = s.driven.Findings
	case len(upgrades) > 0:
		refusal, err = previewer.Upgrade(ctx, source.Request{Name: s.Name, Namespace: s.Namespace, Catalogs: catalogs})
	}
	if findings = append(findings, refusal...); err != nil {
		findings = append(findings, source.UpgradesUnknown.On(s.Package, "whether an upgrade is blocked is unknown: %v", err).WithFix("Remove that cause, and ask again."))
	}
	s.Upgrades, s.UpgradeBlocked = orEmpty(upgrades), slices.ContainsFunc(findings, blocksUpgrade)
	s.upgradable = len(upgrades) > 0 && len(refusal) == 0 && err == nil
	s.Findings = orEmpty(slices.Concat(s.Findings, findings).Sorted())
}

// nextStep gives a command only if its preview shows that it would not be refused.
func (s *statusOutput) nextStep(ctx context.Context, previewer *doctor.Previewer) string {
	target := s.Name + " -n " + s.Namespace
	rollback := func(doing string, revision int, advice string) string {
		refusal, err := previewer.Rollback(ctx, s.ID, revision)
		return cmp.Or(doctor.Objection(doing, refusal, err), advice)
	}
	uninstall := func(doing, advice string) string {
		refusal, err := previewer.Uninstall(ctx, s.ID, "")
		return cmp.Or(doctor.Objection(doing, refusal, err), advice+": davit uninstall "+target)
	}
	switch {
	case s.driven.Leaving:
		return fmt.Sprintf("%s has been deleted, and the controller removes the install once nothing holds that up.", s.Driver.Ref)
	case s.driven.Gone:
		refusal, err := previewer.Uninstall(ctx, s.ID, s.Driver.Kind)
		return fmt.Sprintf("%s is gone, so nothing upgrades or repairs it. A new one for the package takes it as it is. ", s.Driver.Ref) +
			cmp.Or(doctor.Objection("Removing it", refusal, err), fmt.Sprintf("To remove it: davit uninstall %s --allow %s", target, plan.DrivenElsewhere))
	case s.Driver != nil:
		return "The controller upgrades and repairs it. To see what holds it up, if anything: " + release.Kubectl("describe", s.Driver.Handle())
	case s.Status == record.Uninstalling:
		return "Its removal is not finished. " + uninstall("Finishing it", "To finish it")
	case len(s.awaited) > 0:
		return fmt.Sprintf("%s is missing, and --skip-crds leaves it to someone else. Install it the way it was installed: every run of this install waits for it.", s.awaited[0])
	case s.Status == record.Failed && s.Revision > 1:
		return "The last run failed. Run it again. " + rollback("Going back", 0, "Or go back with: davit rollback "+target)
	case s.Status == record.Failed:
		return "The install failed. Run it again. " + uninstall("Removing it", "Or remove it with")
	case s.Status != record.Deployed:
		return "The last run is not finished. If it has stopped, run the same command again."
	case s.upgradable:
		return "To upgrade: davit upgrade " + target
	case s.Drifted:
		return rollback("Putting it back", s.Revision, fmt.Sprintf("To put it back: davit rollback %s %d -n %s", s.Name, s.Revision, s.Namespace))
	}
	return ""
}
