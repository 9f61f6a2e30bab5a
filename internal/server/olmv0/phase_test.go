package olmv0

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// at reads PHASE or PHASE/REASON.
func at(text string) model.State {
	phase, reason, _ := strings.Cut(text, "/")
	return model.State{Phase: v1alpha1.ClusterServiceVersionPhase(phase), Reason: v1alpha1.ConditionReason(reason)}
}

func spell(steps ...model.State) string {
	var words []string
	for _, s := range steps {
		words = append(words, string(s.Phase)+"/"+string(s.Reason))
	}
	return strings.Join(words, " ")
}

func verdict(s *model.State) string {
	if s == nil {
		return ""
	}
	return spell(*s)
}

func TestProgressAsPhases(t *testing.T) {
	type progress = controller.Progress
	const installs = "InstallReady/AllRequirementsMet Installing/InstallSucceeded "
	pods := []apply.Wait{{Object: release.Ref{Group: "apps", Kind: "Deployment"}, Readiness: true}}
	api := []apply.Wait{{Object: release.Ref{Group: "apiregistration.k8s.io", Kind: "APIService"}, Readiness: true}}
	var (
		rollout   = progress{Stage: controller.Waiting, Revises: true, Waits: pods}
		repair    = progress{Stage: controller.Waiting, Repairs: true, Waits: pods}
		renewal   = progress{Stage: controller.Waiting, Repairs: true, Waits: pods, Certificates: []certs.Issued{{Fresh: true}}}
		unready   = progress{Stage: controller.Waiting, Waits: pods}
		unchanged = progress{Stage: controller.Done}
	)
	refused := func(code finding.Code) progress {
		return progress{Stage: controller.Refused, Findings: finding.List{code.On("", "")}}
	}
	for _, c := range []struct {
		name, from string
		progress   progress
		want       string
	}{
		{"nothing to say yet", "", progress{}, ""},
		{"a new CSV", "", rollout, "Pending/RequirementsUnknown " + installs + "Installing/InstallWaiting"},
		{"a new CSV with no pods", "", progress{Stage: controller.Done, Revises: true}, "Pending/RequirementsUnknown " + installs + "Succeeded/InstallSucceeded"},
		{"requirements are met", "Pending/RequirementsNotMet", rollout, installs + "Installing/InstallWaiting"},
		{"CRDs are not established", "Pending", progress{Stage: controller.Waiting, Revises: true, Waits: []apply.Wait{{}}}, "InstallReady/AllRequirementsMet"},
		{"written", "InstallReady", rollout, installs + "Installing/InstallWaiting"},
		{"changed while installing", "Installing/InstallWaiting", repair, "Installing/InstallWaiting"},
		{"ready", "Installing/InstallWaiting", progress{Stage: controller.Done, Revises: true}, "Succeeded/InstallSucceeded"},
		{"never ready", "Installing/InstallWaiting", progress{Stage: controller.Stalled, Waits: pods}, "Failed/InstallCheckFailed"},
		{"still not ready", "Failed/InstallCheckFailed", unready, "Failed/InstallCheckFailed"},
		{"ready after all", "Failed/InstallCheckFailed", unchanged, "Succeeded/InstallSucceeded"},
		{"a write fails", "InstallReady", progress{Stage: controller.Failed, Err: errors.New("no")}, "Failed/InstallComponentFailed"},
		{"and then works", "Failed/InstallComponentFailed", rollout, "Pending/NeedsReinstall " + installs + "Installing/InstallWaiting"},
		{"an object is another's", "Pending", refused(plan.OwnedByOther), "Failed/OwnerConflict"},
		{"the server says no", "Pending", refused(plan.Rejected), "Failed/InstallComponentFailed"},
		{"at rest", "Succeeded/InstallSucceeded", unchanged, "Succeeded/InstallSucceeded"},
		{"the CSV or its group is edited", "Succeeded", rollout, installs + "Installing/InstallWaiting"},
		{"a Deployment is edited or deleted", "Succeeded", repair, "Failed/ComponentUnhealthy Pending/NeedsReinstall " + installs + "Installing/InstallWaiting"},
		{"its pods die", "Succeeded", unready, "Failed/ComponentUnhealthy"},
		{"and stay dead", "Failed/ComponentUnhealthy", progress{Stage: controller.Stalled, Waits: pods}, "Failed/ComponentUnhealthy"},
		{"its API goes down", "Succeeded", progress{Stage: controller.Waiting, Waits: api}, "Failed/APIServiceResourceIssue"},
		{"a certificate is due, or unsound", "Succeeded", renewal, "Pending/NeedsCertRotation " + installs + "Installing/InstallWaiting"},
		{"a failed one's certificate has expired", "Failed/InstallCheckFailed", renewal, "Pending/NeedsCertRotation " + installs + "Installing/InstallWaiting"},
		{"it has a group again", "Failed/NoOperatorGroup", unchanged, "Pending/RequirementsUnknown " + installs + "Succeeded/InstallSucceeded"},
		{"it has only one", "Failed/TooManyOperatorGroups", rollout, "Pending/RequirementsUnknown " + installs + "Installing/InstallWaiting"},
		{"its mode is supported", "Failed/UnsupportedOperatorGroup", rollout, "Pending/RequirementsUnknown " + installs + "Installing/InstallWaiting"},
		{"its API is free", "Failed/InterOperatorGroupOwnerConflict", rollout, "Pending/RequirementsUnknown " + installs + "Installing/InstallWaiting"},
		{"its successor is gone", "Replacing/BeingReplaced", rollout, "Pending/NeedsReinstall " + installs + "Installing/InstallWaiting"},
	} {
		steps := stepsFor(at(c.from), c.progress, "why")
		if got := spell(steps...); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
		// The same progress must not move it again, or its status would be written for ever.
		subject := &csv{}
		take(subject, time.Unix(0, 0), append([]model.State{at(c.from)}, steps...)...)
		before := model.JSON(subject.Status)
		take(subject, time.Unix(1, 0), stepsFor(model.StateOf(subject), c.progress, "why")...)
		if after := model.JSON(subject.Status); after != before {
			t.Errorf("%s: a second pass changes %s to %s", c.name, before, after)
		}
	}
}

