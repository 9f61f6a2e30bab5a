package cli

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/server"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
)

// startOLM serves OLM's APIs from this process until stop is called.
func (a *app) startOLM(ctx context.Context, config *rest.Config) (stop func() error, err error) {
	// The package server starts before what it reads is installed, and would log that as errors.
	log := &gate{to: a.streams.Err}
	defer log.open.Store(true)
	logger := logTo(log, slog.LevelError)
	return server.Local{
		Controller: controller.Options{Logger: logger, Mirrors: a.mirrors()}, Version: buildVersion().Version,
		NewStore: func() *catalogs.Store { return a.catalogStore(logger) },
	}.Start(ctx, config)
}

// startGuard runs the guard in this process until stop is called.
func (a *app) startGuard(ctx context.Context, config *rest.Config) (stop func() error, err error) {
	logTo(a.streams.Err, slog.LevelError)
	return server.StartGuard(ctx, config, guard.Options{Mode: guard.Enforce, Version: buildVersion().Version})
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
