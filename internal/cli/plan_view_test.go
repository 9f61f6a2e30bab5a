package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/cli/term"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestPlanView(t *testing.T) {
	plans := []*ops.InstallPlan{{
		ID: release.ID{Namespace: "mesh", Name: "stack"}, Operation: record.Upgrade, Intent: record.Upgrade, From: "1.0", To: "2.0", Unchanged: 4,
		Components: []plan.Node{
			{Name: "base", Objects: 1},
			{Name: "certs", Objects: 2},
			{Name: "pilot", DependsOn: []string{"base"}, Objects: 2},
			{Name: "cni", DependsOn: []string{"pilot"}},
			{Name: "gateway", DependsOn: []string{"certs", "pilot"}, Objects: 1},
			{Name: "tunnel", DependsOn: []string{"cni"}, Objects: 1},
		},
		Changes: []ops.Change{
			{Change: plan.Change{Action: plan.Keep, Ref: release.CRDRef("routes.example.com"), Component: "base", Note: "2 objects"}},
			{Change: plan.Change{Action: plan.Update, Ref: release.Ref{Kind: "Deployment", Namespace: "mesh", Name: "pilot"}, Component: "pilot", Diff: []fields.Difference{
				{Path: "spec.replicas", From: int64(1), To: int64(3)},
				{Path: "spec.strategy", To: map[string]any{"type": "Recreate", "note": "x"}},
			}}},
		},
	}}
	var out strings.Builder
	printPlans(term.NewWriter(&out), plans, true)
	const want = `Upgrade stack from 1.0 to 2.0 in namespace mesh
  base             1 object
  └─ pilot         2 objects
     ├─ cni        0 objects
     │  └─ tunnel  1 object
     └─ gateway    1 object, also after certs
  certs            2 objects

  ACTION  COMPONENT  KIND                      NAMESPACE  NAME                NOTE
  keep    base       CustomResourceDefinition             routes.example.com  2 objects
  update  pilot      Deployment                mesh       pilot

  Deployment mesh/pilot
    spec.replicas
      - 1
      + 3
    spec.strategy
      + note: x
      + type: Recreate

1 to keep, 1 to update, 4 unchanged.`
	if got := out.String() + summary(&ops.Plan{Installs: plans}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestManyFindingsOfOneCodeAreGrouped(t *testing.T) {
	var findings finding.List
	for i := range 300 {
		findings = append(findings, plan.NotAdopted.On(fmt.Sprintf("Service/a/s%03d", i), "exists").WithFix("Adopt it."))
	}
	for i := range 20 {
		findings = append(findings, effect.VolumesLost.On(fmt.Sprintf("StatefulSet/a/db%02d", i), "loses a claim").WithFix("Retain it."))
	}
	for i := range 30 {
		object := fmt.Sprintf("ConfigMap/a/c%02d", i)
		findings = append(findings, plan.ImmutableField.On(object, "differs").WithFix("Add %s.", plan.ImmutableField.Allow(object)).Worded(testkit.Flags()))
	}
	var out strings.Builder
	printGrouped(term.NewWriter(&out), append(findings, plan.SourceSuspect.On("a/b", "is empty")))
	for text, want := range map[string]int{
		"blocking NotAdopted, 300 times\n  Service/a/s000: exists\n": 1, ": exists\n": groupShown, "and 292 more": 1, "Fix: Adopt it.": 1,
		"Fix: Add --allow ImmutableField.\n": 1, "--allow ImmutableField:": 0,
		// A loss of data is never left out.
		"loses a claim": 20, "Fix: Retain it.": 1,
		"blocking SourceSuspect a/b\n  is empty\n": 1,
	} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%q comes %d times, want %d, in:\n%s", text, got, want, out.String())
		}
	}
}
