package adopt

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/release"
)

func TestOnlyUpstreamsCatalogServersAreRetired(t *testing.T) {
	const olm = "operators.coreos.com/v1alpha1"
	for _, tt := range []struct {
		kind, name, label, ownerVersion string
		controlled, want                bool
	}{
		{"Pod", "main-x", "main", olm, true, true},
		{"Pod", "mine", "", olm, false, false},
		{"Pod", "main-x", "main", "example.com/v1", true, false},
		{"Service", "main", "", olm, false, true},
		{"Service", "main", "", olm, true, false},
		{"Service", "mine", "", olm, false, false},
	} {
		meta := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"olm.catalogSource": tt.label},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: tt.ownerVersion, Kind: "CatalogSource", Name: "main", Controller: &tt.controlled}},
		}}
		if got := servesUpstreamCatalog(entry{release.Ref{Kind: tt.kind, Name: tt.name}, meta}); got != tt.want {
			t.Errorf("%+v: got %t", tt, got)
		}
	}
}
