package convert

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

// convertedAnnotation has the version that an object has been converted to. Only an object that the rules would change a second time gets it.
const convertedAnnotation = "davit.dev/converted-to"

// Stored is the conversion of the stored objects that goes with one change of a CRD.
type Stored struct {
	Live, Next *versions.CRD
	// Interim is the CRD while the objects are converted.
	Interim *versions.CRD
	route
}

// KindOf returns the kind of a CRD's objects.
func KindOf(crd *versions.CRD) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

// ForStored returns nil unless some rules take the objects that are stored under live to next's storage version.
func ForStored(set rules.Set, live, next *versions.CRD) (*Stored, error) {
	to, sources := versions.Storage(next), versions.Stored(live)
	if from := versions.ConvertingFrom(live); from != "" {
		sources = []string{from}
	} else if versions.HasWebhook(live) {
		// That brings every object to the storage version first.
		sources = sources[:1]
	}
	for _, from := range sources {
		if found := set.Find(KindOf(live), from, to); found != nil {
			target, err := check.NewProver(next, to)
			return &Stored{Live: live, Next: next, Interim: interimOf(live, next, found), route: route{from: from, to: to, rules: found, target: target}}, err
		}
	}
	return nil, nil //nolint:nilnil // no rules apply
}

// From returns the version whose form the rules expect.
func (s *Stored) From() string { return s.from }

// Digest identifies the rules.
func (s *Stored) Digest() string { return s.rules.Digest }

// Convert returns an object in the new version, and whether anything else of it has changed. Converting the result again changes nothing.
func (s *Stored) Convert(ctx context.Context, stored *unstructured.Unstructured) (_ *unstructured.Unstructured, changed bool, _ error) {
	apiVersion, crosses := versions.APIVersion(s.Next, s.to), s.from != s.to
	same := stored.DeepCopy()
	same.SetAPIVersion(apiVersion)
	if crosses && stored.GetAnnotations()[convertedAnnotation] == s.to {
		return same, false, nil
	}
	result, err := s.run(ctx, same.Object, false)
	if err != nil || reflect.DeepEqual(same.Object, result.Object) {
		return same, false, err
	}
	converted := &unstructured.Unstructured{Object: result.Object}
	switch {
	case s.settled(ctx, result.Object, false):
	case !crosses:
		return nil, false, errNotIdempotent
	case writtenOnlyIn(stored, apiVersion):
		return same, false, nil
	default:
		_ = unstructured.SetNestedField(converted.Object, s.to, "metadata", "annotations", convertedAnnotation) // A stored object has metadata.
	}
	s.convertLastApplied(ctx, converted.Object, apiVersion)
	return converted, true, nil
}

// writtenOnlyIn reports whether all who have set an object's values did so in one version, and so in that form.
func writtenOnlyIn(object *unstructured.Unstructured, apiVersion string) bool {
	entries := object.GetManagedFields()
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion != apiVersion })
}
