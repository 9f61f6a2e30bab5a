package olmv0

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

	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// seat is what a namespace's OperatorGroup gives the operators there.
type seat struct {
	// group is nil unless there is exactly one.
	group *group
	// targets is sorted. The one name "" stands for all namespaces.
	targets []string
	// trouble is why no operator can run there, or nil.
	trouble *step
}

func (s seat) global() bool { return slices.Equal(s.targets, []string{metav1.NamespaceAll}) }

// watch is the targets as a Release has them.
func (s seat) watch() []string {
	if s.global() {
		return nil
	}
	return s.targets
}

// account is nil where the controller's own rights are used.
func (s seat) account() *release.ID {
	if s.group == nil || s.group.Spec.ServiceAccountName == "" {
		return nil
	}
	return &release.ID{Namespace: s.group.Namespace, Name: s.group.Spec.ServiceAccountName}
}

func (s seat) failsForward() bool {
	return s.group != nil && s.group.UpgradeStrategy() == operatorsv1.UpgradeStrategyUnsafeFailForward
}

// meets reports whether two groups have a namespace in common, counting their own.
func (s seat) meets(other seat) bool {
	return s.global() || other.global() || slices.ContainsFunc(append([]string{s.group.Namespace}, s.targets...), func(namespace string) bool {
		return namespace == other.group.Namespace || slices.Contains(other.targets, namespace)
	})
}

func (w *world) targetsOf(g *group) ([]string, error) {
	if named := g.Spec.TargetNamespaces; len(named) > 0 {
		if slices.Contains(named, metav1.NamespaceAll) {
			return nil, errors.New(`targetNamespaces holds "". To watch all namespaces, leave targetNamespaces out`)
		}
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	}
	selector, err := metav1.LabelSelectorAsSelector(g.Spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector is invalid: %w", err)
	}
	if g.Spec.Selector == nil || selector.Empty() {
		return []string{metav1.NamespaceAll}, nil
	}
	var targets []string
	for name, namespace := range w.namespaces {
		if selector.Matches(labels.Set(namespace.Labels)) {
			targets = append(targets, name)
		}
	}
	slices.Sort(targets)
	return targets, nil
}

func (w *world) seatIn(namespace string) seat {
	if s, known := w.seats[namespace]; known {
		return s
	}
	var s seat
	switch groups := w.groups[namespace]; len(groups) {
	case 0:
		s.trouble = failed(v1alpha1.CSVReasonNoOperatorGroup,
			"namespace %s has no OperatorGroup. Create one there; with an empty spec it watches all namespaces", namespace)
	case 1:
		var err error
		s.group = groups[0]
		if s.targets, err = w.targetsOf(s.group); len(s.targets) == 0 {
			s.trouble = failed(v1alpha1.CSVReasonNoTargetNamespaces, "OperatorGroup %s has no target: %v",
				s.group.Name, cmp.Or(err, errors.New("its selector matches no namespace. Label one, or change the selector")))
		}
	default:
		names := make([]string, len(groups))
		for i, g := range groups {
			names[i] = g.Name
		}
		s.trouble = failed(v1alpha1.CSVReasonTooManyOperatorGroups,
			"namespace %s has %d OperatorGroups (%s). Delete all but one", namespace, len(groups), strings.Join(names, ", "))
	}
	return s
}

// misfit says why a CSV cannot be a member of its namespace's group, or is nil.
func (w *world) misfit(c *csv) *step {
	if cause := controller.Unreadable(c); cause != "" {
		return failed(v1alpha1.CSVReasonInvalidStrategy, "the spec cannot be read: %s. Check that spec.version is a semantic version, such as 1.2.3", cause)
	}
	s := w.seatIn(c.Namespace)
	if s.trouble != nil {
		return s.trouble
	}
	modes, err := v1alpha1.NewInstallModeSet(c.Spec.InstallModes)
	if err != nil {
		return failed(v1alpha1.CSVReasonInvalidInstallModes, "%v", err)
	}
	if err := modes.Supports(c.Namespace, s.targets); err != nil {
		var supported []string
		for _, mode := range c.Spec.InstallModes {
			if mode.Supported {
				supported = append(supported, string(mode.Type))
			}
		}
		return failed(v1alpha1.CSVReasonUnsupportedOperatorGroup, "%v. %s supports %s: change the targets of OperatorGroup %s to suit",
			err, c.Name, cmp.Or(strings.Join(supported, ", "), "no install mode"), s.group.Name)
	}
	return nil
}

// exclusion is misfit, and then whether the CSV may provide its APIs.
func (w *world) exclusion(c *csv) *step {
	if trouble := w.misfit(c); trouble != nil {
		return trouble
	}
	return w.conflicts()[c]
}

func ownedAPIs(c *csv) []schema.GroupVersionKind {
	var apis []schema.GroupVersionKind
	for _, owned := range c.Spec.CustomResourceDefinitions.Owned {
		apis = append(apis, apiOf(owned))
	}
	for _, owned := range c.Spec.APIServiceDefinitions.Owned {
		apis = append(apis, schema.GroupVersionKind{Group: owned.Group, Version: owned.Version, Kind: owned.Kind})
	}
	return apis
}

