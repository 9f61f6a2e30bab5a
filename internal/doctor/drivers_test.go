package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

func objectAt(ref release.Ref) object {
	return object{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, ref: ref}
}

func findingsOf(s *Snapshot, code finding.Code) []*Finding {
	s.taken = time.Now()
	return where(Examine(s, ""), func(f *Finding) bool { return f.Code == code })
}

func drivenBy(driver release.Ref, watch ...string) *install {
	return &install{Record: &record.Record{}, latest: &record.Revision{Status: record.Deployed, Info: release.Info{Manager: &release.Manager{Ref: driver}, Watch: watch}}}
}

func TestARefusedUninstallIsNamed(t *testing.T) {
	const refusal = "VolumesLost: deleting it would delete 1 volume"
	c := &csv{object: objectAt(v0Ref(kindCSV, "ns", "c"))}
	c.DeletionTimestamp, c.Status.Phase, c.Status.Message = new(metav1.Now()), v1alpha1.CSVPhaseDeleting, refusal
	c.Status.RequirementStatus = model.WithCode(nil, "VolumesLost")
	x := &extension{object: objectAt(release.Ref{Group: groupV1, Kind: kindExtension, Name: "x"})}
	x.DeletionTimestamp, x.Status.Conditions = c.DeletionTimestamp, []metav1.Condition{{Type: "Progressing", Status: metav1.ConditionFalse, Message: refusal}}
	s := &Snapshot{csvs: []*csv{c}, extensions: []*extension{x}}
	if got := findingsOf(s, UninstallBlocked); len(got) != 2 || got[0].Cause != refusal || got[1].Cause != refusal || len(findingsOf(s, ExtensionFailing)) > 0 {
		t.Errorf("got %v", got)
	}
	c.Status.Message, c.Status.RequirementStatus, x.Generation = "Deployment/ns/c: being deleted", nil, 1
	if got := findingsOf(s, UninstallBlocked); len(got) > 0 {
		t.Errorf("got %v for uninstalls that are under way", got)
	}
}

func TestANewGroupWatchesWhatTheOperatorDid(t *testing.T) {
	c := &csv{object: objectAt(v0Ref(kindCSV, "ns", "c"))}
	for _, s := range []*Snapshot{
		{csvs: []*csv{c}, installs: []*install{drivenBy(c.ref, "a", "b")}},
		{csvs: []*csv{{object: c.object, targets: new("b,a")}}},
	} {
		if got := fmt.Sprint(findingsOf(s, NoOperatorGroup)[0].Commands); !strings.Contains(got, `"targetNamespaces":["a","b"]`) {
			t.Errorf("got %s", got)
		}
	}
}

func TestOnlyUpstreamsFailedPlanNeedsDeleting(t *testing.T) {
	p, sub := &installPlan{object: objectAt(v0Ref(v1alpha1.InstallPlanKind, "", "p"))}, &subscription{}
	p.Status.Phase, sub.Status.InstallPlanRef.Name = v1alpha1.InstallPlanPhaseFailed, p.Name
	sub.Status.Conditions = []metav1.Condition{{Type: olm.ConditionPolled, Status: metav1.ConditionTrue}}
	if f := findingsOf(&Snapshot{plans: []*installPlan{p}, subscriptions: []*subscription{sub}}, InstallPlanFailed)[0]; f.advice != nil || f.Fix != removeCause {
		t.Errorf("got %v", f)
	}
}

func TestNoRepairIsPromisedWithoutADriver(t *testing.T) {
	i := drivenBy(release.Ref{Group: groupV1, Kind: kindExtension, Name: "x"})
	i.troubled = []*plan.ObjectStanding{{Ref: deploymentRef("ns", "d"), Missing: true}}
	if f := findingsOf(&Snapshot{installs: []*install{i}}, HandEdited)[0]; !strings.Contains(f.Fix, "ClusterExtension/x is gone") {
		t.Errorf("got %v", f)
	}
}

func TestAGapIsCrossedToTheVersionThatTheControllerNames(t *testing.T) {
	sub := &subscription{object: objectAt(v0Ref(v1alpha1.SubscriptionKind, "ns", "app"))}
	sub.Status.Conditions = []metav1.Condition{
		{Type: olm.ConditionPolled, Status: metav1.ConditionTrue},
		{Type: olm.ConditionHeld, Status: metav1.ConditionTrue, Reason: string(resolve.UpgradeEdgeMissing), Message: "reworded@9.0.0"},
	}
	s := &Snapshot{subscriptions: []*subscription{sub}}
	if f := findingsOf(s, resolve.UpgradeEdgeMissing)[0]; f.advice != nil {
		t.Errorf("got %v from a message", f.advice.commands)
	}
	sub.Status.Conditions = append(sub.Status.Conditions, metav1.Condition{Type: olm.ConditionUnreachable, Status: metav1.ConditionTrue, Reason: "1.1.0", Message: "no edge"})
	if f := findingsOf(s, resolve.UpgradeEdgeMissing)[0]; f.Cause != "no edge" || !strings.Contains(f.advice.commands[0].String(), "UpgradeEdgeMissing@1.1.0") {
		t.Errorf("got %v with %v", f, f.advice.commands)
	}
}

func TestACatalogIsHiddenUnlessTheControllerListsIt(t *testing.T) {
	sub := &subscription{object: objectAt(v0Ref(v1alpha1.SubscriptionKind, "ns", "app"))}
	sub.Spec.SourceNamespace, sub.Spec.Source = "other", "main"
	sub.Status.Conditions = []metav1.Condition{{Type: string(v1alpha1.SubscriptionCatalogSourcesUnhealthy), Status: metav1.ConditionTrue}}
	s := &Snapshot{subscriptions: []*subscription{sub}, catalogSources: []*catalogSource{{object: objectAt(sub.catalog())}}}
	for namespace, want := range map[string]int{"ns": 1, "other": 0} {
		sub.Status.CatalogHealth = []catalogHealth{{release.ID{Namespace: namespace, Name: "main"}}}
		if got := findingsOf(s, CatalogMissing); len(got) != want {
			t.Errorf("with %s/main listed: got %v", namespace, got)
		}
	}
}
