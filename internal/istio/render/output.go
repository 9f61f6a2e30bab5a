package render

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"

	yaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Sorted returns every object in the order that istioctl prints them.
func Sorted(components []Component) []*unstructured.Unstructured {
	var all []*unstructured.Unstructured
	for _, component := range components {
		all = append(all, component.Objects...)
	}
	slices.SortStableFunc(all, func(x, y *unstructured.Unstructured) int {
		a, b := release.RefOf(x), release.RefOf(y)
		return cmp.Or(
			cmp.Compare(weight(a), weight(b)),
			cmp.Compare(a.Group, b.Group),
			cmp.Compare(a.Kind, b.Kind),
			cmp.Compare(a.Name, b.Name),
		)
	})
	return all
}

func weight(ref release.Ref) int {
	switch ref.GroupKind().String() {
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return -1000
	case "ServiceAccount", "ClusterRole.rbac.authorization.k8s.io":
		return 1
	case "ClusterRoleBinding.rbac.authorization.k8s.io":
		return 2
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return 3
	case "ConfigMap":
		return 100
	case "HorizontalPodAutoscaler.autoscaling":
		return 1001
	case "Service":
		return 10000
	}
	return 1000
}

// Write prints objects as istioctl does, each followed by a blank line and ---.
// Keys are in the library's own order, as there, so that a diff of the two is empty.
func Write(w io.Writer, objects []*unstructured.Unstructured) error {
	texts, errs := make([][]byte, len(objects)), make([]error, len(objects))
	var running sync.WaitGroup
	for i, object := range objects {
		running.Go(func() { texts[i], errs[i] = yaml.Marshal(object.Object) })
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, text := range texts {
		if _, err := w.Write(append(text, "\n---\n"...)); err != nil {
			return err
		}
	}
	return nil
}
