package controller

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/ops"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Resolve answers a request, counting the APIs that the cluster serves.
func (m *Manager) Resolve(ctx context.Context, request resolve.Request) (resolve.Result, error) {
	if _, err := m.Unmarked.Watch(ctx, CRDKind); err != nil {
		return resolve.Result{}, err
	}
	records, err := m.Records.List(ctx)
	if err != nil {
		return resolve.Result{}, err
	}
	installed := ops.Installed{Staying: request.Installed, Records: records}
	var undiscovered error
	request.Served = func(gvk schema.GroupVersionKind) bool {
		cluster, err := m.Kube.Cluster(ctx)
		if err != nil {
			undiscovered = err
			return false
		}
		api, served := cluster.APIs[gvk]
		crd := m.Unmarked.Get(release.CRDRef(api.Resource.GroupResource().String()))
		return served && (crd == nil || installed.Provides(crd, request.ID.Namespace))
	}
	result, err := resolve.Resolve(ctx, request)
	return result, cmp.Or(undiscovered, err)
}
