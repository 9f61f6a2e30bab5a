package cli

import (
	"context"
	"fmt"
	"net"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/server"
)

type serveFlags struct{ grpc, http, name string }

func (a *app) catalogServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve DIR [--grpc ADDRESS] [--http ADDRESS]",
		Short: "Serve a catalog over the Registry gRPC API, or over HTTP",
		Long: `Serve a catalog until interrupted: with --grpc as "opm serve" does, with health
checks and reflection, and with --http as catalogd does, which takes a file-based
one. There is no TLS and no authentication. The catalog is read at the start, so
restart the server when it changes.`,
		Example: `  davit catalog serve ./catalog --grpc localhost:50051
  davit search --catalog grpc://localhost:50051

  davit catalog serve ./catalog --http localhost:8080
  curl localhost:8080/catalogs/catalog/api/v1/all`,
		Args: exactArgs("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.serveCatalog(cmd.Context(), args[0], f) },
	}
	cmd.Flags().StringVar(&f.grpc, "grpc", "", "Serve gRPC at this `HOST:PORT`")
	cmd.Flags().StringVar(&f.http, "http", "", "Serve HTTP at this `HOST:PORT`")
	cmd.Flags().StringVar(&f.name, "name", "", "The catalog's name in the paths of --http (default: the folder's)")
	return cmd
}

func (f serveFlags) check() error {
	malformed := func(address string) bool {
		_, _, err := net.SplitHostPort(address)
		return address != "" && err != nil
	}
	switch {
	case f.grpc+f.http == "" || malformed(f.grpc) || malformed(f.http):
		return usagef("--grpc or --http needs the HOST:PORT to listen at, such as localhost:50051")
	case f.name != "" && f.http == "":
		return usagef("--name needs --http")
	}
	return nil
}

func (a *app) serveCatalog(ctx context.Context, location string, f serveFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	served, err := a.ops().OpenCatalog(ctx, location)
	if err != nil {
		return err
	}
	summaries, findings, err := served.Summaries(ctx)
	if err != nil {
		return err
	}
	a.warn(findings)
	options := server.CatalogOptions{Name: f.name, Serving: func(url string) { a.log.Printf("Serving %s at %s\n", prose.Count(len(summaries), "package"), url) }}
	if folder, err := filepath.Abs(location); f.name == "" && err == nil {
		options.Name = filepath.Base(folder)
	}
	if options.HTTP, err = listen(ctx, "--http", f.http); err != nil {
		return err
	}
	if options.GRPC, err = listen(ctx, "--grpc", f.grpc); err != nil {
		return err
	}
	return server.ServeCatalog(ctx, served, options)
}

// listen returns nil if a flag gives no address.
func listen(ctx context.Context, flag, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w\nChoose another address with %s", err, flag)
	}
	return listener, nil
}
