package ops

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestHealthIsTheGravestThingKnown(t *testing.T) {
	for _, tt := range []struct {
		want   Health
		change func(*InstallStatus)
	}{
		{HealthGood, func(*InstallStatus) {}},
		{HealthGood, func(s *InstallStatus) { s.Objects = s.Objects[2:] }},
		{HealthNotReady, func(s *InstallStatus) { s.Ready, s.Status = false, record.Failed }},
		{HealthFailed, func(s *InstallStatus) { s.Status = record.Failed }},
		{HealthPending, func(s *InstallStatus) { s.Status = record.Pending }},
		{HealthUninstalling, func(s *InstallStatus) { s.Status = record.Uninstalling }},
		{HealthUninstalling, func(s *InstallStatus) { s.manager.Leaving = true }},
		{HealthStuck, func(s *InstallStatus) { s.Findings = finding.List{doctor.UninstallBlocked.On("", "")} }},
		{HealthNoPods, func(s *InstallStatus) { s.Objects = s.Objects[1:] }},
		{HealthNoPods, func(s *InstallStatus) { s.unattended = true }},
		{HealthBlocked, func(s *InstallStatus) { s.UpgradeBlocked, s.Drifted = true, true }},
		{HealthDrifted, func(s *InstallStatus) { s.Drifted = true }},
		{HealthOldPods, func(s *InstallStatus) { s.Objects[0].Pods.Outdated = 1 }},
	} {
		// A workload that runs, one that its source gives no replicas, and an object with no pods.
		s := &InstallStatus{Ready: true, Objects: []*plan.ObjectStanding{{Pods: &ready.Pods{Wanted: 1, Ready: 1}}, {Pods: &ready.Pods{}}, {}}}
		s.Status = record.Deployed
		tt.change(s)
		if s.conclude(); s.Health != tt.want || s.Healthy != (tt.want == HealthGood) {
			t.Errorf("got %q and healthy %t, want %q", s.Health, s.Healthy, tt.want)
		}
	}
}

func TestNoRollbackIsAdvisedForASkippedCRD(t *testing.T) {
	s := &InstallStatus{Drifted: true, awaited: []release.Ref{release.CRDRef("as.example.com")}}
	s.Status = record.Deployed
	if got := s.nextStep(t.Context(), nil).Word(testkit.Flags()); strings.Contains(got, "rollback") || !strings.Contains(got, "as.example.com is missing") {
		t.Errorf("got %q", got)
	}
}
