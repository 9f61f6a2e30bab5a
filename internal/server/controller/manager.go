// Package controller is what the OLM v0 and v1 controllers share: one manager,
// and the means to see the engine's runs through without blocking a worker.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Options is how a controller is run.
type Options struct {
	// GlobalNamespace contains the catalogs that every namespace sees. Empty means olm.
	GlobalNamespace string
	// Mirrors is where workloads pull from.
	Mirrors relocate.Rules
	// LeaderElection lets only one of several replicas work.
	LeaderElection bool
	// The addresses are HOST:PORT. Empty means not served.
	MetricsAddress, ProbeAddress, ProfileAddress string
	Logger                                       logr.Logger
}

// Manager runs the reconcilers that the controllers register with it.
//
// Its cache leaves out managedFields and copied CSVs. Its client reads Secrets
// and ConfigMaps from the server, so that no read starts a cache of them all.
type Manager struct {
	manager.Manager
	Kube            *kube.Client
	Engine          *engine.Engine
	Records         *Records
	GlobalNamespace string
	// Unmarked has every object of the few kinds that it is asked about.
	Unmarked *Watcher

	// life ends when the manager stops, or no longer leads.
	life       context.Context //nolint:containedctx // work begun by a reconcile outlives it
	background sync.WaitGroup
	// unpacks is the bundles being read, and those just read.
	unpacks sync.Map
}

// New returns a manager with no reconciler. Start runs it.
func New(connection *rest.Config, options Options) (*Manager, error) {
	kubeClient, err := kube.New(connection)
	if err != nil {
		return nil, err
	}
	m := &Manager{Kube: kubeClient, Engine: engine.New(kubeClient, "").Mirrored(options.Mirrors), GlobalNamespace: cmp.Or(options.GlobalNamespace, olm.DefaultGlobalNamespace)}
	scheme := runtime.NewScheme()
	adders := runtime.NewSchemeBuilder(corev1.AddToScheme, v1alpha1.AddToScheme, operatorsv1.AddToScheme, operatorsv2.AddToScheme)
	if err := adders.AddToScheme(scheme); err != nil {
		return nil, err
	}
	m.Manager, err = manager.New(kubeClient.Config, manager.Options{
		Scheme: scheme,
		Logger: options.Logger,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			NewInformer:      m.newInformer,
		},
		Client: client.Options{
			FieldOwner: olm.Controller,
			Cache:      &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}},
		},
		// Names are checked process-wide, and a process may run one manager after another.
		Controller:                    config.Controller{SkipNameValidation: new(true), Logger: options.Logger},
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")},
		HealthProbeBindAddress:        options.ProbeAddress,
		PprofBindAddress:              options.ProfileAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              olm.Controller,
		LeaderElectionNamespace:       m.GlobalNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("set up the controller: %w", err),
			"If OLM's CRDs are missing, add them with: %s", remedy.Davit("olm", "install", remedy.NoController))
	}
	return m, errors.Join(m.addBackground(), m.AddHealthzCheck("alive", healthz.Ping), m.AddReadyzCheck("caches", m.cachesFilled))
}

func (m *Manager) addBackground() error {
	var end context.CancelFunc
	var follow func(context.Context)
	m.life, end = context.WithCancel(logr.NewContext(context.Background(), m.GetLogger()))
	m.Records, follow = newRecords(m.Kube)
	m.Unmarked = m.NewWatcher("")
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		m.Go(follow)
		<-ctx.Done()
		// Runs give up their locks before the next leader is let in.
		end()
		m.background.Wait()
		return nil
	}))
}

// NewConsistentClient returns a client whose reads wait until the cache has its own
// earlier writes. Use it only for kinds that are cached whole.
func (m *Manager) NewConsistentClient() (client.Client, error) {
	return client.New(m.GetConfig(), client.Options{
		HTTPClient: m.GetHTTPClient(), Scheme: m.GetScheme(), Mapper: m.GetRESTMapper(), FieldOwner: olm.Controller,
		Cache: &client.CacheOptions{Reader: m.GetCache(), EnableReadYourWritesConsistency: new(true)},
	})
}

// Go does work in the background until the manager stops. The result ends it sooner, and waits for it.
func (m *Manager) Go(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(m.life)
	if ctx.Err() != nil {
		return cancel
	}
	done := make(chan struct{})
	m.background.Go(func() {
		defer close(done)
		defer cancel()
		work(ctx)
	})
	return func() {
		cancel()
		<-done
	}
}

// cachesFilled is also true of a replica that waits to lead, so that it does not delay a rollout.
func (m *Manager) cachesFilled(request *http.Request) error {
	ctx, cancel := context.WithTimeout(request.Context(), time.Second)
	defer cancel()
	if !m.GetCache().WaitForCacheSync(ctx) {
		return fmt.Errorf("the caches are still filling: %w", ctx.Err())
	}
	return nil
}
