package check

import (
	"math"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

type scale = apiextensionsv1.CustomResourceSubresourceScale

func scaleOf(crd *versions.CRD, version string) *scale {
	if v := versions.Find(crd, version); v != nil && v.Subresources != nil {
		return v.Subresources.Scale
	}
	return nil
}

// gainsScale reports whether a version of next has a scale subresource that the one of live lacks.
func gainsScale(live *versions.CRD, from string, next *versions.CRD, to string) bool {
	now := scaleOf(next, to)
	return now != nil && !equality.Semantic.DeepEqual(scaleOf(live, from), now)
}

// scaleErrors returns the values that a scale subresource cannot read. The server
// checks them on every write of an object, and ratcheting forgives none.
func scaleErrors(s *scale, object map[string]any) field.ErrorList {
	if s == nil {
		return nil
	}
	steps := func(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }
	var errs field.ErrorList
	refuse := func(path, needed string) {
		errs = append(errs, field.Invalid(field.NewPath(strings.TrimPrefix(path, ".")), nil, "the scale subresource needs "+needed))
	}
	for _, path := range []string{s.SpecReplicasPath, s.StatusReplicasPath} {
		if n, _, err := unstructured.NestedInt64(object, steps(path)...); err != nil || n < 0 || n > math.MaxInt32 {
			refuse(path, "a non-negative 32-bit integer")
		}
	}
	if path := s.LabelSelectorPath; path != nil {
		if _, _, err := unstructured.NestedString(object, steps(*path)...); err != nil {
			refuse(*path, "a string")
		}
	}
	return errs
}
