package plan

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/prose"
)

// savedFromAnnotation names the object whose overwritten values a copy holds.
const savedFromAnnotation = "davit.dev/saved-from"

// saveDisplaced has the values that others wrote in a Secret, or in a bundle's ConfigMap,
// copied before they are overwritten. The copy is nobody's, so that it outlives the install.
func (c *Claim) saveDisplaced(w *Write, live *unstructured.Unstructured, keys []fields.Key) {
	if len(keys) == 0 || c.issued || !c.IsCore("Secret") && !c.Policy.KeepsEdits {
		return
	}
	w.Copy = &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": c.Kind}}
	paths := make([]string, len(keys))
	for i, key := range keys {
		value, _, _ := unstructured.NestedString(live.Object, key.Part, key.Name)
		_ = unstructured.SetNestedField(w.Copy.Object, value, key.Part, key.Name)
		paths[i] = key.String()
	}
	// The name comes from the content, so a run that is repeated makes no second copy. The UID keeps it from giving a value away.
	w.Copy.SetUID(live.GetUID())
	name := fmt.Sprintf("%.200s-saved-%.8s", c.Name, hashOf(w.Copy))
	w.Copy.SetUID("")
	w.Copy.SetNamespace(c.Namespace)
	w.Copy.SetName(name)
	w.Copy.SetAnnotations(map[string]string{savedFromAnnotation: c.Name})
	w.Findings = append(w.Findings, ValueReplaced.On(c.String(), "the source sets %s, where someone else has written another value; that is saved in %s %s", prose.Some(paths, 3), c.Kind, name).
		WithFix("If the old value is the right one, put it back. Then delete the copy."))
}
