// Package lint checks a catalog before it is published. What opm refuses is a
// blocking finding; what opm lets through and users would suffer is a warning.
package lint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

// Options says what a catalog is checked against. All of it may be left out.
type Options struct {
	// From is the catalog that this one takes the place of.
	From catalog.Catalog
	// With is the catalogs that may also meet dependencies.
	With []catalog.Catalog
	// Pull fetches a bundle's image. Without it, the CRDs in images are not read.
	Pull func(ctx context.Context, image string) (fs.FS, error)
	// Progress is told of each package that is done.
	Progress func(done, total int)
}

// Result is what was checked and found. Files are relative to the catalog's root.
type Result struct {
	Packages int          `json:"packages"`
	Bundles  int          `json:"bundles"`
	Findings finding.List `json:"findings"`
}

type linter struct {
	Options
	catalog catalog.Catalog
	written catalog.Written

	mu    sync.Mutex
	found []located
	// inImages counts the edges whose CRDs are in images that were not pulled.
	inImages atomic.Int64
}

// Lint returns an error only if a catalog or an image is out of reach.
func Lint(ctx context.Context, c catalog.Catalog, options Options) (*Result, error) {
	l := &linter{Options: options, catalog: c, written: catalog.WrittenOf(c)}
	if err := l.checkFiles(ctx); err != nil {
		return nil, err
	}
	packages, err := packagesOf(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(packages) == 0 && len(l.found) == 0 {
		return nil, remedy.Add(fmt.Errorf("%s has no package", c.Name()), "If it is a template, build it first with: %s", remedy.Davit("catalog", "build"))
	}
	done := 0
	subjects, err := parallel.Map(ctx, parallel.Cores(), packages, func(ctx context.Context, p *catalog.Package) (*subject, error) {
		s := &subject{linter: l, Package: p, graph: graph.New(p), contents: map[string]*content{}}
		err := s.check(ctx)
		l.mu.Lock()
		defer l.mu.Unlock()
		if done++; l.Progress != nil {
			l.Progress(done, len(packages))
		}
		return s, err
	})
	if err != nil {
		return nil, err
	}
	if n := l.inImages.Load(); n > 0 {
		l.report(spot{}, CRDsNotCompared.On("", "the bundles are images, so the CRDs' fields were not compared along %d of the edges", n).WithFix("Add %s.", remedy.Pull))
	}
	l.checkOwners(subjects)
	if err := errors.Join(l.checkDependencies(ctx, subjects), l.checkAgainstOld(ctx, subjects)); err != nil {
		return nil, err
	}
	result := &Result{Packages: len(packages), Findings: l.locate().Sorted()}
	for _, p := range packages {
		result.Bundles += len(p.Bundles)
	}
	return result, nil
}

func packagesOf(ctx context.Context, c catalog.Catalog) ([]*catalog.Package, error) {
	names, err := c.Names(ctx)
	if err != nil {
		return nil, err
	}
	packages, err := parallel.Map(ctx, parallel.Cores(), names, func(ctx context.Context, name string) (*catalog.Package, error) {
		p, err := c.Package(ctx, name)
		if errors.Is(err, catalog.ErrNoPackage) {
			return nil, nil
		}
		return p, err
	})
	return slices.DeleteFunc(packages, func(p *catalog.Package) bool { return p == nil }), err
}

func (l *linter) isFileBased() bool { return len(l.written.BlobFiles) > 0 }

// checkFiles reads blobs again, strictly, since the model fixes what opm refuses.
func (l *linter) checkFiles(ctx context.Context) error {
	if l.isFileBased() {
		for _, f := range l.written.Unlisted {
			l.report(spot{file: f.Object}, f)
		}
		return l.checkBlobs(ctx)
	}
	_, findings, err := l.catalog.Summaries(ctx)
	if unreadable, ok := errors.AsType[*manifest.Error](err); ok {
		// Where a package is known, its own findings say more.
		if names, _ := l.catalog.Names(ctx); len(names) == 0 {
			l.reportUnreadable(unreadable.File, unreadable)
		}
		return nil
	}
	for _, f := range findings {
		l.reportLeftOut(f, false)
	}
	return err
}

// subject is a package under check.
type subject struct {
	*linter
	*catalog.Package
	graph *graph.Graph
	// contents is by bundle name, and lacks the bundles whose manifests were not read.
	contents map[string]*content
}

func (s *subject) check(ctx context.Context) error {
	if err := s.readContents(ctx); err != nil {
		return err
	}
	if !s.isFileBased() {
		s.checkModel()
	}
	s.checkStranded()
	s.checkIsolated()
	return s.checkCRDs(ctx)
}
