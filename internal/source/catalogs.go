package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// OperatorHub is the catalog of last resort.
const OperatorHub = "quay.io/operatorhubio/catalog:latest"

// ErrNoCatalog is for a package that there is nowhere to look for.
var ErrNoCatalog = remedy.Add(errors.New("no catalog is given, and the default one is off"), "Pass %s, or set DAVIT_CATALOG", remedy.Catalog)

// CatalogDefaults is where packages are sought when neither the request nor the
// install's record names a catalog. The first field that gives any is used.
type CatalogDefaults struct {
	// Environment is the catalogs of DAVIT_CATALOG.
	Environment []string
	// Cluster lists the cluster's own. It may be nil.
	Cluster func(context.Context) ([]string, error)
	// Fallback is usually OperatorHub. Empty turns it off.
	Fallback string
	// Notify is told before a catalog that the user did not name is read. It may be nil.
	Notify func(remedy.Remedy)
}

// OpenCatalogs opens the named catalogs, or the default ones if none is named.
func (l *Loader) OpenCatalogs(ctx context.Context, named []string) ([]catalog.Catalog, error) {
	chosen, err := l.chooseCatalogs(ctx, named, nil)
	if err != nil {
		return nil, err
	}
	if len(chosen) == 0 {
		return nil, ErrNoCatalog
	}
	opened := make([]catalog.Catalog, len(chosen))
	for i, c := range chosen {
		if opened[i], err = c.open(ctx); err != nil {
			return nil, err
		}
	}
	return opened, nil
}

// chooseCatalogs picks catalogs in the documented order. It opens none.
func (l *Loader) chooseCatalogs(ctx context.Context, named, recorded []string) (catalogList, error) {
	for _, locations := range [][]string{named, recorded, l.Catalogs.Environment} {
		if len(locations) > 0 {
			return l.catalogsAt(locations, ""), nil
		}
	}
	if l.Catalogs.Cluster != nil {
		locations, err := l.Catalogs.Cluster(ctx)
		if err != nil || len(locations) > 0 {
			return l.catalogsAt(locations, "Using the cluster's catalog %s."), err
		}
	}
	if l.Catalogs.Fallback == "" {
		return nil, nil
	}
	return l.catalogsAt([]string{l.Catalogs.Fallback}, "Using the default catalog, %s."), nil
}

func (l *Loader) catalogsAt(locations []string, notice string) catalogList {
	if l.opened == nil {
		l.opened = map[string]*lazyCatalog{}
	}
	list := make(catalogList, len(locations))
	for i, location := range locations {
		if l.opened[location] == nil {
			l.opened[location] = &lazyCatalog{loader: l, typed: location, notice: notice}
		}
		list[i] = l.opened[location]
	}
	return list
}

type catalogList []*lazyCatalog

func (list catalogList) forResolver() []resolve.Catalog {
	catalogs := make([]resolve.Catalog, len(list))
	for i, c := range list {
		catalogs[i] = c
	}
	return catalogs
}

func (list catalogList) locations() []string {
	var locations []string
	for _, c := range list {
		locations = append(locations, c.location())
	}
	return locations
}

// lazyCatalog is fetched when it is first asked, so that a bundle whose needs
// are met costs no download.
type lazyCatalog struct {
	loader        *Loader
	typed, notice string

	once    sync.Once
	catalog catalog.Catalog
	err     error
}

// location is what the install's record keeps.
func (c *lazyCatalog) location() string { return fetch.Canonical(c.typed) }

func (c *lazyCatalog) open(ctx context.Context) (catalog.Catalog, error) {
	c.once.Do(func() {
		if notify := c.loader.Catalogs.Notify; notify != nil && c.notice != "" {
			notify(remedy.Say(c.notice, c.Name()).And("Choose another with %s or DAVIT_CATALOG.", remedy.Catalog))
		}
		if c.catalog, c.err = c.fetch(ctx); c.err != nil {
			c.err = fmt.Errorf("open the catalog: %w", c.err)
		}
	})
	return c.catalog, c.err
}

func (c *lazyCatalog) fetch(ctx context.Context) (catalog.Catalog, error) {
	if address, ok := strings.CutPrefix(c.typed, registry.Scheme); ok {
		return registry.Read(ctx, address)
	}
	files, err := c.loader.Fetcher.Open(ctx, c.typed)
	if err != nil {
		return nil, err
	}
	if files.Labels[fetch.DatabaseLabel] != "" && files.Labels[fetch.ConfigsLabel] == "" {
		return nil, remedy.Add(fmt.Errorf("%s is a SQLite index, which only its own server can read", c.typed), "Run the image, and pass %s grpc://HOST:PORT", remedy.Catalog)
	}
	return catalog.Open(files.FS, catalog.Options{
		Name:     c.Name(),
		Path:     files.File,
		Folder:   files.Folder,
		CacheDir: filepath.Join(c.loader.Fetcher.CacheDir(), "catalogs"),
		CacheKey: cmp.Or(files.Digest, files.Location),
	})
}

func (c *lazyCatalog) Name() string {
	if fetch.KindOf(c.typed) == fetch.URL {
		return c.location()
	}
	return c.typed
}

func (c *lazyCatalog) Names(ctx context.Context) ([]string, error) {
	opened, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	return opened.Names(ctx)
}

func (c *lazyCatalog) Package(ctx context.Context, name string) (*catalog.Package, error) {
	opened, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	return opened.Package(ctx, name)
}

func (c *lazyCatalog) Providers(ctx context.Context, offer catalog.Offer) ([]string, error) {
	opened, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	return opened.Providers(ctx, offer)
}

// bundle reads one of the catalog's bundles. It has a digest if it is an image.
func (c *lazyCatalog) bundle(ctx context.Context, entry *catalog.Bundle) (b *bundle.Bundle, digest string, err error) {
	opened, err := c.open(ctx)
	if err != nil {
		return nil, "", err
	}
	content, err := opened.Content(ctx, entry)
	if err != nil {
		return nil, "", err
	}
	if content.FS == nil {
		files, err := c.loader.Fetcher.Image(ctx, content.Image)
		if err != nil {
			return nil, "", err
		}
		content.FS, digest = files.FS, files.Digest
	}
	if b, err = bundle.Load(content.FS); err != nil {
		return nil, "", err
	}
	b.Package = entry.Package
	return b, digest, nil
}
