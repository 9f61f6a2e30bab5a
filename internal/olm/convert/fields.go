package convert

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// source is an object from which each field is taken as it is converted, so that the rest can be reported.
type source struct {
	*unstructured.Unstructured
	found finding.List
}

func newSource(object *unstructured.Unstructured) *source {
	s := &source{Unstructured: object.DeepCopy()}
	manifest.Clean(s.Unstructured)
	return s
}

func (s *source) say(code finding.Code, fix remedy.Remedy, format string, args ...any) {
	s.found = append(s.found, code.On(release.RefOf(s.Unstructured).String(), format, args...).WithRemedy(fix))
}

// take removes a field of the spec, named with dots, and returns it. One of another type stays, to be reported.
func take[T any](s *source, path string) (value T) {
	fields := strings.Split("spec."+path, ".")
	raw, _, _ := unstructured.NestedFieldNoCopy(s.Object, fields...)
	value, ok := raw.(T)
	if ok {
		unstructured.RemoveNestedField(s.Object, fields...)
	} else if _, scalar := any(value).(string); raw != nil && scalar {
		s.say(NotExpressible, remedy.Say("Put it in quotes."), "spec.%s is not a string", path)
	}
	return value
}

func takeStrings(s *source, path string) []string {
	fields := strings.Split("spec."+path, ".")
	values, _, err := unstructured.NestedStringSlice(s.Object, fields...)
	if raw, _, _ := unstructured.NestedFieldNoCopy(s.Object, fields...); err != nil && raw != nil {
		s.say(NotExpressible, remedy.Say("Correct it."), "spec.%s is not a list of strings", path)
	}
	unstructured.RemoveNestedField(s.Object, fields...)
	return values
}

// takeInto decodes a field that means the same in the result.
func takeInto[T any](s *source, path string) *T {
	fields := take[map[string]any](s, path)
	if len(fields) == 0 {
		return nil
	}
	value := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, value, true); err != nil {
		s.say(NotExpressible, remedy.Say("Correct it."), "spec.%s: %v", path, err)
	}
	return value
}

// finish reports what has not been taken.
func (s *source) finish() finding.List {
	if left := leaves("spec", s.Object["spec"]); len(left) > 0 {
		var fix remedy.Remedy
		if slices.ContainsFunc(left, func(path string) bool { return strings.Contains(strings.ToLower(path), "secret") }) {
			fix = remedy.Say("Give the controller the login: %s", remedy.Davit("olm", "install", remedy.PullSecret.Is("FILE")))
		}
		s.say(NoEquivalent, fix, "OLM v1 has no equivalent of %s", strings.Join(left, ", "))
	}
	return s.found
}

func leaves(path string, value any) []string {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		var paths []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			paths = append(paths, leaves(path+"."+key, value[key])...)
		}
		return paths
	}
	return []string{path}
}

// metadata carries labels and annotations over, but for those that OLM or davit wrote.
func (s *source) metadata(kind string) (metav1.TypeMeta, metav1.ObjectMeta) {
	own := func(all map[string]string) map[string]string {
		maps.DeleteFunc(all, func(key, _ string) bool {
			return strings.HasPrefix(key, "operators.coreos.com/") || key == "olm.managed" || key == "olm.generated-by" || key == olm.VersionAnnotation
		})
		return all
	}
	meta := metav1.ObjectMeta{Name: s.GetName(), Labels: own(s.GetLabels()), Annotations: own(s.GetAnnotations())}
	release.Mark{}.Stamp(&meta)
	return metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: kind}, meta
}

// Untyped returns an object as a manifest.
func Untyped(object any) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(fields, "status")
	return &unstructured.Unstructured{Object: fields}, err
}
