package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// Scope is what a namespace's OperatorGroup gives the operators there.
type Scope struct {
	// Group is nil unless there is exactly one.
	Group *group
	// Targets is sorted. The one name "" stands for all namespaces.
	Targets []string
	// Problem is why no operator can run there, or nil.
	Problem *State
}

// IsGlobal reports whether the group targets all namespaces.
func (s Scope) IsGlobal() bool { return slices.Equal(s.Targets, []string{metav1.NamespaceAll}) }

// Watch is the targets as a Release has them.
func (s Scope) Watch() []string {
	if s.IsGlobal() {
		return nil
	}
	return s.Targets
}

// Account is nil where the controller's own rights are used.
func (s Scope) Account() *release.ID {
	if s.Group == nil || s.Group.Spec.ServiceAccountName == "" {
		return nil
	}
	return &release.ID{Namespace: s.Group.Namespace, Name: s.Group.Spec.ServiceAccountName}
}

// FailsForward reports whether the group lets an upgrade replace a failed CSV.
func (s Scope) FailsForward() bool {
	return s.Group != nil && s.Group.UpgradeStrategy() == operatorsv1.UpgradeStrategyUnsafeFailForward
}

// Overlaps reports whether two groups have a namespace in common, counting their own.
func (s Scope) Overlaps(other Scope) bool {
	return Overlap(append([]string{s.Group.Namespace}, s.Targets...), append([]string{other.Group.Namespace}, other.Targets...))
}

// Overlap reports whether two lists have a namespace in common. The name "" stands for all.
func Overlap(a, b []string) bool {
	return slices.Contains(a, metav1.NamespaceAll) || slices.Contains(b, metav1.NamespaceAll) ||
		slices.ContainsFunc(a, func(namespace string) bool { return slices.Contains(b, namespace) })
}

// TargetsOf returns, sorted, the namespaces that a group watches. The one name "" stands for all.
func (w *Snapshot) TargetsOf(g *group) ([]string, error) {
	return Targets(g.Spec, func(selector labels.Selector) (selected []string) {
		for name, namespace := range w.Namespaces {
			if selector.Matches(labels.Set(namespace.Labels)) {
				selected = append(selected, name)
			}
		}
		return selected
	})
}

// Targets is TargetsOf for a caller that has its own way to know which namespaces a selector matches.
func Targets(spec operatorsv1.OperatorGroupSpec, matching func(labels.Selector) []string) ([]string, error) {
	if named := spec.TargetNamespaces; len(named) > 0 {
		if slices.Contains(named, metav1.NamespaceAll) {
			return nil, errors.New(`targetNamespaces contains "". To watch all namespaces, leave targetNamespaces out`)
		}
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector is invalid: %w", err)
	}
	if spec.Selector == nil || selector.Empty() {
		return []string{metav1.NamespaceAll}, nil
	}
	return slices.Sorted(slices.Values(matching(selector))), nil
}

// ScopeIn returns a namespace's scope, which has a Problem unless there is exactly one group and it has a target.
func (w *Snapshot) ScopeIn(namespace string) Scope {
	if s, known := w.scopes[namespace]; known {
		return s
	}
	var s Scope
	switch groups := w.Groups[namespace]; len(groups) {
	case 0:
		s.Problem = Failed(v1alpha1.CSVReasonNoOperatorGroup,
			"namespace %s has no OperatorGroup. Create one there; with an empty spec it watches all namespaces", namespace)
	case 1:
		var err error
		s.Group = groups[0]
		if s.Targets, err = w.TargetsOf(s.Group); len(s.Targets) == 0 {
			s.Problem = Failed(v1alpha1.CSVReasonNoTargetNamespaces, "OperatorGroup %s has no target: %v",
				s.Group.Name, cmp.Or(err, errors.New("its selector matches no namespace. Label one, or change the selector")))
		}
	default:
		names := make([]string, len(groups))
		for i, g := range groups {
			names[i] = g.Name
		}
		s.Problem = Failed(v1alpha1.CSVReasonTooManyOperatorGroups,
			"namespace %s has %d OperatorGroups (%s). Delete all but one", namespace, len(groups), strings.Join(names, ", "))
	}
	return s
}

