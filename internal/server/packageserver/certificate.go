package packageserver

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/serving"
)

func newCertificate(client *kube.Client, namespace string) *serving.Certificate {
	return &serving.Certificate{
		Client: client, FieldManager: "davit-package-server",
		Secret: release.Ref{Kind: "Secret", Namespace: namespace, Name: olm.PackagesSecret},
		Registration: serving.Registration{
			Resource: schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}, Name: olm.PackagesAPIService,
			Host: func(*unstructured.Unstructured) string { return olm.PackagesService + "." + namespace + ".svc" },
			Complete: func(apiService *unstructured.Unstructured, caBundle string) bool {
				return backs(apiService, namespace) && certs.Trust(apiService, caBundle)
			},
		},
	}
}

// backs is false for an APIService that another server answers, such as upstream's.
func backs(apiService *unstructured.Unstructured, namespace string) bool {
	service, _, _ := unstructured.NestedMap(apiService.Object, "spec", "service")
	return service["name"] == olm.PackagesService && service["namespace"] == namespace
}
