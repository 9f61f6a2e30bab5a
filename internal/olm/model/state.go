package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm"
)

// State is one entry in a CSV's history of phases.
type State struct {
	Phase   v1alpha1.ClusterServiceVersionPhase
	Reason  v1alpha1.ConditionReason
	Message string
	// Code is that of the first finding that blocks the CSV, or empty.
	Code finding.Code
}

// Failed returns a state in the phase Failed, with its message cut to fit a status.
func Failed(reason v1alpha1.ConditionReason, format string, args ...any) *State {
	return &State{Phase: v1alpha1.CSVPhaseFailed, Reason: reason, Message: olm.Clip(fmt.Sprintf(format, args...))}
}

// Pending returns a state in the phase Pending, with its message cut to fit a status.
func Pending(reason v1alpha1.ConditionReason, format string, args ...any) *State {
	return &State{Phase: v1alpha1.CSVPhasePending, Reason: reason, Message: olm.Clip(fmt.Sprintf(format, args...))}
}

// HasReason reports whether the state has one of the reasons. It is false for a nil state.
func (s *State) HasReason(reasons ...v1alpha1.ConditionReason) bool {
	return s != nil && slices.Contains(reasons, s.Reason)
}

// Cause is the code of the finding that blocks the CSV, or else the reason.
func (s *State) Cause() string { return cmp.Or(string(s.Code), string(s.Reason)) }

// StateOf returns the state that a CSV's status reports.
func StateOf(c *csv) State {
	return State{Phase: c.Status.Phase, Reason: c.Status.Reason, Message: c.Status.Message, Code: CodeIn(c.Status.RequirementStatus)}
}

// A CSV's status has no field for a finding's code, so the code is listed as a requirement
// that is not satisfied. Unlike an annotation, that changes in the same write as the phase.
const findingGroup, findingKind = "davit.dev", "Finding"

func isFinding(r v1alpha1.RequirementStatus) bool {
	return r.Group == findingGroup && r.Kind == findingKind
}

// CodeIn returns the code of the finding among a CSV's requirements, or empty.
func CodeIn(requirements []v1alpha1.RequirementStatus) finding.Code {
	if i := slices.IndexFunc(requirements, isFinding); i >= 0 {
		return finding.Code(requirements[i].Name)
	}
	return ""
}

// WithCode returns a CSV's requirements with a finding's code, or with none if that is empty.
func WithCode(requirements []v1alpha1.RequirementStatus, code finding.Code) []v1alpha1.RequirementStatus {
	requirements = slices.DeleteFunc(slices.Clone(requirements), isFinding)
	if code == "" {
		return requirements
	}
	return append(requirements, v1alpha1.RequirementStatus{
		Group: findingGroup, Kind: findingKind, Name: string(code),
		Status: v1alpha1.RequirementStatusReasonPresentNotSatisfied, Message: "status.message has the cause and the fix",
	})
}

// Excluded is true of the failures that are about a CSV's group, and not about the CSV.
func (s *State) Excluded() bool {
	return s.HasReason(v1alpha1.CSVReasonNoOperatorGroup, v1alpha1.CSVReasonTooManyOperatorGroups, v1alpha1.CSVReasonNoTargetNamespaces,
		v1alpha1.CSVReasonUnsupportedOperatorGroup, v1alpha1.CSVReasonInvalidInstallModes, v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
		v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs)
}

// Malformed says what OLM refuses in a CSV itself, or is nil.
func Malformed(c *csv) *State {
	if name := c.Spec.InstallStrategy.StrategyName; name != v1alpha1.InstallStrategyNameDeployment {
		return Failed(v1alpha1.CSVReasonInvalidStrategy, "the install strategy is %q, and the only one defined is %q", name, v1alpha1.InstallStrategyNameDeployment)
	}
	strategy := c.Spec.InstallStrategy.StrategySpec
	for _, entry := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		if i := slices.IndexFunc(entry.Rules, ungrantable); i >= 0 {
			return Failed(v1alpha1.CSVReasonInvalidStrategy, "no role can contain the rule %s. It needs a verb, and either resources or nonResourceURLs", JSON(entry.Rules[i]))
		}
	}
	named := map[string]bool{}
	for _, webhook := range c.Spec.WebhookDefinitions {
		if named[webhook.GenerateName] {
			return Failed(v1alpha1.CSVReasonInvalidWebhookDescription, "two webhooks have the generateName %q", webhook.GenerateName)
		}
		named[webhook.GenerateName] = true
		if slices.ContainsFunc(webhook.Rules, interceptsOLM) {
			return Failed(v1alpha1.CSVReasonInvalidWebhookDescription,
				"webhook %s intercepts every API group, OLM's own or webhook configurations, and could block its own repair", webhook.GenerateName)
		}
		if webhook.Type != v1alpha1.ConversionWebhook {
			continue
		}
		if slices.ContainsFunc(c.Spec.InstallModes, func(m v1alpha1.InstallMode) bool {
			return m.Supported && m.Type != v1alpha1.InstallModeTypeAllNamespaces
		}) {
			return Failed(v1alpha1.CSVReasonComponentFailed, "a CSV with a conversion webhook may support no install mode but AllNamespaces")
		}
		if len(webhook.ConversionCRDs) == 0 || slices.ContainsFunc(webhook.ConversionCRDs, func(name string) bool { return !c.OwnsCRD(name) }) {
			return Failed(v1alpha1.CSVReasonComponentFailed, "webhook %s needs conversionCRDs, all of which the CSV owns", webhook.GenerateName)
		}
	}
	return nil
}

func ungrantable(rule rbacv1.PolicyRule) bool {
	return len(rule.Verbs) == 0 || len(rule.NonResourceURLs) > 0 && len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0
}

func interceptsOLM(rule admissionv1.RuleWithOperations) bool {
	if slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, v1alpha1.GroupName) {
		return true
	}
	return slices.Contains(rule.APIGroups, admissionv1.GroupName) && slices.ContainsFunc(rule.Resources, func(resource string) bool {
		return resource == "*" || strings.HasSuffix(resource, "WebhookConfiguration")
	})
}
