package cli

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/catalogd"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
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
	served, err := a.openCatalog(ctx, location)
	if err != nil {
		return err
	}
	summaries, findings, err := served.Summaries(ctx)
	if err != nil {
		return err
	}
	printFindings(a.log, findings)
	servers, ctx := errgroup.WithContext(ctx)
	start := func(flag, address, scheme, path string, serve func(net.Listener) error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			servers.Go(func() error { return fmt.Errorf("%w\nChoose another address with %s", err, flag) })
			return
		}
		a.log.Printf("Serving %s at %s%s%s\n", prose.Count(len(summaries), "package"), scheme, listener.Addr().String(), path)
		servers.Go(func() error { return serve(listener) })
	}
	if f.http != "" {
		name, find, err := soleCatalog(ctx, served, location, f.name)
		if err != nil {
			return err
		}
		start("--http", f.http, "http://", "/catalogs/"+name+"/api/v1/all", func(l net.Listener) error { return catalogd.Serve(ctx, l, find) })
	}
	if f.grpc != "" {
		start("--grpc", f.grpc, registry.Scheme, "", func(l net.Listener) error { return registry.Serve(ctx, l, served) })
	}
	return servers.Wait()
}

// soleCatalog returns the name under which a catalog is served, and the finder that knows no other.
func soleCatalog(ctx context.Context, served catalog.Catalog, location, name string) (string, catalogd.Finder, error) {
	if folder, err := filepath.Abs(location); name == "" && err == nil {
		name = filepath.Base(folder)
	}
	dump, err := catalogd.NewDump(ctx, served, time.Now())
	return name, func(_ context.Context, wanted string) (*catalogd.Dump, error) {
		if wanted != name {
			return nil, nil
		}
		return dump, nil
	}, err
}