// Misfit says why a CSV cannot be a member of its namespace's group, or is nil.
func (w *Snapshot) Misfit(c *csv) *State {
	if cause := olm.Unreadable(c); cause != "" {
		return Failed(v1alpha1.CSVReasonInvalidStrategy, "the spec cannot be read: %s. Check that spec.version is a semantic version, such as 1.2.3", cause)
	}
	s := w.ScopeIn(c.Namespace)
	if s.Problem != nil {
		return s.Problem
	}
	modes, err := v1alpha1.NewInstallModeSet(c.Spec.InstallModes)
	if err != nil {
		return Failed(v1alpha1.CSVReasonInvalidInstallModes, "%v", err)
	}
	if err := modes.Supports(c.Namespace, s.Targets); err != nil {
		return Failed(v1alpha1.CSVReasonUnsupportedOperatorGroup, "%v. %s supports %s: change the targets of OperatorGroup %s to suit",
			err, c.Name, cmp.Or(SupportedModes(c.Spec.InstallModes), "no install mode"), s.Group.Name)
	}
	return nil
}

// SupportedModes names the install modes that are supported, with commas between.
func SupportedModes(modes []v1alpha1.InstallMode) string {
	var supported []string
	for _, mode := range modes {
		if mode.Supported {
			supported = append(supported, string(mode.Type))
		}
	}
	return strings.Join(supported, ", ")
}

// Exclusion says why a CSV cannot be a member of its group or may not provide its APIs, or is nil.
func (w *Snapshot) Exclusion(c *csv) *State {
	if trouble := w.Misfit(c); trouble != nil {
		return trouble
	}
	return w.conflicts()[c]
}

// OwnedAPIs returns the APIs of the CRDs and APIServices that a CSV owns.
func OwnedAPIs(c *csv) []schema.GroupVersionKind {
	var apis []schema.GroupVersionKind
	for _, owned := range c.Spec.CustomResourceDefinitions.Owned {
		apis = append(apis, APIOf(owned))
	}
	for _, owned := range c.Spec.APIServiceDefinitions.Owned {
		apis = append(apis, schema.GroupVersionKind{Group: owned.Group, Version: owned.Version, Kind: owned.Kind})
	}
	return apis
}

// APIOf returns the API that a CSV's description of a CRD names.
func APIOf(crd v1alpha1.CRDDescription) schema.GroupVersionKind {
	_, apiGroup, _ := strings.Cut(crd.Name, ".")
	return schema.GroupVersionKind{Group: apiGroup, Version: crd.Version, Kind: crd.Kind}
}

// APINames returns a CSV's owned APIs, spelled as in a group's olm.providedAPIs annotation.
func APINames(c *csv) []string {
	var names []string
	for _, api := range OwnedAPIs(c) {
		names = append(names, bundle.APIName(api))
	}
	return names
}

// ListedAPIs returns the APIs in a group's olm.providedAPIs annotation.
func ListedAPIs(g *group) []string {
	return strings.FieldsFunc(g.Annotations[operatorsv1.OperatorGroupProvidedAPIsAnnotationKey], func(r rune) bool { return r == ',' || r == ' ' })
}

// claim says that a group provides an API. csv is nil if the group lists the API statically.
type claim struct {
	Scope
	csv *csv
}