func TestHoldsAsPhases(t *testing.T) {
	for _, c := range []struct{ from, hold, want string }{
		{"", "Pending/RequirementsNotMet", "Pending/RequirementsUnknown Pending/RequirementsNotMet"},
		{"", "Failed/NoOperatorGroup", "Failed/NoOperatorGroup"},
		{"Succeeded", "Pending/RequirementsNotMet", "Failed/RequirementsNotMet Pending/RequirementsNotMet"},
		{"Succeeded", "Failed/TooManyOperatorGroups", "Failed/TooManyOperatorGroups"},
		{"Failed/InstallCheckFailed", "Pending/RequirementsNotMet", "Pending/RequirementsNotMet"},
	} {
		if got := spell(stepsToHold(at(c.from), at(c.hold))...); got != c.want {
			t.Errorf("%s, held by %s: got %s, want %s", c.from, c.hold, got, c.want)
		}
	}
}

func TestWhichCSVIsInstalledNext(t *testing.T) {
	// A CSV is NAME<REPLACES:PHASE, oldest first.
	for _, c := range []struct {
		name, csvs, installed string
		failsForward          bool
		line, rivals, next    string
	}{
		{"alone", "a<:", "", false, "a", "", "a"},
		{"a predecessor that is gone", "b<a:", "", false, "b", "", "b"},
		{"a successor", "a<:Succeeded b<a:", "a", false, "ab", "", "b"},
		{"applied in any order", "c<b: a<: b<a:", "", false, "abc", "", "a"},
		{"or in another", "b<a: c<b: a<:", "", false, "abc", "", "a"},
		{"or backwards", "c<b: b<a: a<:", "", false, "abc", "", "a"},
		{"one at a time", "a<:Succeeded b<a:Pending c<b:", "a", false, "abc", "", "b"},
		{"not before the first works", "a<:Installing b<a:", "a", false, "ab", "", "a"},
		{"the end of a chain", "a<:Replacing b<a:Replacing c<b:Succeeded", "c", false, "abc", "", "c"},
		{"a failure blocks", "a<:Failed b<a:", "a", false, "ab", "", "a"},
		{"but not under fail-forward", "a<:Failed b<a:", "a", true, "ab", "", "b"},
		{"a failure within a chain blocks", "a<:Replacing b<a:Failed c<b:", "b", false, "abc", "", "b"},
		{"and is passed under fail-forward", "a<:Replacing b<a:Failed c<b:", "b", true, "abc", "", "c"},
		{"even if it was never installed", "a<:Succeeded b<a:Failed c<b:", "a", true, "abc", "", "c"},
		{"it replaces itself", "a<a:Replacing", "a", true, "a", "", "a"},
		{"a circle", "a<b:Succeeded b<a:", "a", false, "ba", "", "a"},
		{"two successors", "a<:Succeeded b<a: c<a:", "a", false, "ab", "c", "b"},
		{"a stranger, however old", "x<: a<:Succeeded", "a", false, "a", "x", "a"},
	} {
		var csvs []*csv
		for word := range strings.FieldsSeq(c.csvs) {
			edge, phase, _ := strings.Cut(word, ":")
			one := &csv{Status: v1alpha1.ClusterServiceVersionStatus{Phase: at(phase).Phase}}
			one.Name, one.Spec.Replaces, _ = strings.Cut(edge, "<")
			csvs = append(csvs, one)
		}
		names := func(csvs ...*csv) (all string) {
			for _, c := range csvs {
				all += c.Name
			}
			return all
		}
		line, rivals := model.ChainOf(csvs, c.installed)
		next := line[model.Successor(line, max(0, strings.Index(names(line...), c.installed)), c.failsForward)]
		if names(line...) != c.line || names(rivals...) != c.rivals || next.Name != c.next {
			t.Errorf("%s: line %s, rivals %q, next %s; want %s, %q, %s", c.name, names(line...), names(rivals...), next.Name, c.line, c.rivals, c.next)
		}
	}
}

func TestUpgradeable(t *testing.T) {
	says := func(status metav1.ConditionStatus) []metav1.Condition {
		if status == "" {
			return nil
		}
		return []metav1.Condition{{Type: operatorsv2.Upgradeable, Status: status}}
	}
	for _, c := range []struct {
		operator, override metav1.ConditionStatus
		held               bool
	}{
		{"", "", false}, {"True", "", false}, {"Unknown", "", false}, {"False", "", true},
		{"False", "True", false}, {"True", "False", true}, {"True", "Unknown", true},
	} {
		condition := &operatorsv2.OperatorCondition{Spec: operatorsv2.OperatorConditionSpec{Conditions: says(c.operator), Overrides: says(c.override)}}
		if held := model.UpgradeHold(condition) != nil; held != c.held {
			t.Errorf("operator %q, override %q: held is %t", c.operator, c.override, held)
		}
	}
}
