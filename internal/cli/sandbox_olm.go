package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	polling "k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/examples"
	"github.com/davit-k8s/davit/internal/door/catalogs"
	"github.com/davit-k8s/davit/internal/door/controller"
	"github.com/davit-k8s/davit/internal/door/olminstall"
	"github.com/davit-k8s/davit/internal/door/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/door/packageserver"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
)

// startOLM runs the controller, the package server and the example catalog in
// this process, since a sandbox runs no container. They run until stop is called.
func (a *app) startOLM(ctx context.Context, config *rest.Config) (stop func() error, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running errgroup.Group
	stop = func() error {
		cancel()
		return running.Wait()
	}
	// The package server starts before what it reads is installed, and would log that as errors.
	log := &gate{to: a.streams.Err}
	if err := a.launchOLM(ctx, config, logTo(log, slog.LevelError), &running); err != nil {
		return nil, errors.Join(err, stop())
	}
	log.open.Store(true)
	return stop, nil
}

// gate drops what is written before it is open.
type gate struct {
	to   io.Writer
	open atomic.Bool
}

func (g *gate) Write(p []byte) (int, error) {
	if !g.open.Load() {
		return len(p), nil
	}
	return g.to.Write(p)
}

func (a *app) launchOLM(ctx context.Context, config *rest.Config, logger logr.Logger, running *errgroup.Group) error {
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	stopped, err := olminstall.InstallLocal(ctx, packageserver.Options{Client: client, Store: catalogs.New(a.fetcher())}, buildVersion().Version)
	if stopped != nil {
		running.Go(func() error { return <-stopped })
	}
	if err != nil {
		return err
	}
	m, err := newController(config, controller.Options{Logger: logger, Mirrors: a.pull.settings.Rules()}, catalogs.New(a.fetcher()), nil)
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
	sources := client.In(catalogsource.Resource(), olminstall.Namespace)
	source, err := sources.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": v1alpha1.CatalogSourceCRDAPIVersion, "kind": v1alpha1.CatalogSourceKind, "metadata": map[string]any{"name": "examples"},
		"spec": map[string]any{"sourceType": "grpc", "address": listener.Addr().String(), "displayName": "Examples"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return polling.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		live, err := sources.Get(ctx, source.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		state, _, _ := unstructured.NestedString(live.Object, "status", "connectionState", "lastObservedState")
		return state == "READY", nil
	})
}
