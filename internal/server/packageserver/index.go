package packageserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/warning"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	// loadTimeout is how long a request waits for a catalog that is being read for the first time.
	loadTimeout = 5 * time.Second
	// describeTimeout is how long it spends on one catalog, so that a silent server costs only its own packages.
	describeTimeout = 20 * time.Second
)

// index keeps the PackageManifests of each version of a catalog, once they have been asked for.
type index struct {
	store  *catalogs.Store
	global string

	mu sync.Mutex
	// described maps a describedKey to a *PackageManifest.
	described map[catalogs.Key]*sync.Map
	// changed is closed, and replaced, at each change of the store.
	changed chan struct{}
}

type describedKey struct {
	content *catalogs.Content
	name    string
}

func newIndex(store *catalogs.Store, global string) *index {
	s := &index{store: store, global: global, described: map[catalogs.Key]*sync.Map{}, changed: make(chan struct{})}
	store.Listen(func(change catalogs.Change) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if change.New == nil {
			delete(s.described, change.Key)
		} else if change.Content() {
			s.described[change.Key] = &sync.Map{}
		}
		close(s.changed)
		s.changed = make(chan struct{})
	})
	return s
}

// visible returns the catalogs that have content: a namespace's own, then the
// global ones. The request is warned of the others.
func (s *index) visible(ctx context.Context, namespace string) []*catalogs.Catalog {
	limited, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		visible := s.in(namespace)
		if limited.Err() != nil || !slices.ContainsFunc(visible, func(c *catalogs.Catalog) bool { return c.State == catalogs.Loading }) {
			return slices.DeleteFunc(visible, func(c *catalogs.Catalog) bool {
				if c.Content == nil {
					warning.AddWarning(ctx, "", fmt.Sprintf("CatalogSource %s cannot be read now, so its packages are left out; its status says why", c.Key))
				}
				return c.Content == nil
			})
		}
		select {
		case <-changed:
		case <-limited.Done():
		}
	}
}

func (s *index) in(namespace string) []*catalogs.Catalog {
	switch namespace {
	case "":
		return s.store.All()
	case s.global:
		return s.store.Visible(namespace)
	}
	return append(s.store.Visible(namespace), s.store.Visible(s.global)...)
}

// manifest returns nil if the catalog has no such package.
func (s *index) manifest(ctx context.Context, c *catalogs.Catalog, name string) *PackageManifest {
	s.mu.Lock()
	described := s.described[c.Key]
	s.mu.Unlock()
	if described == nil {
		described = &sync.Map{}
	}
	key := describedKey{c.Content, name}
	if m, known := described.Load(key); known {
		return m.(*PackageManifest)
	}
	var m *PackageManifest
	p, err := c.Package(ctx, name)
	if err == nil {
		m, err = describe(ctx, c.Content, p)
	}
	if err == nil {
		described.Store(key, m)
	} else if !errors.Is(err, catalog.ErrNoPackage) {
		klog.FromContext(ctx).V(1).Info("Cannot describe a package in full", "catalog", c.Name(), "package", name, "error", err.Error())
	}
	return m
}

// list returns the PackageManifests of a namespace, or of all, with a name if one is given.
func (s *index) list(ctx context.Context, namespace, only string) ([]PackageManifest, error) {
	all := []PackageManifest{}
	for _, c := range s.visible(ctx, namespace) {
		names := []string{only}
		if only == "" {
			var err error
			if names, err = c.Names(ctx); err != nil {
				return nil, err
			}
		}
		limited, cancel := context.WithTimeout(ctx, describeTimeout)
		for _, name := range names {
			if m := s.manifest(limited, c, name); m != nil {
				all = append(all, stamped(m, c, namespace))
			} else if limited.Err() != nil {
				warning.AddWarning(ctx, "", fmt.Sprintf("CatalogSource %s is slow to read, so some of its packages are left out; try again", c.Key))
			}
		}
		cancel()
	}
	return all, ctx.Err()
}
