// Package server starts the programs that keep running: the controller of OLM's APIs, the package server and a catalog's server.
package server

import (
	"context"
	"errors"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/adopt"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/server/olmv0"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/server/olmv1"
)

// RunController serves both of OLM's APIs until the context ends. content may be nil.
func RunController(ctx context.Context, config *rest.Config, options controller.Options, store *catalogs.Store, content *olmv1.ContentServer) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	return adopt.RunGuarded(ctx, client, func(ctx context.Context) error {
		if err := needOLMAPIs(ctx, client); err != nil {
			return err
		}
		m, err := newController(config, options, store, content)
		if err != nil {
			return err
		}
		return m.Start(ctx)
	})
}

// needOLMAPIs stops a controller that would otherwise log for ever that it cannot take its lease.
func needOLMAPIs(ctx context.Context, client *kube.Client) error {
	cluster, err := client.Cluster(ctx)
	if err != nil {
		return err
	}
	if _, served := cluster.APIs[v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind)]; !served {
		return remedy.Add(errors.New("this cluster does not have OLM's CRDs"), "Add them with: %s", remedy.Davit("olm", "install", remedy.NoController))
	}
	return nil
}

// newController returns a manager with the reconcilers of both APIs.
func newController(config *rest.Config, options controller.Options, store *catalogs.Store, content *olmv1.ContentServer) (*controller.Manager, error) {
	m, err := controller.New(config, options)
	if err != nil {
		return nil, err
	}
	return m, errors.Join(catalogsource.Register(m, store), olmv0.Setup(m, store), olmv1.Setup(m, store, content))
}
