package bundle

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Unbind frees a Release that was rendered for OLM v0 from its CSV and its
// OperatorGroup, in place. Its pods, roles and certificates stay the same.
func Unbind(rel *release.Release) {
	ofCSV := func(key, _ string) bool {
		return strings.HasPrefix(key, LabelOwner) || strings.HasPrefix(key, OperatorLabelPrefix)
	}
	for _, component := range rel.Components {
		for _, object := range component.Objects {
			labels := object.Manifest.GetLabels()
			maps.DeleteFunc(labels, ofCSV)
			object.Manifest.SetLabels(labels)
			if object.Late && len(rel.Watch) > 0 {
				selectByName(object.Manifest, rel.Watch)
			}
		}
		for _, certificate := range component.Certificates {
			maps.DeleteFunc(certificate.Labels, ofCSV)
		}
	}
}

// selectByName frees admission webhooks from the label of an OperatorGroup, which may be deleted next.
func selectByName(configuration *unstructured.Unstructured, namespaces []string) {
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if fields, ok := webhook.(map[string]any); ok {
			fields["namespaceSelector"] = map[string]any{"matchExpressions": []any{
				map[string]any{"key": corev1.LabelMetadataName, "operator": string(metav1.LabelSelectorOpIn), "values": untypedList(namespaces)},
			}}
		}
	}
}
