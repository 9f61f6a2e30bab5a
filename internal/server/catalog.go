package server

import (
	"context"
	"net"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/catalogd"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
)

// CatalogOptions says where a catalog is served. Either listener may be nil.
type CatalogOptions struct {
	GRPC, HTTP net.Listener
	// Name is the catalog's in the paths of HTTP.
	Name string
	// Serving is told of each URL once it answers.
	Serving func(url string)
}

// ServeCatalog serves a catalog until the context ends: over gRPC as opm does, and over HTTP as catalogd does.
func ServeCatalog(ctx context.Context, served catalog.Catalog, o CatalogOptions) error {
	servers, ctx := errgroup.WithContext(ctx)
	if o.HTTP != nil {
		dump, err := catalogd.NewDump(ctx, served, time.Now())
		if err != nil {
			return err
		}
		o.Serving("http://" + o.HTTP.Addr().String() + "/catalogs/" + o.Name + "/api/v1/all")
		servers.Go(func() error {
			return catalogd.Serve(ctx, o.HTTP, func(_ context.Context, wanted string) (*catalogd.Dump, error) {
				if wanted != o.Name {
					return nil, nil
				}
				return dump, nil
			})
		})
	}
	if o.GRPC != nil {
		o.Serving(registry.Scheme + o.GRPC.Addr().String())
		servers.Go(func() error { return registry.Serve(ctx, o.GRPC, served) })
	}
	return servers.Wait()
}
