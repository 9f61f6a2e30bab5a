package server

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/examples"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/server/packageserver"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
)

// Local is OLM in this process, for a sandbox, which runs no container.
type Local struct {
	Controller controller.Options
	// NewStore returns an empty store of catalogs.
	NewStore func() *catalogs.Store
	Version  string
}

// Start runs the controller, the package server and the example catalog until stop is called. It returns once all three work.
func (l Local) Start(ctx context.Context, config *rest.Config) (stop func() error, err error) {
	return start(ctx, config, l.launch)
}

// start calls launch, which leaves its servers running in a group until stop is called.
func start(ctx context.Context, config *rest.Config, launch func(context.Context, *rest.Config, *errgroup.Group) error) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running errgroup.Group
	stop = func() error {
		cancel()
		return running.Wait()
	}
	if err := launch(ctx, config, &running); err != nil {
		return nil, errors.Join(err, stop())
	}
	return stop, nil
}

func (l Local) launch(ctx context.Context, config *rest.Config, running *errgroup.Group) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	stopped, err := InstallLocal(ctx, packageserver.Options{Client: client, Store: l.NewStore()}, l.Version)
	if stopped != nil {
		running.Go(func() error { return <-stopped })
	}
	if err != nil {
		return err
	}
	m, err := newController(config, l.Controller, l.NewStore(), nil)
	if err != nil {
		return err
	}
	running.Go(func() error { return m.Start(ctx) })
	return serveExamples(ctx, client, running)
}

// serveExamples returns once the controller has read the catalog.
func serveExamples(ctx context.Context, client *kube.Client, running *errgroup.Group) error {
	files, err := fs.Sub(examples.Files, "catalog")
	if err != nil {
		return err
	}
	served, err := catalog.Open(files, catalog.Options{Name: "examples"})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	running.Go(func() error { return registry.Serve(ctx, listener, served) })
	sources := client.In(catalogsource.Resource(), install.Namespace)
	source, err := sources.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.CatalogSourceCRDAPIVersion, "kind": v1alpha1.CatalogSourceKind, "metadata": map[string]any{"name": "examples"},
		"spec": map[string]any{"sourceType": "grpc", "address": listener.Addr().String(), "displayName": "Examples"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		live, err := sources.Get(ctx, source.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		state, _, _ := unstructured.NestedString(live.Object, "status", "connectionState", "lastObservedState")
		return state == "READY", nil
	})
}

// InstallLocal installs OLM for a control plane on this machine, and starts the
// package server in this process. It returns once the API is available. stopped
// gives the server's result, when the context has ended.
func InstallLocal(ctx context.Context, options packageserver.Options, version string) (stopped <-chan error, err error) {
	if options.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	options.Namespace = install.Namespace
	port := options.Listener.Addr().(*net.TCPAddr).Port
	result := make(chan error, 1)
	// It waits for its Secret and for the CRDs.
	go func() { result <- packageserver.Run(ctx, options) }()
	rel, err := install.Release(install.Options{Version: version, NoDefaultCatalog: true, LocalPort: int32(port)})
	if err != nil {
		return result, err
	}
	return result, apply(ctx, options.Client, rel)
}

func apply(ctx context.Context, client *kube.Client, rel *release.Release) error {
	e := engine.New(client, "")
	change, err := e.Plan(ctx, engine.Request{}, rel)
	if err == nil {
		err = change.Findings.Err()
	}
	if err == nil {
		_, err = e.Apply(ctx, change, engine.ApplyOptions{Timeout: 3 * time.Minute})
	}
	return err
}
