package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// Fetched is an image or a download that a Fetcher has read.
type Fetched struct {
	// Image is the reference that was asked for. If it is empty, Download is set.
	Image    string
	Download Download
	Digest   string
	// Catalog means that the image is labelled as one.
	Catalog bool
}

// Place is a repository, an image's own or a mirror's, with one login for it.
type Place struct {
	repo   name.Repository
	login  authn.AuthConfig
	puller *remote.Puller
}

// asTagged spells a reference as a registry knows it. A tag cannot contain a plus sign, so Helm pushes 1.0.0+a as 1.0.0_a.
func asTagged(reference string) string { return strings.ReplaceAll(TrimScheme(reference), "+", "_") }

func parseReference(reference string) (name.Reference, error) {
	ref, err := name.ParseReference(asTagged(reference))
	if err != nil {
		return nil, fmt.Errorf("%q is not an image reference; write it as REGISTRY/REPOSITORY:TAG", reference)
	}
	return ref, nil
}

// Locate finds the place that has an image, and its manifest there. It asks no policy.
func (f *Fetcher) Locate(ctx context.Context, reference string) (*Place, *remote.Descriptor, error) {
	ref, err := parseReference(reference)
	if err != nil {
		return nil, nil, err
	}
	var descriptor *remote.Descriptor
	found, err := atAnyPlace(ctx, f, ref.Context(), isTag(ref), func(at *Place) (_ *Place, err error) {
		descriptor, err = at.puller.Get(ctx, at.reference(ref.Identifier()))
		return at, err
	})
	return found, descriptor, err
}

func isTag(ref name.Reference) bool {
	_, is := ref.(name.Tag)
	return is
}

// atAnyPlace tries a repository's mirrors, narrowest first, and then the repository. A tag
// may mean something else at each, so byTag passes over only a mirror that says it has none.
func atAnyPlace[T any](ctx context.Context, f *Fetcher, own name.Repository, byTag bool, try func(*Place) (T, error)) (none T, _ error) {
	var failures []error
	for _, place := range append(f.options.Mirrors.Places(own.Name()), own.Name()) {
		repo, err := name.NewRepository(place)
		if err != nil {
			return none, err
		}
		result, err := withAnyLogin(ctx, f, repo, try)
		if err == nil {
			return result, nil
		}
		refusal, refused := errors.AsType[*transport.Error](err)
		if err = f.Explain(err, repo); place != own.Name() {
			err = fmt.Errorf("from the mirror %s: %w", repo, err)
		}
		if failures = append(failures, err); byTag && (!refused || isTransient(refusal.StatusCode)) {
			break
		}
	}
	return none, errors.Join(failures...)
}

// withAnyLogin goes on to the next login when a registry refuses one, or hides the repository from it.
func withAnyLogin[T any](ctx context.Context, f *Fetcher, repo name.Repository, try func(*Place) (T, error)) (none T, _ error) {
	logins, err := f.credentials(repo)
	if err != nil {
		return none, err
	}
	var first error
	for _, login := range logins {
		puller, err := remote.NewPuller(f.remoteOptions(ctx, remote.WithAuth(authenticatorOf(login)))...)
		if err != nil {
			return none, err
		}
		result, err := try(&Place{repo: repo, login: login, puller: puller})
		if err == nil {
			return result, nil
		}
		if refusal, ok := errors.AsType[*transport.Error](err); !ok || isTransient(refusal.StatusCode) {
			return none, err
		}
		first = cmp.Or(first, err)
	}
	return none, first
}

func (p *Place) reference(tagOrDigest string) name.Reference {
	if strings.Contains(tagOrDigest, ":") {
		return p.repo.Digest(tagOrDigest)
	}
	return p.repo.Tag(tagOrDigest)
}

// Manifest reads a manifest by tag or by digest. It is nil if there is none.
func (p *Place) Manifest(ctx context.Context, tagOrDigest string) (*remote.Descriptor, error) {
	descriptor, err := p.puller.Get(ctx, p.reference(tagOrDigest))
	if IsMissing(err) {
		return nil, nil
	}
	return descriptor, err
}

// IsMissing reports whether a registry has said that it has no such thing.
func IsMissing(err error) bool {
	refusal, ok := errors.AsType[*transport.Error](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// Blob opens a blob. Reading its end verifies its digest.
func (p *Place) Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := p.puller.Layer(ctx, p.repo.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// Referrers lists the manifests whose subject is a digest, also where the registry has no API for that.
func (p *Place) Referrers(ctx context.Context, digest string) ([]v1.Descriptor, error) {
	index, err := remote.Referrers(p.repo.Digest(digest), remote.Reuse(p.puller), remote.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	return manifest.Manifests, nil
}
