package plan

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// savedFromAnnotation names the object whose overwritten values a copy holds.
const savedFromAnnotation = "davit.dev/saved-from"

// saveDisplaced has the values that others wrote in a Secret, or in a bundle's ConfigMap,
// copied before they are overwritten. The copy is nobody's, so that it outlives the install.
func (c *Claim) saveDisplaced(w *Write, live *unstructured.Unstructured, keys []fields.Key) {
	if len(keys) == 0 || c.issued || !c.IsCore("Secret") && !c.Policy.KeepsEdits {
		return
	}
	paths := make([]string, len(keys))
	for i, key := range keys {
		paths[i] = key.String()
	}
	w.Copy = copyOf(live, keys)
	w.Findings = append(w.Findings, ValueReplaced.On(c.String(), "the source sets %s, where someone else has written another value; that is saved in %s %s", prose.Some(paths, 3), c.Kind, w.Copy.GetName()).
		WithFix("If the old value is the right one, put it in the source. Then delete the copy."))
}

func copyOf(live *unstructured.Unstructured, keys []fields.Key) *unstructured.Unstructured {
	saved := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": live.GetKind()}}
	for _, key := range keys {
		_ = unstructured.SetNestedField(saved.Object, text(live, key.Part, key.Name), key.Part, key.Name)
	}
	// The name comes from the content, so a run that is repeated makes no second copy. The UID keeps it from giving a value away.
	saved.SetUID(live.GetUID())
	name := fmt.Sprintf("%.200s-saved-%.8s", live.GetName(), hashOf(saved))
	saved.SetUID("")
	saved.SetNamespace(live.GetNamespace())
	saved.SetName(name)
	saved.SetAnnotations(map[string]string{savedFromAnnotation: live.GetName()})
	return saved
}

// overwritten returns the fields that someone has edited since the last revision, and that a new one sets again.
func (c *Claim) overwritten(live *unstructured.Unstructured, owners fields.Owners) []string {
	if mark := release.MarkOf(live); len(owners.Priors) != 1 || mark.Hash == c.hash || mark.Hash != hashOf(owners.Priors[0]) {
		return nil
	}
	edited := func(manifest *unstructured.Unstructured) []string {
		return owners.Drift(owners.Yield(manifest, c.policy()).Manifest)
	}
	return common(edited(owners.Priors[0]), edited(c.Manifest))
}
