// Package build writes any catalog out as a file-based catalog, and publishes
// it with its bundles as images. The same input gives the same bytes and digests.
// It also makes catalogs of bundle images, and of opm's templates.
package build

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

// Options says where a catalog goes.
type Options struct {
	// Out is the folder. It must be new, empty, or the result of an earlier build, which is replaced.
	Out string
	// Push is the catalog's image. If it is empty, bundles that have no image are written inline.
	Push string
	// Pusher is needed with Push.
	Pusher Pusher
}

// Result is what was built.
type Result struct {
	Packages int `json:"packages"`
	Bundles  int `json:"bundles"`
	// Image is the catalog's, by digest, if it was pushed.
	Image string `json:"image,omitempty"`
	// Findings says what was left out or repaired.
	Findings finding.List `json:"findings,omitempty"`
}

type builder struct {
	Options
	from catalog.Catalog
	// draft is the folder that is written, and then put in Out's place.
	draft string
}

// Build writes one file for each package. Out changes only if all of it succeeds.
func Build(ctx context.Context, from catalog.Catalog, options Options) (*Result, error) {
	b := &builder{Options: options, from: from}
	if err := b.checkPush(); err != nil {
		return nil, err
	}
	summaries, findings, err := from.Summaries(ctx)
	if err != nil {
		return nil, err
	}
	if b.draft, err = newDraft(b.Out); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(b.draft) }()

	parts, err := parallel.Map(ctx, min(2*runtime.GOMAXPROCS(0), 8), summaries, func(ctx context.Context, s catalog.Summary) (part Result, err error) {
		err = b.buildPackage(ctx, s.Name, &part)
		return part, err
	})
	if err != nil {
		return nil, err
	}
	result := &Result{Findings: findings}
	for _, part := range parts {
		result.Packages, result.Bundles = result.Packages+part.Packages, result.Bundles+part.Bundles
		result.Findings = append(result.Findings, part.Findings...)
	}
	result.Findings = result.Findings.Sorted()
	if result.Packages == 0 {
		return result, fmt.Errorf("%s has no bundle that can be read", from.Name())
	}
	if err := b.keepUnowned(); err != nil {
		return nil, err
	}
	return b.finish(ctx, result)
}

// finish publishes the draft, if that is wanted, and puts it in Out's place.
func (b *builder) finish(ctx context.Context, result *Result) (_ *Result, err error) {
	if b.Push != "" {
		if result.Image, err = b.push(ctx, b.Push, Image(b.draft)); err != nil {
			return nil, err
		}
	}
	return result, replace(b.Out, b.draft)
}

func (b *builder) buildPackage(ctx context.Context, name string, result *Result) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		result.Findings = finding.List{catalog.CatalogBundleSkipped.On(name, "the package is left out: its name is not a DNS name")}
		return nil
	}
	p, err := b.from.Package(ctx, name)
	if err != nil {
		return err
	}
	result.Findings = slices.Clone(p.Findings)
	// Bundles wait on disk for the blobs that go before them, since inline ones are large.
	waiting, err := os.CreateTemp(b.draft, "")
	if err != nil {
		return err
	}
	defer func() { _ = errors.Join(waiting.Close(), os.Remove(waiting.Name())) }()
	built := map[string]bool{}
	for _, entry := range p.Bundles {
		blob, err := b.buildBundle(ctx, p, entry)
		if broken, ok := errors.AsType[unreadableError](err); ok && ctx.Err() == nil {
			skipped := catalog.CatalogBundleSkipped.On(entry.Name, "the bundle is left out: %v", broken.error)
			result.Findings = append(result.Findings, skipped.At(entry.Place.File, entry.Place.Line))
			continue
		}
		if err == nil {
			err = writeBlobs(waiting, blob)
		}
		if err != nil {
			return err
		}
		built[entry.Name] = true
	}
	if len(built) == 0 {
		return nil
	}
	icon, err := b.from.Icon(ctx, p)
	if err != nil {
		result.Findings = append(result.Findings, catalog.CatalogPackageMended.On(name, "the icon is left out: %v", err))
	}
	result.Packages, result.Bundles = 1, len(built)
	return writePackage(filepath.Join(b.draft, name), frame(p, icon, built), waiting)
}

// unreadableError is about one bundle, and costs only that one.
type unreadableError struct{ error }

func (b *builder) buildBundle(ctx context.Context, p *catalog.Package, entry *catalog.Bundle) (*bundleBlob, error) {
	if entry.Unresolvable != "" {
		// Its blob would say that it needs less than it does.
		return nil, unreadableError{errors.New(entry.Unresolvable)}
	}
	if entry.Image != "" {
		details, err := b.from.Details(ctx, entry)
		if err != nil {
			return nil, unreadableError{err}
		}
		return bundleBlobOf(entry, entry.Image, details, nil)
	}
	files, loaded, err := b.load(ctx, entry)
	if err != nil {
		return nil, unreadableError{err}
	}
	var image string
	var manifests [][]byte
	if b.Push != "" {
		image, err = b.pushBundle(ctx, p, entry, files)
	} else {
		manifests, err = catalog.Manifests(loaded)
	}
	if err != nil {
		return nil, err
	}
	return bundleBlobOf(entry, image, catalog.DetailsOf(loaded.CSV), manifests)
}

func (b *builder) load(ctx context.Context, entry *catalog.Bundle) (fs.FS, *bundle.Bundle, error) {
	content, err := b.from.Content(ctx, entry)
	if err != nil {
		return nil, nil, err
	}
	loaded, err := bundle.Load(content.FS)
	return content.FS, loaded, err
}

func writeBlobs(file *os.File, blobs ...any) error {
	out := bufio.NewWriter(file)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	for _, blob := range blobs {
		if err := encoder.Encode(blob); err != nil {
			return err
		}
	}
	return out.Flush()
}
