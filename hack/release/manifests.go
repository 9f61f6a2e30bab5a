package main

import (
	"encoding/json"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm/install"
)

// applyLimit is the largest object that "kubectl apply" can copy into an
// annotation, less room for the annotations that GitOps tools add.
const applyLimit = validation.TotalAnnotationSizeLimitB - 8<<10

// writeManifests keeps the CRDs apart, because the rest has objects of their kinds.
func (r *release) writeManifests(image string) error {
	install, err := install.Release(install.Options{Image: image, Version: r.version})
	if err != nil {
		return err
	}
	var crds, rest []*unstructured.Unstructured
	for _, namespace := range install.Namespaces {
		rest = append(rest, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": namespace.Name},
		}})
	}
	for _, component := range install.Components {
		for _, object := range component.Objects {
			if object.Manifest.GetKind() == "CustomResourceDefinition" {
				crds = append(crds, object.Manifest)
			} else {
				rest = append(rest, object.Manifest)
			}
		}
	}
	for _, crd := range crds {
		if err := fitForApply(crd); err != nil {
			return err
		}
	}
	if err := r.create("crds.yaml", func(w io.Writer) error { return manifest.Write(w, crds...) }); err != nil {
		return err
	}
	return r.create("olm.yaml", func(w io.Writer) error { return manifest.Write(w, rest...) })
}

// fitForApply drops a large CRD's deepest descriptions, which are those of the
// pod templates in it, until it is within applyLimit.
func fitForApply(crd *unstructured.Unstructured) error {
	const deepest = 40
	for depth := deepest; depth > 0; depth-- {
		data, err := json.Marshal(crd.Object)
		if err != nil || len(data) <= applyLimit {
			return err
		}
		dropDescriptions(crd.Object, depth)
	}
	return fmt.Errorf("the CRD %s is too large for kubectl apply, even with no descriptions", crd.GetName())
}

func dropDescriptions(value any, below int) {
	switch value := value.(type) {
	case map[string]any:
		// A field that is named description has a schema as its value, and stays.
		if _, isText := value["description"].(string); isText && below <= 0 {
			delete(value, "description")
		}
		for key, inner := range value {
			if key != "default" {
				dropDescriptions(inner, below-1)
			}
		}
	case []any:
		for _, inner := range value {
			dropDescriptions(inner, below-1)
		}
	}
}