// settleAPIs gives each API to the first who wants it among groups that meet:
// static lists, then the CSVs that have it already, then those that run, then the oldest.
func (w *Snapshot) settleAPIs() map[*csv]*State {
	claims := map[string][]claim{}
	for namespace := range w.Groups {
		if s := w.ScopeIn(namespace); s.Problem == nil && s.Group.Spec.StaticProvidedAPIs {
			for _, api := range ListedAPIs(s.Group) {
				claims[api] = append(claims[api], claim{Scope: s})
			}
		}
	}
	var owners, unlisted, newcomers []*csv
	for _, c := range w.CSVs {
		switch {
		case w.Misfit(c) != nil:
		case w.ownsAPIs(c):
			owners = append(owners, c)
		case Running(c):
			// An edit of a CSV must not stop an operator that had the API first.
			unlisted = append(unlisted, c)
		default:
			newcomers = append(newcomers, c)
		}
	}
	conflicts := map[*csv]*State{}
	for _, c := range slices.Concat(owners, unlisted, newcomers) {
		if conflicts[c] = w.conflictOf(c, claims); conflicts[c] == nil {
			for _, api := range APINames(c) {
				claims[api] = append(claims[api], claim{w.ScopeIn(c.Namespace), c})
			}
		}
	}
	return conflicts
}

// Running reports whether a CSV's phase says that its operator runs or is being started.
func Running(c *csv) bool {
	switch c.Status.Phase {
	case v1alpha1.CSVPhaseInstallReady, v1alpha1.CSVPhaseInstalling, v1alpha1.CSVPhaseSucceeded, v1alpha1.CSVPhaseReplacing:
		return true
	}
	return false
}

func (w *Snapshot) ownsAPIs(c *csv) bool {
	listed := ListedAPIs(w.ScopeIn(c.Namespace).Group)
	return c.Status.Phase != v1alpha1.CSVPhaseNone && c.Status.Reason != v1alpha1.CSVReasonOwnerConflict &&
		c.Status.Reason != v1alpha1.CSVReasonInterOperatorGroupOwnerConflict &&
		!slices.ContainsFunc(APINames(c), func(api string) bool { return !slices.Contains(listed, api) })
}

func (w *Snapshot) conflictOf(c *csv, claims map[string][]claim) *State {
	own := w.ScopeIn(c.Namespace)
	for _, api := range APINames(c) {
		for _, other := range claims[api] {
			switch {
			case other.Group == own.Group && other.csv != nil && w.InstallOf(other.csv) != w.InstallOf(c):
				return Failed(v1alpha1.CSVReasonOwnerConflict, "%s is owned by %s, which this does not replace. Delete one of them", api, other.csv.Name)
			case other.Group == own.Group || !own.Overlaps(other.Scope):
			case own.Group.Spec.StaticProvidedAPIs && slices.Contains(ListedAPIs(own.Group), api):
				return Failed(v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs,
					"OperatorGroup %s and the one in namespace %s both reserve %s for the same namespaces. Take it off one list", own.Group.Name, other.Group.Namespace, api)
			case other.csv == nil:
				return Failed(v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
					"%s is reserved for the same namespaces by the OperatorGroup in namespace %s. Install it there, or watch other namespaces", api, other.Group.Namespace)
			default:
				return Failed(v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
					"%s is provided to the same namespaces by %s in namespace %s. Use that one, or remove it and this one is installed", api, other.csv.Name, other.csv.Namespace)
			}
		}
	}
	for _, api := range APINames(c) {
		if own.Group.Spec.StaticProvidedAPIs && !slices.Contains(ListedAPIs(own.Group), api) {
			return Failed(v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs,
				"OperatorGroup %s has staticProvidedAPIs, and lacks %s. Add it to the annotation %s", own.Group.Name, api, operatorsv1.OperatorGroupProvidedAPIsAnnotationKey)
		}
	}
	return nil
}

// ProvidedBy returns, sorted, the APIs that a group's members own.
func (w *Snapshot) ProvidedBy(g *group) []string {
	var apis []string
	for _, c := range w.csvsIn[g.Namespace] {
		if w.Exclusion(c) == nil {
			apis = append(apis, APINames(c)...)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
