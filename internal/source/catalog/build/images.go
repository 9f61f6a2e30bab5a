package build

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

const parallelPulls = 4

// Puller returns the files of a bundle image.
type Puller func(ctx context.Context, image string) (fs.FS, error)

// pulled is what a catalog keeps of a bundle image.
type pulled struct {
	*catalog.Bundle
	metadata    *bundle.Metadata
	blob        *bundleBlob
	description string
	icon        *catalog.Icon
}

// pullAll reads each image once. Each was asked for by name, so one that cannot be read fails the build.
func pullAll(ctx context.Context, pull Puller, images []string) (map[string]*pulled, error) {
	images = slices.Compact(slices.Sorted(slices.Values(images)))
	all, err := parallel.Map(ctx, parallelPulls, images, func(ctx context.Context, image string) (*pulled, error) {
		files, err := pull(ctx, image)
		if err != nil {
			return nil, err
		}
		p, err := readImage(image, files)
		if err != nil {
			return nil, fmt.Errorf("read the bundle in %s: %w", image, err)
		}
		return p, nil
	})
	if err != nil {
		return nil, err
	}
	byImage, byName := map[string]*pulled{}, map[[2]string]string{}
	for i, p := range all {
		key := [2]string{p.Package, p.Name}
		if other, taken := byName[key]; taken {
			return nil, fmt.Errorf("%s and %s both contain %s\nKeep one of them", other, images[i], p.Name)
		}
		byImage[images[i]], byName[key] = p, images[i]
	}
	return byImage, nil
}

func readImage(image string, files fs.FS) (*pulled, error) {
	loaded, err := bundle.Load(files)
	if err != nil {
		return nil, err
	}
	if loaded.DependencyErr != nil {
		// Its blob would say that it needs less than it does.
		return nil, loaded.DependencyErr
	}
	metadata := loaded.Metadata
	metadata.CSV = nil
	p := &pulled{Bundle: catalog.FromMetadata(&metadata), metadata: &metadata, description: loaded.CSV.Spec.Description}
	p.icon, _ = catalog.IconOf(loaded.CSV) // A package can do without.
	p.blob, err = bundleBlobOf(p.Bundle, fetch.TrimScheme(image), catalog.DetailsOf(loaded.CSV), nil)
	return p, err
}

// oldestFirst returns each package's bundles.
func oldestFirst(byImage map[string]*pulled) map[string][]*pulled {
	byPackage := map[string][]*pulled{}
	for _, p := range slices.SortedFunc(maps.Values(byImage), func(a, b *pulled) int {
		return cmp.Or(a.Compare(b.Bundle), cmp.Compare(a.Name, b.Name))
	}) {
		byPackage[p.Package] = append(byPackage[p.Package], p)
	}
	return byPackage
}

// FromImages builds a catalog of bundle images, in the channels that they name.
func FromImages(ctx context.Context, images []string, pull Puller, options Options) (*Result, error) {
	return compose(ctx, options, func(into *composition) error {
		byImage, err := pullAll(ctx, pull, images)
		for name, bundles := range oldestFirst(byImage) {
			metadata, built := make([]*bundle.Metadata, len(bundles)), map[string]bool{}
			for i, b := range bundles {
				metadata[i], built[b.Name] = b.metadata, true
			}
			p := catalog.PackageOf(metadata)
			into.findings = append(into.findings, p.Findings...)
			into.add(name, frame(p, bundles[len(bundles)-1].icon, built)...)
			into.addBundles(bundles)
		}
		return err
	})
}

// composition is a catalog whose bundles are all images, and so is small enough to keep in memory.
type composition struct {
	blobs    map[string][]any
	bundles  int
	findings finding.List
}

func (c *composition) add(name string, blobs ...any) { c.blobs[name] = append(c.blobs[name], blobs...) }

func (c *composition) addBundles(bundles []*pulled) {
	for _, b := range bundles {
		c.add(b.Package, b.blob)
	}
	c.bundles += len(bundles)
}

// compose writes and publishes what fill makes, as Build does.
func compose(ctx context.Context, options Options, fill func(*composition) error) (_ *Result, err error) {
	b := &builder{Options: options}
	if err := b.checkPush(); err != nil {
		return nil, err
	}
	if _, err := packagesIn(b.Out); err != nil {
		return nil, err
	}
	c := &composition{blobs: map[string][]any{}}
	if err := fill(c); err != nil {
		return nil, err
	}
	if b.draft, err = newDraft(b.Out); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(b.draft) }()
	for name, blobs := range c.blobs {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%q cannot name a package: it is not a DNS name", name)
		}
		if err := writePackage(filepath.Join(b.draft, name), blobs, nil); err != nil {
			return nil, err
		}
	}
	result := &Result{Packages: len(c.blobs), Bundles: c.bundles, Findings: c.findings.Sorted()}
	return b.finish(ctx, result)
}
