package catalogs

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// Key names a catalog. A cluster-scoped one has no namespace.
type Key struct{ Namespace, Name string }

// String returns NAMESPACE/NAME, or the name alone for a cluster-scoped catalog.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Source is where a catalog's content is. One of Image, Address, Files and Fault is set.
type Source struct {
	Image string
	// Folder is the catalog's place in Image. Empty means where its label says.
	Folder string
	// Server is the HOST:PORT at which Image runs, once [Catalog.Run] has asked for that.
	Server string
	// Address is the HOST:PORT of a Registry server.
	Address string
	// Files is read again only when Revision changes.
	Files fs.FS
	// Revision is any text that changes when the source should be read again.
	Revision string
	// Fault is why the catalog's object names nothing that can be read.
	Fault error
}

// Spec is what a catalog's object says of it.
type Spec struct {
	Source
	// Poll is how often to look for new content. Zero means never, but a server
	// is always asked again, as often as its size allows.
	Poll time.Duration
	// Logins are for the catalog's image and for its bundles'.
	Logins []fetch.Login

	Priority               int
	Labels                 map[string]string
	DisplayName, Publisher string
	Created                time.Time
}

// State is how far a catalog's current Source has been read.
type State string

// In any state, a catalog may still have the content of an earlier Source.
const (
	// Loading means that the source has not been read yet.
	Loading State = "Loading"
	// Ready means that the source has been read, though a later poll may have failed.
	Ready State = "Ready"
	// Failed means that the source could not be read.
	Failed State = "Failed"
)

// Content is one version of a catalog's packages.
type Content struct {
	catalog.Catalog
	// Digest changes when the packages do. An image's is its own.
	Digest string
	// Loaded is when the store first had this content.
	Loaded time.Time
	// Findings is about the files that could not be read.
	Findings finding.List

	// entry is the content's file in the cache, if it has one.
	entry string
}

// Catalog is a catalog at one moment. It never changes, and must not be changed.
// It is a resolve.Catalog.
type Catalog struct {
	Key Key
	Spec
	State State
	// Content is the last that was good. It is nil if none was.
	Content *Content
	// Err is why the last attempt failed. It is nil after one that did not.
	Err error
	// Polled is when the image's registry last answered. For other sources it
	// is when they last gave something new.
	Polled time.Time
	// Run is an image, by digest, that must be run to be read, such as a SQLite index.
	Run string

	fetcher *fetch.Fetcher
}

// Name is NAMESPACE/NAME, or the name alone.
func (c *Catalog) Name() string { return c.Key.String() }

// Healthy is what Subscriptions are told. A server that others run always is.
func (c *Catalog) Healthy() bool { return c.State == Ready || c.Address != "" }

// Unreadable says why there is no content. It is nil if there is.
func (c *Catalog) Unreadable() error {
	switch {
	case c.Content != nil:
		return nil
	case c.Err != nil:
		return fmt.Errorf("catalog %s: %w", c.Key, c.Err)
	}
	return fmt.Errorf("catalog %s: it is still being read", c.Key)
}

// Names lists the packages.
func (c *Catalog) Names(ctx context.Context) ([]string, error) {
	if err := c.Unreadable(); err != nil {
		return nil, err
	}
	return c.Content.Names(ctx)
}

// Package returns one package, or an error that wraps catalog.ErrNoPackage.
func (c *Catalog) Package(ctx context.Context, name string) (*catalog.Package, error) {
	if err := c.Unreadable(); err != nil {
		return nil, err
	}
	return c.Content.Package(ctx, name)
}

// Providers names the packages in which some bundle makes the offer.
func (c *Catalog) Providers(ctx context.Context, offer catalog.Offer) ([]string, error) {
	if err := c.Unreadable(); err != nil {
		return nil, err
	}
	return c.Content.Providers(ctx, offer)
}

// Bundle reads one of the catalog's bundles, pulling it with the catalog's
// logins if need be. The digest is its image's, or else that of its files. A
// bundle that is named by digest and has been pulled costs no request.
func (c *Catalog) Bundle(ctx context.Context, entry *catalog.Bundle) (b *bundle.Bundle, digest string, err error) {
	if err := c.Unreadable(); err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, loadTimeout, errTooSlow)
	defer cancel()
	defer func() { err = kube.Cause(ctx, err) }()
	content, err := c.Content.Content(ctx, entry)
	if err != nil {
		return nil, "", err
	}
	if content.FS == nil {
		files, err := c.fetcher.Image(ctx, content.Image)
		if err != nil {
			return nil, "", err
		}
		content.FS, digest = files.FS, files.Digest
	} else if digest, err = digestOf(content.FS); err != nil {
		return nil, "", fmt.Errorf("read %s from catalog %s: %w", entry.Name, c.Key, err)
	}
	if b, err = bundle.Load(content.FS); err != nil {
		return nil, "", fmt.Errorf("read %s from catalog %s: %w", entry.Name, c.Key, err)
	}
	b.Package = entry.Package
	return b, digest, nil
}
