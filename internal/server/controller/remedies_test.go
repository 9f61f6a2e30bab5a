package controller

import (
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/effect"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
)

func TestALossThroughOwnersHasARemedyThatNamesNothing(t *testing.T) {
	for _, code := range []finding.Code{effect.VolumesLost, effect.DependentsLost} {
		for _, object := range []string{"CustomResourceDefinition/as.example.com", "Deployment/ns/d"} {
			lost := code.On(object, "it would delete theirs").Discreetly("it would delete one").WithFix("To keep them, remove the ownerReferences.")
			if got := Describe(Advise(model.Allowance{}, finding.List{lost})); strings.Contains(got, "theirs") || !strings.Contains(got, "remove the ownerReferences") {
				t.Errorf("got %s", got)
			}
		}
	}
}

func TestARunThatTheGateStopsNamesNothing(t *testing.T) {
	stopped := Progress{Stage: Failed, Err: &apply.ChangedError{Findings: finding.List{effect.VolumesLost.On("", "it would delete theirs").Discreetly("it would delete one")}}}
	if got := stopped.Message(release.ID{}); strings.Contains(got, "theirs") {
		t.Errorf("got %s", got)
	}
}

func TestAWaitForTheObjectsOfACRDNamesNone(t *testing.T) {
	wait := apply.Wait{Object: release.CRDRef("as.example.com"), Message: "deleting its objects: 1 left, such as theirs", Discreet: "deleting its objects"}
	if got := (Progress{Stage: Waiting, Waits: []apply.Wait{wait}}).Message(release.ID{}); !strings.HasSuffix(got, ": deleting its objects") {
		t.Errorf("got %s", got)
	}
}

func TestOneCommandWaivesAllThatBlocks(t *testing.T) {
	a := model.Allowance{Version: "2.0.0", On: release.Ref{Kind: "ClusterExtension", Name: "app"}}
	var found finding.List
	for _, code := range []finding.Code{plan.ImmutableField, check.ObjectInvalid} {
		found = append(found, code.On("", "it differs").WithFix("Add %s.", code.Allow("")))
	}
	for _, f := range Advise(a, found) {
		if !strings.HasSuffix(f.Fix, "allow=ImmutableField@2.0.0,ObjectInvalid@2.0.0") {
			t.Errorf("got %s", f)
		}
	}
}
