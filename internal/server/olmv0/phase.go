package olmv0

import (
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

var (
	unchecked = model.State{Phase: v1alpha1.CSVPhasePending, Reason: v1alpha1.CSVReasonRequirementsUnknown, Message: "requirements not yet checked"}
	cleared   = model.State{Phase: v1alpha1.CSVPhaseInstallReady, Reason: v1alpha1.CSVReasonRequirementsMet, Message: "all requirements found, attempting install"}
	written   = model.State{Phase: v1alpha1.CSVPhaseInstalling, Reason: v1alpha1.CSVReasonInstallSuccessful, Message: "waiting for install components to report healthy"}
	succeeded = model.State{Phase: v1alpha1.CSVPhaseSucceeded, Reason: v1alpha1.CSVReasonInstallSuccessful, Message: "install strategy completed with no errors"}
	reinstall = model.State{Phase: v1alpha1.CSVPhasePending, Reason: v1alpha1.CSVReasonNeedsReinstall, Message: "installing again"}
	rotation  = model.State{Phase: v1alpha1.CSVPhasePending, Reason: v1alpha1.CSVReasonNeedsCertRotation, Message: "a certificate is being renewed"}
	damaged   = model.State{Phase: v1alpha1.CSVPhaseFailed, Reason: v1alpha1.CSVReasonComponentUnhealthy, Message: "a component is missing or has been changed"}
)

// stepsToHold takes a CSV to a state in which it is not being installed.
func stepsToHold(from, hold model.State) []model.State {
	switch {
	case from.Phase == v1alpha1.CSVPhaseSucceeded && hold.Reason == v1alpha1.CSVReasonRequirementsNotMet:
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: hold.Reason, Message: "requirements no longer met"}, hold}
	case from.Phase == v1alpha1.CSVPhaseNone && hold.HasReason(v1alpha1.CSVReasonRequirementsNotMet, v1alpha1.CSVReasonOperatorConditionNotUpgradeable):
		return []model.State{unchecked, hold}
	}
	return []model.State{hold}
}

// stepsFor tells a run's progress as OLM's phases. Those that the engine passes
// through at once are all in the history, and cost one write.
func stepsFor(from model.State, p controller.Progress, message string) []model.State {
	writes := p.Revises || p.Repairs
	switch p.Stage {
	case controller.Starting:
		return nil
	case controller.Refused:
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: reasonOfRefusal(p), Message: message, Code: p.Code()}}
	case controller.Failed:
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: v1alpha1.CSVReasonComponentFailed, Message: message}}
	case controller.Stalled:
		if from.HasReason(v1alpha1.CSVReasonComponentUnhealthy, v1alpha1.CSVReasonAPIServiceResourceIssue) {
			return []model.State{{Phase: from.Phase, Reason: from.Reason, Message: message}}
		}
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: v1alpha1.CSVReasonInstallCheckFailed, Message: message}}
	case controller.Done:
		if from.Phase == v1alpha1.CSVPhaseSucceeded || from.Phase == v1alpha1.CSVPhaseFailed && !writes && !from.Excluded() {
			return []model.State{succeeded}
		}
		return append(stepsToInstalling(from, p), succeeded)
	}
	switch unwell := from.HasReason(v1alpha1.CSVReasonInstallCheckFailed, v1alpha1.CSVReasonComponentUnhealthy, v1alpha1.CSVReasonAPIServiceResourceIssue); {
	case !p.Applied() && from.Phase == v1alpha1.CSVPhaseInstalling:
		return []model.State{{Phase: from.Phase, Reason: v1alpha1.CSVReasonWaiting, Message: message}}
	case !p.Applied():
		return append(stepsToCleared(from, p), model.State{Phase: cleared.Phase, Reason: cleared.Reason, Message: message})
	case !writes && unwell:
		return []model.State{{Phase: from.Phase, Reason: from.Reason, Message: message}}
	case !writes && from.Phase == v1alpha1.CSVPhaseSucceeded && p.Waits[0].Object.IsAPIService():
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: v1alpha1.CSVReasonAPIServiceResourceIssue, Message: message}}
	case !writes && from.Phase == v1alpha1.CSVPhaseSucceeded:
		return []model.State{{Phase: v1alpha1.CSVPhaseFailed, Reason: v1alpha1.CSVReasonComponentUnhealthy, Message: message}}
	}
	return append(stepsToInstalling(from, p), model.State{Phase: v1alpha1.CSVPhaseInstalling, Reason: v1alpha1.CSVReasonWaiting, Message: message})
}

func stepsToCleared(from model.State, p controller.Progress) []model.State {
	renews := slices.ContainsFunc(p.Certificates, func(c certs.Issued) bool { return c.Fresh })
	switch working := from.Phase == v1alpha1.CSVPhaseSucceeded; {
	case from.Phase == v1alpha1.CSVPhaseNone || from.Excluded():
		return []model.State{unchecked}
	case from.Phase == v1alpha1.CSVPhasePending, from.Phase == v1alpha1.CSVPhaseInstallReady, working && p.Revises:
		return nil
	case p.Repairs && renews:
		return []model.State{rotation}
	case working:
		return []model.State{damaged, reinstall}
	}
	return []model.State{reinstall}
}

func stepsToInstalling(from model.State, p controller.Progress) []model.State {
	if from.Phase == v1alpha1.CSVPhaseInstalling {
		return nil
	}
	return append(stepsToCleared(from, p), cleared, written)
}

func reasonOfRefusal(p controller.Progress) v1alpha1.ConditionReason {
	switch blocking := p.Findings.Blocking(); {
	case blocking.Has(plan.OwnedByOther), blocking.Has(plan.SharedObjectDiffers), blocking.Has(plan.DrivenElsewhere), blocking.Has(plan.NotAdopted), blocking.Has(CRDNotTenants):
		return v1alpha1.CSVReasonOwnerConflict
	case blocking.Has(bundle.WebhookTooBroad):
		return v1alpha1.CSVReasonInvalidWebhookDescription
	case blocking.Has(bundle.BundleInvalid):
		return v1alpha1.CSVReasonInvalidStrategy
	}
	return v1alpha1.CSVReasonComponentFailed
}

// take adds steps to a CSV's status. One that it stands at already changes nothing.
func take(c *csv, now time.Time, steps ...model.State) {
	for _, s := range steps {
		if s != model.StateOf(c) {
			c.SetPhase(s.Phase, s.Reason, s.Message, new(metav1.NewTime(now)))
			c.Status.RequirementStatus = model.WithCode(c.Status.RequirementStatus, s.Code)
		}
	}
}

// noteCertificates gives the last time of issue and the first of renewal.
func noteCertificates(c *csv, all []certs.Issued) {
	c.Status.CertsLastUpdated, c.Status.CertsRotateAt = nil, nil
	if len(all) > 0 {
		c.Status.CertsLastUpdated = new(metav1.NewTime(slices.MaxFunc(all, func(a, b certs.Issued) int { return a.Made.Compare(b.Made) }).Made))
		c.Status.CertsRotateAt = new(metav1.NewTime(slices.MinFunc(all, func(a, b certs.Issued) int { return a.RenewAt.Compare(b.RenewAt) }).RenewAt))
	}
}
