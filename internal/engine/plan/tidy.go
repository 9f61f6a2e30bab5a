package plan

import (
	"encoding/base64"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/release"
)

// withOwnMetadata copies enough of an object for its metadata and top-level
// keys to be edited. CRDs are megabytes, and the rest of them is only read.
func withOwnMetadata(u *unstructured.Unstructured) *unstructured.Unstructured {
	object := maps.Clone(u.Object)
	object["metadata"] = runtime.DeepCopyJSONValue(object["metadata"])
	return &unstructured.Unstructured{Object: object}
}

// tidy removes what only the server may set, and what would hide drift.
func tidy(manifest *unstructured.Unstructured) error {
	metadata, _ := manifest.Object["metadata"].(map[string]any)
	for _, key := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink"} {
		delete(metadata, key)
	}
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return value == nil })
	for _, part := range []string{"labels", "annotations"} {
		values, _ := metadata[part].(map[string]any)
		for key, value := range values {
			if value == nil {
				values[key] = ""
			} else if _, ok := value.(string); !ok {
				return fmt.Errorf("metadata.%s[%q] is not a string", part, key)
			}
		}
	}
	// A manifest exported from a cluster must not bring its old owner along.
	release.Mark{}.Stamp(manifest)

	// A new claim that says it has been bound is taken for one that has lost its volume.
	if release.RefOf(manifest).IsCore("PersistentVolumeClaim") {
		unstructured.RemoveNestedField(manifest.Object, "metadata", "annotations", "pv.kubernetes.io/bind-completed")
	}

	// The server does not serve a CRD whose CA bundle is the placeholder.
	caBundle := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
	if value, _, _ := unstructured.NestedString(manifest.Object, caBundle...); value == fields.PlaceholderCABundle && release.RefOf(manifest).IsCRD() {
		manifest.Object["spec"] = runtime.DeepCopyJSONValue(manifest.Object["spec"])
		unstructured.RemoveNestedField(manifest.Object, caBundle...)
	}
	if release.RefOf(manifest).IsWorkload() && manifest.Object["spec"] != nil {
		fields.TidyPods(manifest)
	}
	if release.RefOf(manifest).IsCore("Secret") {
		return tidySecret(manifest.Object)
	}
	return nil
}

// tidySecret moves stringData into data, because the server never returns it and
// nobody could see it change. It refuses values of any other shape than text,
// which the server would quote in its own refusal.
func tidySecret(secret map[string]any) error {
	data := map[string]any{}
	for _, part := range []string{"data", "stringData"} {
		values, ok := secret[part].(map[string]any)
		if !ok && secret[part] != nil {
			return fmt.Errorf("%s is not a map", part)
		}
		for key, value := range values {
			text, ok := value.(string)
			if !ok && value != nil {
				return fmt.Errorf("%s[%q] is not a string", part, key)
			}
			if data[key] = value; part == "stringData" {
				data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			}
		}
	}
	if secret["stringData"] != nil {
		secret["data"] = data
		delete(secret, "stringData")
	}
	return nil
}
