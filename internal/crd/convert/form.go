package convert

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/manifest"
)

var errTwoForms = errors.New("the values that the rules compute were not all last written in one version that the rules know, so their form is in doubt")

// isInOldForm tells the form of the values that the rules would change by the version in which they were last written.
func (s *Stored) isInOldForm(object, converted *unstructured.Unstructured) (bool, error) {
	if s.from == s.to {
		return false, errNotIdempotent
	}
	entries := object.GetManagedFields()
	written := objects.VersionsOfChanges(entries, object.Object, converted.Object, s.alike)
	if len(written) == 0 {
		// Nobody has written them, so they may have come with the rest of the spec.
		if rest := objects.VersionsWritten(entries, false); !slices.ContainsFunc(rest, s.isAlike) && (s.again || s.areNewDefaults(object, converted)) {
			written = rest
		}
	}
	if marked, _, _ := strings.Cut(object.GetAnnotations()[convertedAnnotation], " "); len(written) == 0 {
		if written = []string{cmp.Or(marked, s.from)}; s.again && len(entries) == 0 {
			// It may be new, restored from before the conversion, or written back. With no sign, the version is in doubt.
			written = []string{objects.AppliedIn(object)}
		}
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

// runPastNewDefaults hides from the rules each value that nobody has written, and that only the new version gives by default.
// A server that stores the new version adds those to an object in the old form.
func (s *Stored) runPastNewDefaults(ctx context.Context, object *unstructured.Unstructured) (rules.Result, error) {
	var hidden []rules.Path
	if paths := check.NewDefaults(s.Live, s.from, s.Next, s.to, object.Object); len(paths) > 0 {
		entries := object.GetManagedFields()
		hidden = slices.DeleteFunc(paths, func(path rules.Path) bool { return len(entries) == 0 || objects.IsOwned(entries, object.Object, path) })
	}
	if len(hidden) == 0 {
		return s.run(ctx, object.Object, false)
	}
	bare := object.DeepCopy().Object
	for _, path := range hidden {
		path.Remove(bare)
	}
	result, err := s.run(ctx, bare, false)
	needed := err != nil
	if needed {
		// The rules expect a value there, so what they make of it is undone.
		result, err = s.run(ctx, object.Object, false)
	}
	for _, path := range hidden {
		_, hasParent := path[:len(path)-1].In(result.Object)
		if _, isSet := path.In(result.Object); hasParent && (needed || !isSet) {
			value, _ := path.In(object.Object)
			_, _ = path.Put(result.Object, value) // A parent of another type has no such default.
		}
	}
	return result, err
}

// isApplied reports whether someone has applied a whole manifest in an old version. An edit may only have adjusted a converted value.
func (s *Stored) isApplied(object metav1.Object) bool {
	return s.isAlike(objects.AppliedIn(object)) || slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && s.isAlike(versions.NameIn(entry.APIVersion))
	})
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

// markOf covers only the values that the rules would change again, so that it outlasts an edit of any other.
func (s *Stored) markOf(ctx context.Context, object *unstructured.Unstructured) string {
	content := maps.Clone(object.Object)
	delete(content, "metadata")
	values := []any{content}
	if again, err := s.run(ctx, object.Object, false); err == nil {
		values = otherwise(content, again.Object)
	}
	text, _ := json.Marshal(values) // They were decoded from JSON.
	return fmt.Sprintf("%s %.8x", s.to, sha256.Sum256(text))
}

// otherwise returns, in a stable order, the values of one tree that another has otherwise.
func otherwise(one, other any) (values []any) {
	fields, isMap := one.(map[string]any)
	items, isList := one.([]any)
	otherFields, _ := other.(map[string]any)
	otherItems, _ := other.([]any)
	switch {
	case isMap:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			values = append(values, otherwise(fields[key], otherFields[key])...)
		}
	case isList && len(items) == len(otherItems):
		for i, item := range items {
			values = append(values, otherwise(item, otherItems[i])...)
		}
	case !manifest.Equal(one, other):
		values = []any{one}
	}
	return values
}
