// Package catalog reads packages, channels and upgrade edges from a file-based
// catalog, a tree of bundle directories or legacy package manifests.
//
// It reads only what it is asked for, and keeps only what resolution needs:
// manifests, descriptions and icons stay on disk until they are wanted. What is
// broken is left out with a warning, and costs nothing else.
package catalog

import (
	"context"
	"errors"
	"io/fs"

	"github.com/davit-k8s/davit/internal/finding"
)

// ErrNoPackage is wrapped by the error for a package that a catalog lacks.
var ErrNoPackage = errors.New("no such package")

// Catalog is one view of a set of packages. It is safe for concurrent use, and
// what it returns is shared, so callers must not change it.
type Catalog interface {
	// Name is how the user knows the catalog: its path, image or address.
	Name() string
	// Names lists the packages, sorted, reading as little as it can.
	Names(ctx context.Context) ([]string, error)
	// Summaries describes every package, by name. The findings are about files
	// that could not be read.
	Summaries(ctx context.Context) ([]Summary, finding.List, error)
	// Package returns one package, or an error that wraps ErrNoPackage.
	Package(ctx context.Context, name string) (*Package, error)
	// Providers names, sorted, the packages in which some bundle makes the offer.
	Providers(ctx context.Context, offer Offer) ([]string, error)
	// Content says where a bundle's manifests are.
	Content(ctx context.Context, b *Bundle) (Content, error)
	// Details reads what a bundle's ClusterServiceVersion says to people.
	Details(ctx context.Context, b *Bundle) (*Details, error)
	// Icon reads a package's icon. It is nil if there is none.
	Icon(ctx context.Context, p *Package) (*Icon, error)
}

// Content is where a bundle's manifests are. Exactly one field is set.
type Content struct {
	// FS is a registry+v1 bundle directory: manifests/ and metadata/.
	FS fs.FS
	// Image is the reference of a bundle image to pull.
	Image string
}

// Options says how to open a catalog.
type Options struct {
	// Folder is where the files are on this machine, if they are. It makes checking an index cheaper.
	Folder string
	// Name is how the user knows the catalog. Messages use it.
	Name string
	// Path is the catalog's folder or single file within the fs.FS. Empty means all of it.
	Path string
	// CacheDir contains the indexes of all catalogs. Empty means that none is kept.
	CacheDir string
	// CacheKey tells this catalog's index from the others, and defaults to Name.
	// An absolute path or an image digest serves well. A poor key costs time,
	// never correctness: every entry is checked against the files.
	CacheKey string
}
