package controller

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Counts reports whether a resolution must reckon with an install: it is there to stay, and runs something.
func Counts(r *record.Record) bool {
	return r.Latest().Status != record.Uninstalling && !r.Latest().Info.OnlyCRDs
}

// Resolve answers a request, counting the APIs that the cluster serves.
func (m *Manager) Resolve(ctx context.Context, request resolve.Request) (resolve.Result, error) {
	if _, err := m.Unmarked.Watch(ctx, CRDKind); err != nil {
		return resolve.Result{}, err
	}
	var undiscovered error
	request.Served = func(gvk schema.GroupVersionKind) bool {
		cluster, err := m.Kube.Cluster(ctx)
		if err != nil {
			undiscovered = err
			return false
		}
		api, served := cluster.APIs[gvk]
		return served && m.tended(api, request)
	}
	result, err := resolve.Resolve(ctx, request)
	return result, cmp.Or(undiscovered, err)
}

// tended is false for a CRD that an uninstall left behind, or whose holders all serve elsewhere.
func (m *Manager) tended(api release.API, request resolve.Request) bool {
	crd := m.Unmarked.Get(release.CRDRef(api.Resource.GroupResource().String()))
	if crd == nil {
		return true
	}
	mark := release.MarkOf(crd)
	if len(mark.Holders) == 0 {
		return mark.LeftBy == ""
	}
	return slices.ContainsFunc(request.Installed, func(i release.Info) bool { return mark.HeldBy(i.ID) && i.Operates(request.ID.Namespace) })
}
