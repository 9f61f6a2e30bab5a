package olmv0

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/model"
)

const (
	// codesAnnotation, on an InstallPlan, is the blocking findings that its approval covers.
	codesAnnotation = "davit.dev/findings"
	// approvalAnnotation is the approval that a plan was made with. Scripts that approve one often set spec.approval too.
	approvalAnnotation = "davit.dev/approval"
	keptPlans          = 5
)

// codesOf lists the findings that block, or would but for a waiver.
func codesOf(found finding.List) []string {
	var codes []string
	for _, f := range found {
		if f.Severity == finding.Blocking {
			codes = append(codes, string(f.Code))
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// covers reports whether a plan stands for what is now on offer. An approved one
// also stands for a part of it: a dependency may be in place by now, or a finding fixed.
func covers(plan *installPlan, approval v1alpha1.Approval, choices []model.Choice, codes []string) bool {
	planned, seen := model.ChoicesOf(plan), strings.Fields(plan.Annotations[codesAnnotation])
	if approvalOf(plan) != approval || !plan.Spec.Approved && (len(planned) != len(choices) || len(seen) != len(codes)) {
		return false
	}
	if slices.ContainsFunc(choices, func(p model.Choice) bool { return !slices.ContainsFunc(planned, p.Same) }) {
		return false
	}
	return approval == v1alpha1.ApprovalAutomatic || !slices.ContainsFunc(codes, func(code string) bool { return !slices.Contains(seen, code) })
}

func approvalOf(plan *installPlan) v1alpha1.Approval {
	return cmp.Or(v1alpha1.Approval(plan.Annotations[approvalAnnotation]), plan.Spec.Approval)
}

// outcome is how a plan stands.
type outcome struct {
	phase   v1alpha1.InstallPlanPhase
	reason  v1alpha1.InstallPlanConditionReason
	message string
	// applied means that its objects are in the cluster.
	applied bool
}

// outcomeOf judges an approved plan by one of its CSVs. As in OLM, a CSV that
// waits or is unwell is its own affair, and the plan is complete.
func outcomeOf(c *csv) outcome {
	switch at := model.StateOf(c); {
	case at.Phase == v1alpha1.CSVPhaseNone, at.Phase == v1alpha1.CSVPhaseInstallReady:
		return outcome{phase: v1alpha1.InstallPlanPhaseInstalling}
	case at.HasReason(v1alpha1.CSVReasonRequirementsUnknown, reasonNoAccount):
		return outcome{phase: v1alpha1.InstallPlanPhaseInstalling, reason: v1alpha1.InstallPlanReasonInstallCheckFailed, message: at.Message}
	case at.HasReason(v1alpha1.CSVReasonComponentFailed, v1alpha1.CSVReasonOwnerConflict):
		return outcome{phase: v1alpha1.InstallPlanPhaseFailed, reason: v1alpha1.InstallPlanReasonComponentFailed, message: at.Message}
	case at.Phase == v1alpha1.CSVPhaseFailed:
		return outcome{phase: v1alpha1.InstallPlanPhaseComplete, applied: at.HasReason(v1alpha1.CSVReasonInstallCheckFailed, v1alpha1.CSVReasonComponentUnhealthy)}
	default:
		return outcome{phase: v1alpha1.InstallPlanPhaseComplete, applied: at.Phase != v1alpha1.CSVPhasePending}
	}
}

// and returns the outcome of a plan with two CSVs: the one that is further from complete.
func (o outcome) and(other outcome) outcome {
	order := []v1alpha1.InstallPlanPhase{v1alpha1.InstallPlanPhaseComplete, v1alpha1.InstallPlanPhaseInstalling, v1alpha1.InstallPlanPhaseFailed}
	applied := o.applied && other.applied
	if slices.Index(order, other.phase) > slices.Index(order, o.phase) {
		o = other
	}
	o.applied = applied
	return o
}

// record puts an outcome in a plan's status. A complete plan stays so.
func (o outcome) record(status *v1alpha1.InstallPlanStatus, now time.Time) {
	for _, s := range status.Plan {
		if s.Status == v1alpha1.StepStatusNotPresent && (o.applied || o.phase == v1alpha1.InstallPlanPhaseComplete && s.Resource.Kind == kindCSV) {
			s.Status = v1alpha1.StepStatusCreated
		}
	}
	if status.Phase == v1alpha1.InstallPlanPhaseComplete {
		return
	}
	stamp := new(metav1.NewTime(now))
	if status.Phase = o.phase; status.StartTime == nil && o.phase != v1alpha1.InstallPlanPhaseRequiresApproval {
		status.StartTime = stamp
	}
	switch was := status.GetCondition(v1alpha1.InstallPlanInstalled); {
	case o.phase == v1alpha1.InstallPlanPhaseComplete:
		status.SetCondition(v1alpha1.ConditionMet(v1alpha1.InstallPlanInstalled, stamp))
	case o.reason == "":
		status.Conditions = nil
	case was.Status != corev1.ConditionFalse || was.Reason != o.reason || was.Message != o.message:
		status.SetCondition(v1alpha1.ConditionFailed(v1alpha1.InstallPlanInstalled, o.reason, o.message, stamp))
	}
}

// surplus returns the plans of a namespace that are past keeping. No Subscription loses its latest.
func surplus(plans []*installPlan) []*installPlan {
	plans = slices.SortedFunc(slices.Values(plans), byGeneration)
	var past []*installPlan
	for i, plan := range plans {
		superseded := len(plan.OwnerReferences) == 0 || slices.ContainsFunc(plans[i+1:], func(later *installPlan) bool {
			return model.OwnedBy(later, plan.OwnerReferences[0].UID)
		})
		if len(plans)-len(past) > keptPlans && superseded {
			past = append(past, plan)
		}
	}
	return past
}

func byGeneration(a, b *installPlan) int {
	return cmp.Or(cmp.Compare(a.Spec.Generation, b.Spec.Generation), model.ByAge(a, b))
}
