package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
)

// The labels by which a catalog image says where its content is.
const (
	ConfigsLabel  = "operators.operatorframework.io.index.configs.v1"
	DatabaseLabel = "operators.operatorframework.io.index.database.v1"
)

// Image pulls an image, or an artifact made of tar layers such as a chart. Of a
// catalog image it keeps only the configs folder, which becomes the root. A
// reference by digest that is in the cache makes no request, but for its signatures.
func (f *Fetcher) Image(ctx context.Context, reference string) (*Files, error) {
	return f.ImageFolder(ctx, reference, "")
}

// ImageFolder is Image, but keeps the named folder whatever the labels say.
func (f *Fetcher) ImageFolder(ctx context.Context, reference, folder string) (*Files, error) {
	ref, err := parseReference(reference)
	if err != nil {
		return nil, err
	}
	files, err := atAnyPlace(ctx, f, ref.Context(), isTag(ref), func(at *Place) (*Files, error) { return f.pull(ctx, ref, at, folder) })
	if err == nil {
		f.options.Witness(Fetched{Image: asTagged(reference), Digest: files.Digest, Catalog: files.Labels[ConfigsLabel] != ""})
	}
	return located(files, err, Image, reference, "pull "+TrimScheme(reference))
}

// Pinned returns the reference of an image by its digest.
func Pinned(reference, digest string) string {
	repository, _, _ := strings.Cut(TrimScheme(reference), "@")
	if i := strings.LastIndexByte(repository, ':'); i > strings.LastIndexByte(repository, '/') {
		repository = repository[:i]
	}
	return repository + "@" + digest
}

// Tags lists the tags of a repository.
func (f *Fetcher) Tags(ctx context.Context, repository string) ([]string, error) {
	repo, err := name.NewRepository(TrimScheme(repository))
	if err != nil {
		return nil, fmt.Errorf("%q is not a repository; write it as REGISTRY/REPOSITORY", repository)
	}
	tags, err := atAnyPlace(ctx, f, repo, true, func(at *Place) ([]string, error) { return at.tags(ctx) })
	if err != nil {
		return nil, fmt.Errorf("list the tags of %s: %w", repo, err)
	}
	return tags, nil
}

// tags reads page after page, as far as the limit.
func (at *Place) tags(ctx context.Context) ([]string, error) {
	const maxPages, maxTags = 2000, 1_000_000
	pages, err := at.puller.Lister(ctx, at.repo)
	if err != nil {
		return nil, err
	}
	var tags []string
	for read := 0; pages.HasNext(); read++ {
		if read == maxPages || len(tags) > maxTags {
			return nil, fmt.Errorf("the list goes on past the limit of %d pages or %d tags\nName an exact version", maxPages, maxTags)
		}
		page, err := pages.Next(ctx)
		if err != nil {
			return nil, err
		}
		tags = append(tags, page.Tags...)
	}
	return tags, nil
}

// TrimScheme drops the oci:// or docker:// that marks an image.
func TrimScheme(reference string) string {
	return strings.TrimPrefix(strings.TrimPrefix(reference, "oci://"), "docker://")
}

func (f *Fetcher) remoteOptions(ctx context.Context, login remote.Option) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		login,
		remote.WithTransport(f.transport),
		remote.WithUserAgent(userAgent),
		// The transport retries these, and it honours Retry-After.
		remote.WithRetryStatusCodes(0),
	}
}

// pull reads from one place the image that is known by the name asked.
func (f *Fetcher) pull(ctx context.Context, asked name.Reference, at *Place, folder string) (*Files, error) {
	key := "image " + folder
	if f.tenant {
		key = fmt.Sprintf("image %q of %s as %q ", folder, at.repo, at.login)
	}
	digest := asked.Identifier()
	ref := at.reference(digest)
	if isTag(ref) {
		// Registries do not count a HEAD against a pull quota. If it fails, the GET says why.
		if head, err := at.puller.Head(ctx, ref); err == nil {
			digest = head.Digest.String()
		}
	}
	if files := f.cached(key + digest); files != nil {
		if err := f.admit(ctx, asked, at, files.Digest); err != nil {
			return nil, err
		}
		return files, nil
	}
	descriptor, err := at.puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if err := f.admit(ctx, asked, at, descriptor.Digest.String()); err != nil {
		return nil, err
	}
	image, err := imageOf(descriptor)
	if err != nil {
		return nil, err
	}
	return f.storeOnce(ctx, key+descriptor.Digest.String(), func(pack *packWriter) error {
		pack.Digest = descriptor.Digest.String()
		return f.unpackImage(ctx, ref, image, folder, pack)
	})
}

