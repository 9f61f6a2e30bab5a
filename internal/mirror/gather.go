package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

const (
	parallel      = 4
	downloadsPath = "downloads"
)

// Gather reads the manifests of a complete selection. If some images cannot be
// read, the error names them all.
func (s *Selection) Gather(ctx context.Context) (_ *Cargo, err error) {
	c := newCargo()
	if c.scratch, err = os.MkdirTemp("", "davit-mirror-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for location := range s.byCatalog {
		if !strings.Contains(location, "@") {
			delete(s.images, fetch.TrimScheme(location))
		}
	}
	if err := c.addImages(ctx, s.loader.Fetcher, s.images); err != nil {
		return nil, err
	}
	for _, tag := range slices.Sorted(maps.Keys(s.downloads)) {
		if err := c.addDownload(ctx, s.loader.Fetcher, s.downloads[tag]); err != nil {
			return nil, err
		}
	}
	for _, location := range slices.Sorted(maps.Keys(s.byCatalog)) {
		if err := c.addCatalog(ctx, location, s.byCatalog[location]); err != nil {
			return nil, fmt.Errorf("filter the catalog %s: %w", s.byCatalog[location].Name(), err)
		}
	}
	if len(c.Artifacts) == 0 {
		return nil, errors.New("there is nothing to mirror: the sources are files, and name no image")
	}
	return c, nil
}

// Exclude leaves out the images that match a test, and returns them.
func (s *Selection) Exclude(excluded func(image string) bool) (images []string) {
	for _, image := range slices.Sorted(maps.Keys(s.images)) {
		if excluded(image) {
			images = append(images, image)
			delete(s.images, image)
		}
	}
	return images
}

func (c *Cargo) addImages(ctx context.Context, fetcher *fetch.Fetcher, digests map[string]string) error {
	images := slices.Sorted(maps.Keys(digests))
	artifacts, failures := make([]Artifact, len(images)), make([]error, len(images))
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, image := range images {
		group.Go(func() (err error) {
			if artifacts[i], err = c.readImage(ctx, fetcher, image, digests[image]); err != nil {
				failures[i] = fmt.Errorf("read %s: %w", image, err)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := errors.Join(failures...); err != nil {
		return remedy.Add(fmt.Errorf("%w", err), "To go on without an image, name it with %s", remedy.SkipImage)
	}
	// One image may have been spelt in several ways.
	slices.SortStableFunc(artifacts, func(a, b Artifact) int { return cmp.Compare(a.Name(), b.Name()) })
	c.Artifacts = append(c.Artifacts, slices.CompactFunc(artifacts, func(a, b Artifact) bool { return a.Name() == b.Name() })...)
	return nil
}

func (c *Cargo) readImage(ctx context.Context, fetcher *fetch.Fetcher, image, digest string) (Artifact, error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return Artifact{}, errors.New("it is not an image reference")
	}
	if digest != "" {
		image = fetch.Pinned(image, digest)
	}
	place, top, err := fetcher.Locate(ctx, image)
	if err != nil {
		return Artifact{}, err
	}
	a := Artifact{Source: sourceOf(ref.Context()), Path: pathOf(ref.Context()), Tag: digestTag(top.Digest), Manifest: bare(top)}
	if tag, ok := ref.(name.Tag); ok {
		a.Tag = tag.TagStr()
	}
	from := registryOrigin{place}
	if err := c.take(ctx, from, top.Digest, top.Manifest); err != nil {
		return a, err
	}
	// Some runtimes verify the image of their own platform, not the index.
	for _, subject := range c.below(a.Manifest) {
		attached, err := c.readAttached(ctx, from, subject.Digest)
		if err != nil {
			return a, fmt.Errorf("read its signatures: %w", err)
		}
		a.Attached = append(a.Attached, attached...)
	}
	return a, nil
}

func (c *Cargo) readAttached(ctx context.Context, from registryOrigin, subject v1.Hash) (all []Attachment, _ error) {
	referrers, err := from.Referrers(ctx, subject.String())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, referrer := range referrers {
		names = append(names, referrer.Digest.String())
	}
	slices.Sort(names)
	for _, suffix := range []string{"sig", "att", "sbom"} {
		names = append(names, fetch.AttachedTag(subject.String(), suffix))
	}
	for i, name := range names {
		found, err := from.Manifest(ctx, name)
		if err == nil && found != nil {
			attached := Attachment{Subject: subject, Manifest: bare(found)}
			if i >= len(referrers) {
				attached.Tag = name
			}
			all, err = append(all, attached), c.take(ctx, from, found.Digest, found.Manifest)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func bare(d *remote.Descriptor) v1.Descriptor {
	return v1.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}

func sourceOf(repo name.Repository) string {
	if repo.RegistryStr() == name.DefaultRegistry {
		return "docker.io/" + repo.RepositoryStr()
	}
	return repo.Name()
}

// pathOf keeps the host in the path, so that two registries' repositories never meet.
func pathOf(repo name.Repository) string {
	host, rest, _ := strings.Cut(sourceOf(repo), "/")
	labels := strings.Split(host, ".")
	for i := range labels {
		labels[i] = label(labels[i])
	}
	return strings.Join(labels, ".") + "/" + rest
}

// addDownload makes an artifact whose one layer is a URL's bytes, so that checksums and locks still match.
func (c *Cargo) addDownload(ctx context.Context, fetcher *fetch.Fetcher, read fetch.Fetched) error {
	public, err := url.Parse(read.Download.URL)
	if err != nil {
		return err
	}
	public.User, public.RawQuery = nil, ""
	layer, err := c.spool(ctx, fetcher, read)
	if err != nil {
		return fmt.Errorf("download %s: %w", public, err)
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return err
	}
	return c.addMade(ctx, Artifact{URL: public.String(), Path: downloadsPath, Tag: read.Download.Tag()}, image)
}

func (c *Cargo) spool(ctx context.Context, fetcher *fetch.Fetcher, read fetch.Fetched) (v1.Layer, error) {
	body, err := fetcher.Body(ctx, read.Download)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	file, err := os.CreateTemp(c.scratch, "")
	if err != nil {
		return nil, err
	}
	digest, size, err := v1.SHA256(io.TeeReader(io.LimitReader(body, fetch.DefaultLimits().Download), file))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if digest.String() != read.Digest {
		return nil, errors.New("it changed while it was being mirrored\nRun the command again")
	}
	return &layer{digest: digest, size: size, open: func() (io.ReadCloser, error) { return os.Open(file.Name()) }}, nil
}

// addMade adds an image that exists only here.
func (c *Cargo) addMade(ctx context.Context, a Artifact, image v1.Image) error {
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	a.Manifest = v1.Descriptor{MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size}
	c.Artifacts = append(c.Artifacts, a)
	return c.take(ctx, madeOrigin{image}, descriptor.Digest, nil)
}
