package ops

import (
	"context"
	"slices"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
)

// lookAhead finds what an upgrade would do, or what keeps it from happening.
func (s *InstallStatus) lookAhead(ctx context.Context, previewer *doctor.Previewer, loader *source.Loader, current *release.Release, catalogs []string) {
	upgrades, findings := loader.Outlook(ctx, current, catalogs)
	var refusal finding.List
	var err error
	switch {
	case s.Manager != nil:
		if s.manager, err = doctor.StateOf(ctx, previewer.Client, s.Manager); s.manager.Leaving {
			// Nothing upgrades an install that is on its way out.
			s.Findings = orEmpty(slices.Concat(s.Findings, s.manager.Findings).Sorted())
			return
		}
		refusal = s.manager.Findings
	case len(upgrades) > 0:
		refusal, err = previewer.PreviewUpgrade(ctx, source.Request{Name: s.Name, Namespace: s.Namespace, Catalogs: catalogs})
	}
	if findings = append(findings, refusal...); err != nil {
		findings = append(findings, source.UpgradesUnknown.On(s.Package, "whether an upgrade is blocked is unknown: %v", err).WithFix("Remove that cause, and ask again."))
	}
	s.Upgrades, s.UpgradeBlocked = orEmpty(upgrades), slices.ContainsFunc(findings, blocksUpgrade)
	s.upgradable = len(upgrades) > 0 && len(refusal) == 0 && err == nil
	s.Findings = orEmpty(slices.Concat(s.Findings, findings).Sorted())
}

// nextStep gives a command only if its preview shows that it would not be refused.
func (s *InstallStatus) nextStep(ctx context.Context, previewer *doctor.Previewer) remedy.Remedy {
	unless := func(objection, format string, command remedy.Command) remedy.Remedy {
		if objection != "" {
			return remedy.Say("%s", objection)
		}
		return remedy.Say(format, command)
	}
	rollback := func(doing string, revision int) string {
		refusal, err := previewer.PreviewRollback(ctx, s.ID, revision)
		return doctor.Objection(doing, refusal, err)
	}
	uninstall := func(doing, managerKind string) string {
		refusal, err := previewer.Uninstall(ctx, s.ID, managerKind)
		return doctor.Objection(doing, refusal, err)
	}
	switch {
	case s.manager.Leaving:
		return remedy.Say("%s has been deleted, and the controller removes the install once nothing is in the way.", s.Manager.Ref)
	case s.manager.Gone:
		return remedy.Say("%s is gone, so nothing upgrades or repairs it. A new one for the package takes it as it is. %s", s.Manager.Ref,
			unless(uninstall("Removing it", s.Manager.Kind), "To remove it: %s", s.Command("uninstall").With(plan.DrivenElsewhere.Allow(""))))
	case s.Manager != nil:
		return remedy.Say("The controller upgrades and repairs it. To see what it waits for, if anything: %s", release.Kubectl("describe", s.Manager.Handle()))
	case s.Status == record.Uninstalling:
		return remedy.Say("Its removal is not finished. %s", unless(uninstall("Finishing it", ""), "To finish it: %s", s.Command("uninstall")))
	case len(s.awaited) > 0:
		return remedy.Say("%s is missing, and %s leaves it to someone else.", s.awaited[0], remedy.SkipCRDs).And("Install it the way it was installed: every run of this install waits for it.")
	case s.Status == record.Failed && s.Revision > 1:
		return remedy.Say("The last run failed. Run it again. %s", unless(rollback("Going back", 0), "Or go back with: %s", s.Command("rollback")))
	case s.Status == record.Failed:
		return remedy.Say("The install failed. Run it again. %s", unless(uninstall("Removing it", ""), "Or remove it with: %s", s.Command("uninstall")))
	case s.Status != record.Deployed:
		return remedy.Say("The last run is not finished. If it has stopped, run the same command again.")
	case s.upgradable:
		return remedy.Say("To upgrade: %s", s.Command("upgrade"))
	case s.Drifted:
		return unless(rollback("Putting it back", s.Revision), "To put it back: %s", s.Command("rollback", s.Revision))
	}
	return nil
}
