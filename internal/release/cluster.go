package release

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// Cluster is the facts that a renderer is given. A nil *Cluster means offline.
type Cluster struct {
	// Version is the server's gitVersion, such as v1.34.3-gke.100.
	Version string
	APIs    map[schema.GroupVersionKind]API
	// Subresources is the kinds that each API's subresources take, such as Eviction for a Pod.
	Subresources map[schema.GroupVersionKind][]string
	// Silent is the groups of aggregated APIs that did not answer.
	Silent []string
}

// API is one kind in one version that a cluster serves.
type API struct {
	Resource   schema.GroupVersionResource
	Namespaced bool
	// Listable is false for a kind that is only asked, such as a review, and that the garbage collector ignores.
	Listable bool
}

// Serves reports whether the cluster has an API.
func (c *Cluster) Serves(gvk schema.GroupVersionKind) bool {
	_, ok := c.APIs[gvk]
	return ok
}

// Find returns the most mature version in which the cluster serves a kind.
func (c *Cluster) Find(kind schema.GroupKind) (API, bool) {
	var best API
	found := false
	for gvk, api := range c.APIs {
		if gvk.GroupKind() == kind && (!found || version.CompareKubeAwareVersionStrings(gvk.Version, best.Resource.Version) > 0) {
			best, found = api, true
		}
	}
	return best, found
}
