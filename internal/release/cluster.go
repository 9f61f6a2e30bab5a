package release

import (
	"slices"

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
	if all := c.Versions(kind); len(all) > 0 {
		return all[0], true
	}
	return API{}, false
}

// Versions returns each version of a kind, the newest first.
func (c *Cluster) Versions(kind schema.GroupKind) (all []API) {
	for gvk, api := range c.APIs {
		if gvk.GroupKind() == kind {
			all = append(all, api)
		}
	}
	slices.SortFunc(all, func(a, b API) int {
		return version.CompareKubeAwareVersionStrings(b.Resource.Version, a.Resource.Version)
	})
	return all
}
