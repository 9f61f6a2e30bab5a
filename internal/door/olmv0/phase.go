package olmv0

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// step is one entry in a CSV's history of phases.
type step struct {
	phase   v1alpha1.ClusterServiceVersionPhase
	reason  v1alpha1.ConditionReason
	message string
}

func failed(reason v1alpha1.ConditionReason, format string, args ...any) *step {
	return &step{v1alpha1.CSVPhaseFailed, reason, controller.Clip(fmt.Sprintf(format, args...))}
}

func pending(reason v1alpha1.ConditionReason, format string, args ...any) *step {
	return &step{v1alpha1.CSVPhasePending, reason, controller.Clip(fmt.Sprintf(format, args...))}
}

func (s *step) is(reasons ...v1alpha1.ConditionReason) bool {
	return s != nil && slices.Contains(reasons, s.reason)
}

// cause is the code of the finding that the message begins with, or else the reason.
// The run knows it too, but not while it is being planned again.
func (s *step) cause() string {
	code, _, _ := strings.Cut(s.message, ":")
	if slices.ContainsFunc(finding.Definitions(), func(d finding.Definition) bool { return string(d.Code) == code }) {
		return code
	}
	return string(s.reason)
}

func stepOf(c *csv) step { return step{c.Status.Phase, c.Status.Reason, c.Status.Message} }

var (
	unchecked = step{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonRequirementsUnknown, "requirements not yet checked"}
	cleared   = step{v1alpha1.CSVPhaseInstallReady, v1alpha1.CSVReasonRequirementsMet, "all requirements found, attempting install"}
	written   = step{v1alpha1.CSVPhaseInstalling, v1alpha1.CSVReasonInstallSuccessful, "waiting for install components to report healthy"}
	succeeded = step{v1alpha1.CSVPhaseSucceeded, v1alpha1.CSVReasonInstallSuccessful, "install strategy completed with no errors"}
	reinstall = step{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonNeedsReinstall, "installing again"}
	rotation  = step{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonNeedsCertRotation, "a certificate is being renewed"}
	damaged   = step{v1alpha1.CSVPhaseFailed, v1alpha1.CSVReasonComponentUnhealthy, "a component is missing or has been changed"}
)

// stepsToHold takes a CSV to a state in which it is not being installed.
func stepsToHold(from, hold step) []step {
	switch {
	case from.phase == v1alpha1.CSVPhaseSucceeded && hold.reason == v1alpha1.CSVReasonRequirementsNotMet:
		return []step{{v1alpha1.CSVPhaseFailed, hold.reason, "requirements no longer met"}, hold}
	case from.phase == v1alpha1.CSVPhaseNone && hold.is(v1alpha1.CSVReasonRequirementsNotMet, v1alpha1.CSVReasonOperatorConditionNotUpgradeable):
		return []step{unchecked, hold}
	}
	return []step{hold}
}

// stepsFor tells a run's progress as OLM's phases. Those that the engine passes
// through at once are all in the history, and cost one write.
func stepsFor(from step, p controller.Progress, message string) []step {
	writes := p.Revises || p.Repairs
	switch p.Stage {
	case controller.Starting:
		return nil
	case controller.Refused:
		return []step{{v1alpha1.CSVPhaseFailed, reasonOfRefusal(p), message}}
	case controller.Failed:
		return []step{{v1alpha1.CSVPhaseFailed, v1alpha1.CSVReasonComponentFailed, message}}
	case controller.Stalled:
		if from.is(v1alpha1.CSVReasonComponentUnhealthy, v1alpha1.CSVReasonAPIServiceResourceIssue) {
			return []step{{from.phase, from.reason, message}}
		}
		return []step{{v1alpha1.CSVPhaseFailed, v1alpha1.CSVReasonInstallCheckFailed, message}}
	case controller.Done:
		if from.phase == v1alpha1.CSVPhaseSucceeded || from.phase == v1alpha1.CSVPhaseFailed && !writes && !from.excluded() {
			return []step{succeeded}
		}
		return append(stepsToInstalling(from, p), succeeded)
	}
	switch unwell := from.is(v1alpha1.CSVReasonInstallCheckFailed, v1alpha1.CSVReasonComponentUnhealthy, v1alpha1.CSVReasonAPIServiceResourceIssue); {
	case !p.Applied() && from.phase == v1alpha1.CSVPhaseInstalling:
		return []step{{from.phase, v1alpha1.CSVReasonWaiting, message}}
	case !p.Applied():
		return append(stepsToCleared(from, p), step{cleared.phase, cleared.reason, message})
	case !writes && unwell:
		return []step{{from.phase, from.reason, message}}
	case !writes && from.phase == v1alpha1.CSVPhaseSucceeded && p.Waits[0].Object.IsAPIService():
		return []step{{v1alpha1.CSVPhaseFailed, v1alpha1.CSVReasonAPIServiceResourceIssue, message}}
	case !writes && from.phase == v1alpha1.CSVPhaseSucceeded:
		return []step{{v1alpha1.CSVPhaseFailed, v1alpha1.CSVReasonComponentUnhealthy, message}}
	}
	return append(stepsToInstalling(from, p), step{v1alpha1.CSVPhaseInstalling, v1alpha1.CSVReasonWaiting, message})
}

func stepsToCleared(from step, p controller.Progress) []step {
	renews := slices.ContainsFunc(p.Certificates, func(c certs.Issued) bool { return c.Fresh })
	switch working := from.phase == v1alpha1.CSVPhaseSucceeded; {
	case from.phase == v1alpha1.CSVPhaseNone || from.excluded():
		return []step{unchecked}
	case from.phase == v1alpha1.CSVPhasePending, from.phase == v1alpha1.CSVPhaseInstallReady, working && p.Revises:
		return nil
	case p.Repairs && renews:
		return []step{rotation}
	case working:
		return []step{damaged, reinstall}
	}
	return []step{reinstall}
}

// excluded is true of the failures that are about a CSV's group, and not about the CSV.
func (s *step) excluded() bool {
	return s.is(v1alpha1.CSVReasonNoOperatorGroup, v1alpha1.CSVReasonTooManyOperatorGroups, v1alpha1.CSVReasonNoTargetNamespaces,
		v1alpha1.CSVReasonUnsupportedOperatorGroup, v1alpha1.CSVReasonInvalidInstallModes, v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
		v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs)
}

func stepsToInstalling(from step, p controller.Progress) []step {
	if from.phase == v1alpha1.CSVPhaseInstalling {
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
func take(c *csv, now time.Time, steps ...step) {
	for _, s := range steps {
		if s != stepOf(c) {
			c.SetPhase(s.phase, s.reason, s.message, new(metav1.NewTime(now)))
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
