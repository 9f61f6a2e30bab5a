package cli

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/istio"
	"github.com/davit-k8s/davit/internal/release"
)

// After a purge that was killed, a CRD may go between discovery and the search for its objects.
func TestIstioPurgeOutlivesACRD(t *testing.T) {
	m := newIstioMesh(t, smallIstio)
	gone := schema.GroupVersion{Group: "networking.istio.io", Version: "v9"}
	m.apis().APIs[gone.WithKind("EnvoyFilter")] = release.API{Resource: gone.WithResource("envoyfilters"), Namespaced: true}
	mesh, err := istio.Survey(t.Context(), m.client, engine.New(m.client, ""))
	m.check(err)
	_, err = mesh.Purge(t.Context())
	m.check(err)
}
