package convert

import (
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
)

// Read returns the objects of a user's file. The spec of a v0 kind is checked against its
// type, since a misspelt field would be left out of the conversion.
func Read(file string, data []byte) ([]*unstructured.Unstructured, error) {
	documents, err := manifest.Parse(file, data, manifest.Strict)
	if err != nil {
		return nil, err
	}
	// An empty result, once synced, would prune what the file used to contain.
	if documents = manifest.Items(documents); len(documents) == 0 {
		return nil, &manifest.Error{File: file, Cause: "contains no Kubernetes object", Fix: "Check the step that wrote it."}
	}
	for _, d := range documents {
		object, err := d.Object()
		switch {
		case err != nil:
		case isV0(object, v1alpha1.SubscriptionKind):
			err = d.DecodeAt(&v1alpha1.SubscriptionSpec{}, "spec")
		case isV0(object, v1alpha1.CatalogSourceKind):
			err = d.DecodeAt(&v1alpha1.CatalogSourceSpec{}, "spec")
		case isV0(object, kindGroup):
			err = d.DecodeAt(&operatorsv1.OperatorGroupSpec{}, "spec")
		}
		if err != nil {
			return nil, err
		}
	}
	return manifest.Objects(documents)
}
