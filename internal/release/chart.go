package release

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// HelmAnnotations returns those by which Helm knows an object for a release's.
func HelmAnnotations(id ID) map[string]string {
	return map[string]string{helmNameAnnotation: id.Name, helmNamespaceAnnotation: id.Namespace}
}

// HelmReleaseOf returns the Helm release that an object is annotated with, or the zero ID.
func HelmReleaseOf(object metav1.Object) ID {
	annotations := object.GetAnnotations()
	return ID{Namespace: annotations[helmNamespaceAnnotation], Name: annotations[helmNameAnnotation]}
}

// Chart is what Helm records of a release besides its objects. With it, a component
// that was rendered from a chart can be handed to Helm after its source is gone.
type Chart struct {
	// Release is the name and namespace that the templates saw, and Revision the number.
	Release  ID  `json:"release"`
	Revision int `json:"revision"`
	// Metadata is Chart.yaml, in the form of Helm's JSON.
	Metadata any `json:"metadata"`
	// Defaults includes those of the subcharts. Values is what went over them.
	Defaults map[string]any `json:"defaults,omitempty"`
	Values   map[string]any `json:"values,omitempty"`
	// Templates names the template of each object, by the String of its Ref.
	Templates map[string]string `json:"templates,omitempty"`
	// Static is the objects from crds/ folders, which are no part of a Helm release.
	Static []Ref `json:"static,omitempty"`
	// Hooks includes those that the install leaves out.
	Hooks []*unstructured.Unstructured `json:"hooks,omitempty"`
	Notes string                       `json:"notes,omitempty"`
	// Generates means that the templates generate random values.
	Generates bool `json:"generates,omitempty"`
	// Patched means that a stack has patched the rendered objects.
	Patched bool `json:"patched,omitempty"`
}

// HelmRevision is one revision of a Helm release that an install leaves in its place.
type HelmRevision struct {
	*Chart
	// Manifests is its objects and hooks, as they were rendered.
	Manifests []*unstructured.Unstructured
	// Failed means that the run which brought it did not finish.
	Failed bool
	// From names the install's revision, so that a second run knows the records of the first.
	From string
}
