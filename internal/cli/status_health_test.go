package cli

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/doctor"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

func TestHealthIsTheGravestThingKnown(t *testing.T) {
	for _, tt := range []struct {
		want   health
		change func(*statusOutput)
	}{
		{healthGood, func(*statusOutput) {}},
		{healthGood, func(s *statusOutput) { s.Objects = s.Objects[2:] }},
		{healthNotReady, func(s *statusOutput) { s.Ready, s.Status = false, record.Failed }},
		{healthFailed, func(s *statusOutput) { s.Status = record.Failed }},
		{healthPending, func(s *statusOutput) { s.Status = record.Pending }},
		{healthUninstalling, func(s *statusOutput) { s.Status = record.Uninstalling }},
		{healthUninstalling, func(s *statusOutput) { s.driven.Leaving = true }},
		{healthStuck, func(s *statusOutput) { s.Findings = finding.List{doctor.UninstallBlocked.On("", "")} }},
		{healthNoPods, func(s *statusOutput) { s.Objects = s.Objects[1:] }},
		{healthNoPods, func(s *statusOutput) { s.unattended = true }},
		{healthBlocked, func(s *statusOutput) { s.UpgradeBlocked, s.Drifted = true, true }},
		{healthDrifted, func(s *statusOutput) { s.Drifted = true }},
		{healthOldPods, func(s *statusOutput) { s.Objects[0].Pods.Outdated = 1 }},
	} {
		// A workload that runs, one that its source gives no replicas, and an object with no pods.
		s := &statusOutput{Ready: true, Objects: []*plan.ObjectStanding{{Pods: &ready.Pods{Wanted: 1, Ready: 1}}, {Pods: &ready.Pods{}}, {}}}
		s.Status = record.Deployed
		tt.change(s)
		if s.conclude(); s.Health != tt.want || s.Healthy != (tt.want == healthGood) {
			t.Errorf("got %q and healthy %t, want %q", s.Health, s.Healthy, tt.want)
		}
	}
}

func TestNoRollbackIsAdvisedForASkippedCRD(t *testing.T) {
	s := &statusOutput{Drifted: true, awaited: []release.Ref{release.CRDRef("as.example.com")}}
	s.Status = record.Deployed
	if got := s.nextStep(t.Context(), nil); strings.Contains(got, "rollback") || !strings.Contains(got, "as.example.com is missing") {
		t.Errorf("got %q", got)
	}
}
