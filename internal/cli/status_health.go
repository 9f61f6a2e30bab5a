package cli

import (
	"fmt"
	"slices"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
)

// health is the gravest thing that can be said of an install.
type health string

// From the gravest down.
const (
	healthStuck        health = "uninstall blocked"
	healthNotReady     health = "not ready"
	healthFailed       health = "failed"
	healthUninstalling health = "uninstalling"
	healthPending      health = "pending"
	healthNoPods       health = "no pods"
	healthBlocked      health = "upgrade blocked"
	healthDrifted      health = "drifted"
	healthOldPods      health = "pods outdated"
	healthGood         health = "healthy"
)

func (s *statusOutput) judge() health {
	switch {
	case s.Findings.Has(doctor.UninstallBlocked):
		return healthStuck
	case !s.Ready:
		return healthNotReady
	case s.Status == record.Failed:
		return healthFailed
	case s.Status == record.Uninstalling || s.driven.Leaving:
		return healthUninstalling
	case s.Status != record.Deployed:
		return healthPending
	case s.unattended || runsNoPod(s.Objects):
		return healthNoPods
	case s.UpgradeBlocked:
		return healthBlocked
	case s.Drifted:
		return healthDrifted
	case slices.ContainsFunc(s.Objects, func(o *plan.ObjectStanding) bool { return o.Pods != nil && o.Pods.Outdated > 0 }):
		return healthOldPods
	}
	return healthGood
}

// conclude sets the verdict, once all else is known.
func (s *statusOutput) conclude() {
	s.Health = s.judge()
	s.Healthy = s.Health == healthGood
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

func (s *statusOutput) healthText() term.Text {
	ready := 0
	for _, object := range s.Objects {
		if object.Ready {
			ready++
		}
	}
	text := fmt.Sprintf("%s, %d of %s ready", s.Health, ready, prose.Count(len(s.Objects), "object"))
	switch s.Health {
	case healthGood:
		return term.Green.Of(text)
	case healthStuck, healthNotReady, healthFailed:
		return term.Red.Of(text)
	default:
		return term.Yellow.Of(text)
	}
}
