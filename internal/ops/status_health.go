package ops

import (
	"slices"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
)

// Health is the gravest thing that can be said of an install.
type Health string

// From the gravest down.
const (
	// HealthStuck means that a finding blocks an uninstall that has been asked for.
	HealthStuck Health = "uninstall blocked"
	// HealthNotReady means that the install's objects are not all ready.
	HealthNotReady Health = "not ready"
	// HealthFailed means that the latest revision failed.
	HealthFailed Health = "failed"
	// HealthUninstalling means that the install, or its manager, is being removed.
	HealthUninstalling Health = "uninstalling"
	// HealthPending means that the latest revision is not deployed yet.
	HealthPending Health = "pending"
	// HealthNoPods means that no ready pod runs for the install.
	HealthNoPods Health = "no pods"
	// HealthBlocked means that a finding blocks an upgrade.
	HealthBlocked Health = "upgrade blocked"
	// HealthDrifted means that an object differs from what was applied.
	HealthDrifted Health = "drifted"
	// HealthOldPods means that some pods still run an earlier template.
	HealthOldPods Health = "pods outdated"
	// HealthGood means that nothing is wrong.
	HealthGood Health = "healthy"
)

func (s *InstallStatus) judge() Health {
	switch {
	case s.Findings.Has(doctor.UninstallBlocked):
		return HealthStuck
	case !s.Ready:
		return HealthNotReady
	case s.Status == record.Failed:
		return HealthFailed
	case s.Status == record.Uninstalling || s.manager.Leaving:
		return HealthUninstalling
	case s.Status != record.Deployed:
		return HealthPending
	case s.unattended || runsNoPod(s.Objects):
		return HealthNoPods
	case s.UpgradeBlocked:
		return HealthBlocked
	case s.Drifted:
		return HealthDrifted
	case slices.ContainsFunc(s.Objects, func(o *plan.ObjectStanding) bool { return o.Pods != nil && o.Pods.Outdated > 0 }):
		return HealthOldPods
	}
	return HealthGood
}

// conclude sets the verdict, once all else is known.
func (s *InstallStatus) conclude() {
	s.Health = s.judge()
	s.Healthy = s.Health == HealthGood
}

// runsNoPod is true of an install that has workloads, and no ready pod in any of them.
func runsNoPod(objects []*plan.ObjectStanding) bool {
	return slices.ContainsFunc(objects, func(o *plan.ObjectStanding) bool { return o.Pods != nil }) &&
		!slices.ContainsFunc(objects, func(o *plan.ObjectStanding) bool { return o.Pods != nil && o.Pods.Ready > 0 })
}

// blocksUpgrade also counts a refusal that is only a warning because the upgrade stops short of it.
func blocksUpgrade(f finding.Finding) bool {
	return f.Blocks() || f.Code == doctor.UpgradeBlocked || f.Severity == finding.Warning &&
		slices.ContainsFunc(finding.Definitions(), func(d finding.Definition) bool { return d.Code == f.Code && d.Severity == finding.Blocking })
}
