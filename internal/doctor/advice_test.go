package doctor

import (
	"errors"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
)

func TestAdviceIsGivenOnlyIfItsPreviewFindsNothing(t *testing.T) {
	for _, tt := range []struct {
		refusal  finding.List
		err      error
		fix      string
		commands int
	}{
		{fix: "Wait. Or delete it.", commands: 1},
		{refusal: finding.List{DependentsAtRisk.On("", "a claim goes").WithFix("Force it.")}, fix: "Wait. Deleting it is not advised, because it would meet DependentsAtRisk: a claim goes."},
		{err: errors.New("forbidden"), fix: "Wait. Deleting it is not advised, because it cannot be previewed: forbidden."},
	} {
		f := new(Finding).fix("Wait.").advise("Deleting it", "Or delete it.", remove(deploymentRef("ns", "d")))
		if len(f.Commands) > 0 || len(f.advice.previews) != 1 {
			t.Fatalf("before its preview: %d commands and %d previews", len(f.Commands), len(f.advice.previews))
		}
		if f.settle(tt.refusal, tt.err); f.Fix != tt.fix || len(f.Commands) != tt.commands {
			t.Errorf("got %q with %d commands, want %q with %d", f.Fix, len(f.Commands), tt.fix, tt.commands)
		}
	}
}

func TestWhatCountsAsBlocked(t *testing.T) {
	for _, tt := range []struct {
		kind, condition string
		blocked         bool
	}{
		{"Subscription", "InstallBlocked True ValueDropped", true},
		{"Subscription", "ResolutionFailed True ConstraintsNotSatisfiable", true},
		{"Subscription", "ResolutionFailed False ConstraintsNotSatisfiable", false},
		{"Subscription", "UpgradeHeld True UpgradeEdgeMissing", true},
		{"Subscription", "UpgradeHeld True NewerVersionExcluded", false},
		{"Subscription", "InstallPlanPending True RequiresApproval", false},
		{kindExtension, "Progressing False Blocked", true},
		{kindExtension, "Progressing True Retrying", true},
		{kindExtension, "Progressing True Succeeded", false},
	} {
		words := strings.Fields(tt.condition)
		said, err := obstacleOf(tt.kind, []byte(model.JSON(fields{"status": fields{"conditions": []fields{{"type": words[0], "status": words[1], "reason": words[2]}}}})))
		if err != nil || (said != nil) != tt.blocked {
			t.Errorf("%s with %s: got %v, %v", tt.kind, tt.condition, said, err)
		}
	}
}

func TestAnOwnerIsNotRemovedIfNoOperatorWouldBeLeft(t *testing.T) {
	e := &exam{Snapshot: &Snapshot{}}
	for _, tt := range []struct{ loserWorks, keeperWorks, relied bool }{{true, true, false}, {false, false, false}, {true, false, true}} {
		if why := e.reliance(&crd{}, claim{works: tt.loserWorks}, claim{works: tt.keeperWorks}); (why != "") != tt.relied {
			t.Errorf("%+v: got %q", tt, why)
		}
	}
}
