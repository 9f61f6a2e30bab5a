package guard

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

// sealed is one of the guard's admission objects. live is nil if it is missing.
type sealed struct {
	resource       schema.GroupVersionResource
	rendered, live *unstructured.Unstructured
}

func (s sealed) edited() bool {
	return s.live != nil && s.live.GetAnnotations()[checksumAnnotation] != checksumOf(s.live)
}

func readSealed(ctx context.Context, c *kube.Client, o Options) ([]sealed, error) {
	rel, err := Release(o)
	if err != nil {
		return nil, err
	}
	var all []sealed
	for _, object := range rel.Components[len(rel.Components)-1].Objects {
		s := sealed{rendered: object.Manifest}
		s.resource, _ = meta.UnsafeGuessKindToResource(s.rendered.GroupVersionKind())
		if s.live, err = c.Get(ctx, s.resource, "", s.rendered.GetName()); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

// alterations names each of the guard's admission objects that has been edited or deleted.
func alterations(ctx context.Context, c *kube.Client, o Options) ([]string, error) {
	all, err := readSealed(ctx, c, o)
	var altered []string
	for _, s := range all {
		if s.live == nil {
			altered = append(altered, release.RefOf(s.rendered).String()+" is missing")
		} else if s.edited() {
			altered = append(altered, release.RefOf(s.live).String()+" has been edited")
		}
	}
	return altered, err
}

// Edited returns the guard's admission objects that are not as they were installed.
func Edited(ctx context.Context, c *kube.Client, o Options) ([]release.Ref, error) {
	all, err := readSealed(ctx, c, o)
	var edited []release.Ref
	for _, s := range all {
		if s.edited() {
			edited = append(edited, release.RefOf(s.live))
		}
	}
	return edited, err
}

// Restore takes out of those objects what others have added, which an apply leaves in place.
func Restore(ctx context.Context, c *kube.Client, o Options) error {
	return kube.RetryOnConflict(ctx, func() error {
		all, err := readSealed(ctx, c, o)
		for _, s := range all {
			if err == nil && s.edited() {
				_, err = c.In(s.resource, "").Update(ctx, s.restored(), metav1.UpdateOptions{FieldManager: Name})
			}
		}
		return err
	})
}

// restored keeps the address and the CA, which the guard has completed.
func (s sealed) restored() *unstructured.Unstructured {
	restored := s.rendered.DeepCopy()
	restored.Object["metadata"] = s.live.Object["metadata"]
	webhooks, _ := restored.Object["webhooks"].([]any)
	if live, _ := s.live.Object["webhooks"].([]any); len(live) > 0 {
		for _, webhook := range webhooks {
			webhook.(map[string]any)["clientConfig"] = live[0].(map[string]any)["clientConfig"]
		}
	}
	return restored
}
