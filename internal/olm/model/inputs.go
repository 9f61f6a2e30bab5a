package model

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// Inputs is what a record keeps so that the CSV can be rendered again with no catalog and no Subscription.
type Inputs struct {
	// Shipped is the bundle's objects. A CRD's versions are left out: the Release has them.
	Shipped []*unstructured.Unstructured `json:"shipped,omitempty"`
	Config  *bundle.Config               `json:"config,omitempty"`
	Crowded bool                         `json:"crowded,omitempty"`

	// Version is that of the Release that they were read from.
	Version string `json:"-"`
}

func (in Inputs) encode() (json.RawMessage, error) {
	in.Shipped = slices.Clone(in.Shipped)
	for i, object := range in.Shipped {
		if release.RefOf(object).IsCRD() {
			in.Shipped[i] = withVersions(object, nil)
		}
	}
	return json.Marshal(in)
}

// InputsOf returns the inputs that a Release was rendered from, with its CRDs' versions restored.
func InputsOf(rel *release.Release) (Inputs, error) {
	in := Inputs{Version: rel.Version}
	if err := json.Unmarshal(rel.Inputs, &in); err != nil {
		return in, fmt.Errorf("read the recorded inputs of %s: %w", rel.ID, err)
	}
	for i, shipped := range in.Shipped {
		for _, object := range rel.Components[0].Objects {
			if ref := release.RefOf(object.Manifest); ref.IsCRD() && ref.Kind == shipped.GetKind() && ref.Name == shipped.GetName() {
				versions, _, _ := unstructured.NestedFieldNoCopy(object.Manifest.Object, "spec", "versions")
				in.Shipped[i] = withVersions(shipped, versions)
			}
		}
	}
	return in, nil
}

// withVersions shares all else with crd, which may be megabytes.
func withVersions(crd *unstructured.Unstructured, versions any) *unstructured.Unstructured {
	spec, fields := map[string]any{}, maps.Clone(crd.Object)
	if own, ok := fields["spec"].(map[string]any); ok {
		maps.Copy(spec, own)
	}
	spec["versions"], fields["spec"] = versions, spec
	return &unstructured.Unstructured{Object: fields}
}
