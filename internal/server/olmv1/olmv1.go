// Package olmv1 is the controller for OLM v1's API. A ClusterCatalog feeds the catalog
// store. A ClusterExtension resolves to a bundle, which is rendered as a Release
// for the engine, whose findings and waits become its conditions.
package olmv1

import (
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

type extension = api.ClusterExtension

// reconciler is what the reconcilers share.
type reconciler struct {
	*controller.Manager
	// client reads its own writes, so that nothing is made twice.
	client  client.Client
	store   *catalogs.Store
	runs    *controller.Runs
	baseURL string

	// installs takes the IDs of installs, and catalogs the names of ClusterCatalogs.
	installs, catalogs controller.Trigger
	// started is the time of its first call, which the first extension makes.
	started func() time.Time
	claims  claims
}

// Setup adds the OLM v1 reconcilers to a manager. server may be nil.
func Setup(m *controller.Manager, store *catalogs.Store, server *ContentServer) error {
	api.AddToScheme(m.GetScheme())
	consistent, err := m.NewConsistentClient()
	if err != nil {
		return err
	}
	d := &reconciler{Manager: m, client: consistent, store: store, started: sync.OnceValue(time.Now)}
	if server != nil {
		d.baseURL = server.URL.String()
		if err := server.add(m, store); err != nil {
			return err
		}
	}
	d.runs = m.NewRuns(m.NewWatcher(api.LabelOwnerKind+"="+api.KindExtension), &d.installs)
	store.Listen(d.storeChanged)
	m.Records.Listen(d.recordChanged)
	m.Unmarked.Listen(d.surroundingsChanged)
	return errors.Join(
		m.Reconcile("clusterextension", 8, d.reconcileInstall, &d.installs,
			controller.On(m, &extension{}, d.extensionChanged), controller.On(m, &corev1.Namespace{}, d.namespaceChanged)),
		m.Reconcile("clustercatalog", 2, d.reconcileCatalog, &d.catalogs, controller.On(m, &api.ClusterCatalog{}, d.catalogChanged)),
	)
}