func apiOf(crd v1alpha1.CRDDescription) schema.GroupVersionKind {
	_, apiGroup, _ := strings.Cut(crd.Name, ".")
	return schema.GroupVersionKind{Group: apiGroup, Version: crd.Version, Kind: crd.Kind}
}

func apiNames(c *csv) []string {
	var names []string
	for _, api := range ownedAPIs(c) {
		names = append(names, bundle.APIName(api))
	}
	return names
}

func listedAPIs(g *group) []string {
	return strings.FieldsFunc(g.Annotations[operatorsv1.OperatorGroupProvidedAPIsAnnotationKey], func(r rune) bool { return r == ',' || r == ' ' })
}

// claim is a group's hold on an API. csv is nil for a static one.
type claim struct {
	seat
	csv *csv
}

// settleAPIs gives each API to the first who wants it among groups that meet:
// static lists, then the CSVs that have it already, then those that run, then the oldest.
func (w *world) settleAPIs() map[*csv]*step {
	claims := map[string][]claim{}
	for namespace := range w.groups {
		if s := w.seatIn(namespace); s.trouble == nil && s.group.Spec.StaticProvidedAPIs {
			for _, api := range listedAPIs(s.group) {
				claims[api] = append(claims[api], claim{seat: s})
			}
		}
	}
	var holders, unlisted, newcomers []*csv
	for _, c := range w.csvs {
		switch {
		case w.misfit(c) != nil:
		case w.holdsAPIs(c):
			holders = append(holders, c)
		case running(c):
			// An edit of a CSV must not stop an operator that had the API first.
			unlisted = append(unlisted, c)
		default:
			newcomers = append(newcomers, c)
		}
	}
	conflicts := map[*csv]*step{}
	for _, c := range slices.Concat(holders, unlisted, newcomers) {
		if conflicts[c] = w.conflictOf(c, claims); conflicts[c] == nil {
			for _, api := range apiNames(c) {
				claims[api] = append(claims[api], claim{w.seatIn(c.Namespace), c})
			}
		}
	}
	return conflicts
}

func running(c *csv) bool {
	switch c.Status.Phase {
	case v1alpha1.CSVPhaseInstallReady, v1alpha1.CSVPhaseInstalling, v1alpha1.CSVPhaseSucceeded, v1alpha1.CSVPhaseReplacing:
		return true
	}
	return false
}

func (w *world) holdsAPIs(c *csv) bool {
	listed := listedAPIs(w.seatIn(c.Namespace).group)
	return c.Status.Phase != v1alpha1.CSVPhaseNone && c.Status.Reason != v1alpha1.CSVReasonOwnerConflict &&
		c.Status.Reason != v1alpha1.CSVReasonInterOperatorGroupOwnerConflict &&
		!slices.ContainsFunc(apiNames(c), func(api string) bool { return !slices.Contains(listed, api) })
}

func (w *world) conflictOf(c *csv, claims map[string][]claim) *step {
	own := w.seatIn(c.Namespace)
	for _, api := range apiNames(c) {
		for _, other := range claims[api] {
			switch {
			case other.group == own.group && other.csv != nil && w.installOf(other.csv) != w.installOf(c):
				return failed(v1alpha1.CSVReasonOwnerConflict, "%s is owned by %s, which this does not replace. Delete one of them", api, other.csv.Name)
			case other.group == own.group || !own.meets(other.seat):
			case own.group.Spec.StaticProvidedAPIs && slices.Contains(listedAPIs(own.group), api):
				return failed(v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs,
					"OperatorGroup %s and the one in namespace %s both reserve %s for the same namespaces. Take it off one list", own.group.Name, other.group.Namespace, api)
			case other.csv == nil:
				return failed(v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
					"%s is reserved for the same namespaces by the OperatorGroup in namespace %s. Install it there, or watch other namespaces", api, other.group.Namespace)
			default:
				return failed(v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
					"%s is provided to the same namespaces by %s in namespace %s. Use that one, or remove it and this one is installed", api, other.csv.Name, other.csv.Namespace)
			}
		}
	}
	for _, api := range apiNames(c) {
		if own.group.Spec.StaticProvidedAPIs && !slices.Contains(listedAPIs(own.group), api) {
			return failed(v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs,
				"OperatorGroup %s has staticProvidedAPIs, and lacks %s. Add it to the annotation %s", own.group.Name, api, operatorsv1.OperatorGroupProvidedAPIsAnnotationKey)
		}
	}
	return nil
}

// providedBy returns, sorted, the APIs that a group's members own.
func (w *world) providedBy(g *group) []string {
	var apis []string
	for _, c := range w.csvsIn[g.Namespace] {
		if w.exclusion(c) == nil {
			apis = append(apis, apiNames(c)...)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
