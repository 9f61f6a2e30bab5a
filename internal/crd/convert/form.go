package convert

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

var errTwoForms = errors.New("the values that the rules compute were not all last written in one version that the rules know, so their form is in doubt")

// isInOldForm tells the form of the values that the rules would change by the version in which they were last written.
func (s *Stored) isInOldForm(object, converted *unstructured.Unstructured) (bool, error) {
	if s.from == s.to {
		return false, errNotIdempotent
	}
	written := objects.VersionsOfChanges(object.GetManagedFields(), object.Object, converted.Object, s.alike)
	if rest := objects.VersionsWritten(object.GetManagedFields(), false); len(written) == 0 && !slices.ContainsFunc(rest, s.isAlike) && (s.again || s.areNewDefaults(object, converted)) {
		// Nobody has written them, so they came with the rest of the spec.
		written = rest
	}
	if marked, _, _ := strings.Cut(object.GetAnnotations()[convertedAnnotation], " "); len(written) == 0 {
		written = []string{cmp.Or(marked, s.from)}
	}
	all := func(is func(version string) bool) bool {
		return !slices.ContainsFunc(written, func(version string) bool { return !is(version) })
	}
	switch {
	case all(s.isAlike):
		return true, nil
	case all(func(version string) bool {
		return version == s.to || version == versions.Storage(s.Live) && !s.isAlike(version)
	}):
		// The storage version has no rules, or those would have been chosen.
		return false, nil
	}
	return false, errTwoForms
}

func (s *Stored) isAlike(version string) bool { return slices.Contains(s.alike, version) }

// fits reports whether the new version takes an object whole as it is.
func (s *Stored) fits(ctx context.Context, object map[string]any) bool {
	return len(s.target.Missing(object, s.target.Pruned(object))) == 0 && len(s.target.Violations(ctx, s.target.Defaulted(object))) == 0
}

// areNewDefaults reports whether each value that the rules would change is the one that the new version gives by default.
func (s *Stored) areNewDefaults(object, converted *unstructured.Unstructured) bool {
	unchanged, _ := common(object.Object, converted.Object).(map[string]any)
	return len(s.target.Missing(object.Object, s.target.Defaulted(unchanged))) == 0
}

// common returns one value without the fields that another has otherwise.
func common(one, other any) any {
	switch one := one.(type) {
	case map[string]any:
		others, _ := other.(map[string]any)
		fields := map[string]any{}
		for key, field := range one {
			if kept := common(field, others[key]); kept != nil {
				fields[key] = kept
			}
		}
		return fields
	case []any:
		others, _ := other.([]any)
		items := make([]any, min(len(one), len(others)))
		for i := range items {
			items[i] = common(one[i], others[i])
		}
		return items
	}
	if one != other {
		return nil
	}
	return one
}