// storeOnce is store, unless the pack is there or another caller is making it.
func (f *Fetcher) storeOnce(ctx context.Context, key string, fill func(*packWriter) error) (*Files, error) {
	for {
		mine := false
		shared, err, _ := f.pulls.Do(key, func() (any, error) {
			mine = true
			if files := f.cached(key); files != nil {
				return files, nil
			}
			return f.store(key, fill)
		})
		if err == nil {
			files := *shared.(*Files)
			return &files, nil
		}
		// Another caller's failure may be its own: it may have been cancelled.
		if mine || ctx.Err() != nil {
			return nil, err
		}
	}
}

// imageOf takes linux/amd64 from an index, else its first image. What davit
// reads is the same on each platform.
func imageOf(descriptor *remote.Descriptor) (v1.Image, error) {
	if !descriptor.MediaType.IsIndex() {
		return descriptor.Image()
	}
	index, err := descriptor.ImageIndex()
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	if len(manifest.Manifests) == 0 {
		return nil, errors.New("its index lists no image")
	}
	chosen := slices.IndexFunc(manifest.Manifests, func(d v1.Descriptor) bool {
		return d.Platform != nil && d.Platform.OS == "linux" && d.Platform.Architecture == "amd64"
	})
	want := manifest.Manifests[max(chosen, 0)].Digest
	image, err := index.Image(want)
	if err != nil {
		return nil, err
	}
	// For one media type the library takes the registry's word for the digest.
	raw, err := image.RawManifest()
	if got := fmt.Sprintf("sha256:%x", sha256.Sum256(raw)); err == nil && got != want.String() {
		return nil, &ChecksumError{Want: want.String(), Got: got}
	}
	return image, err
}

func (f *Fetcher) unpackImage(ctx context.Context, ref name.Reference, image v1.Image, folder string, pack *packWriter) error {
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	if manifest.Config.MediaType.IsConfig() {
		if err := sizeBudget(16 * mib).spend(manifest.Config.Size); err != nil {
			return err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		pack.Labels = config.Config.Labels
	}
	// A chart's provenance, for one, is a layer but no archive.
	layers := slices.DeleteFunc(slices.Clone(manifest.Layers), func(layer v1.Descriptor) bool {
		return !strings.Contains(string(layer.MediaType), "tar")
	})
	var total int64
	allowed := sizeBudget(f.options.Limits.Download)
	for _, layer := range layers {
		if err := allowed.spend(max(layer.Size, 0)); err != nil {
			return err
		}
		total += max(layer.Size, 0)
	}
	f.options.Progress(fmt.Sprintf("Pulling %s (%s)", ref, prose.Size(total)))
	// Of a SQLite index nothing is kept: its label names a file, not a folder.
	u := f.newUnpacker(pack, total, cmp.Or(folder, pack.Labels[ConfigsLabel], pack.Labels[DatabaseLabel]))
	u.layered = true
	for _, layer := range layers {
		if err := u.layer(ctx, image, layer.Digest); err != nil {
			return fmt.Errorf("layer %s: %w", layer.Digest, err)
		}
	}
	return u.finish()
}

func (u *unpacker) layer(ctx context.Context, image v1.Image, digest v1.Hash) error {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return err
	}
	blob, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	plain, release, err := u.decompress(ctx, blob)
	if err != nil {
		return err
	}
	defer release()
	if err := u.tar(ctx, plain); err != nil {
		return err
	}
	// The blob's digest is verified when its end is read.
	_, err = io.Copy(io.Discard, u.expanded.meter(ctx, blob))
	return err
}

// Explain adds the next step to a registry's refusal.
func (f *Fetcher) Explain(err error, repo name.Repository) error {
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return remedy.Add(fmt.Errorf("%w", err), "If the registry has a private CA, name it with %s", remedy.RegistryCA)
	}
	var refusal *transport.Error
	if !errors.As(err, &refusal) {
		return err
	}
	status := &StatusError{Code: refusal.StatusCode}
	logIn := "with: docker login " + repo.RegistryStr()
	if f.tenant {
		logIn = "with a pull secret for " + repo.RegistryStr()
	}
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w\nCheck the name, or log in %s", status, logIn)
	case http.StatusNotFound:
		return fmt.Errorf("%w\nCheck the repository's name and the tag", status)
	case http.StatusTooManyRequests:
		return fmt.Errorf("%w\nTry later, or raise your quota %s", status, logIn)
	}
	return err
}
