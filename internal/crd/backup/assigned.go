package backup

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// withoutAssigned returns an object without what Kubernetes assigns to those of
// its own kinds, and would refuse or act on wrongly in a new one.
func withoutAssigned(object *unstructured.Unstructured) *unstructured.Unstructured {
	ref := release.RefOf(object)
	if !ref.IsBuiltIn() {
		return object
	}
	object = object.DeepCopy()
	drop := func(path ...string) { unstructured.RemoveNestedField(object.Object, path...) }
	is := func(want any, path ...string) bool {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		return value == want
	}
	drop("status")
	switch {
	case ref.Kind == "Service" && !is("None", "spec", "clusterIP"):
		drop("spec", "clusterIP")
		drop("spec", "clusterIPs")
	case ref.Kind == "Job" && !is(true, "spec", "manualSelector"):
		drop("spec", "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			drop("metadata", "labels", label)
			drop("spec", "template", "metadata", "labels", label)
		}
	case ref.Kind == "Secret" && is("kubernetes.io/service-account-token", "type"):
		// The token controller deletes a Secret that names another UID, and fills one that has no token.
		drop("metadata", "annotations", "kubernetes.io/service-account.uid")
		drop("data", "token")
	case ref.Kind == "Pod":
		drop("spec", "ephemeralContainers")
	}
	return object
}
