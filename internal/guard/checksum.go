package guard

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// checksumAnnotation lets any version of davit tell whether what the guard is asked about has been edited.
const checksumAnnotation = "guard.davit.dev/checksum"

func isAdmission(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == admissionv1.GroupName
}

func addChecksum(object *unstructured.Unstructured) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[checksumAnnotation] = checksumOf(object)
	object.SetAnnotations(annotations)
}

func checksumOf(object *unstructured.Unstructured) string {
	text, _ := json.Marshal(significant([]any{object.Object["webhooks"], object.Object["spec"]})) // All of it was decoded from JSON.
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// significant leaves out the server's defaults, and what cannot let a change of a CRD past the guard while the probe reaches it.
// Some providers add a namespaceSelector to every webhook, which has no effect on CRDs.
func significant(value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = significant(item)
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for key, field := range value {
			inner, isMap := field.(map[string]any)
			ignored := slices.Contains([]string{"caBundle", "path", "namespaceSelector", "matchPolicy", "timeoutSeconds"}, key)
			if !ignored && (!isMap || len(inner) > 0) && (key != "scope" || field != "*") {
				fields[key] = significant(field)
			}
		}
		return fields
	}
	return value
}

// alterations names each of the guard's admission objects that has been edited or deleted.
func alterations(ctx context.Context, c *kube.Client, o Options) ([]string, error) {
	rel, err := Release(o)
	if err != nil {
		return nil, err
	}
	var altered []string
	for _, object := range rel.Components[len(rel.Components)-1].Objects {
		resource, _ := meta.UnsafeGuessKindToResource(object.Manifest.GroupVersionKind())
		switch live, err := c.Get(ctx, resource, "", object.Manifest.GetName()); {
		case err != nil:
			return nil, err
		case live == nil:
			altered = append(altered, release.RefOf(object.Manifest).String()+" is missing")
		case live.GetAnnotations()[checksumAnnotation] != checksumOf(live):
			altered = append(altered, release.RefOf(live).String()+" has been edited")
		}
	}
	return altered, nil
}
