package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// Each manager renders the same operator's pods a little differently. So that a hand-over restarts no pod,
// the old manager's templates stay until the new manager renders other pods than it first did.

// KeepsPods reports whether rel is to have the pod templates of the latest revision, which may be nil.
func KeepsPods(rel *release.Release, latest *record.Revision) bool {
	switch {
	case latest == nil:
		return false
	case latest.Info.YieldsTo(rel.ManagerKind()):
		return latest.Info.Version == rel.Version && slices.Equal(latest.Info.Watch, rel.Watch)
	}
	return latest.Info.PodsKeptFor != "" && latest.Info.PodsKeptFor == podsDigest(rel)
}

// WithPodsOf returns rel with the pod templates that its workloads had before.
func WithPodsOf(rel, before *release.Release) *release.Release {
	templates, hashAnnotations := templatesOf(before), map[release.Ref]string{}
	for _, component := range before.Components {
		for _, certificate := range component.Certificates {
			hashAnnotations[certificate.Secret] = certificate.HashAnnotation
		}
	}
	kept := *rel
	kept.PodsKeptFor, kept.Components = podsDigest(rel), slices.Clone(rel.Components)
	for i := range kept.Components {
		c := &kept.Components[i]
		c.Objects, c.Certificates = slices.Clone(c.Objects), slices.Clone(c.Certificates)
		for j, object := range c.Objects {
			if template := templates[release.RefOf(object.Manifest).String()]; template != nil {
				c.Objects[j].Manifest = object.Manifest.DeepCopy()
				// Both are workloads, so both have a spec.
				_ = unstructured.SetNestedField(c.Objects[j].Manifest.Object, template, "spec", "template")
			}
		}
		for j, certificate := range c.Certificates {
			if annotation, had := hashAnnotations[certificate.Secret]; had {
				c.Certificates[j].HashAnnotation = annotation
			}
		}
	}
	return &kept
}

func templatesOf(rel *release.Release) map[string]any {
	templates := map[string]any{}
	for _, component := range rel.Components {
		for _, object := range component.Objects {
			if ref := release.RefOf(object.Manifest); ref.IsWorkload() {
				templates[ref.String()], _, _ = unstructured.NestedFieldNoCopy(object.Manifest.Object, "spec", "template")
			}
		}
	}
	return templates
}

func podsDigest(rel *release.Release) string {
	// Manifests are decoded JSON, which always encodes.
	data, _ := json.Marshal([]any{rel.Version, templatesOf(rel)})
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
