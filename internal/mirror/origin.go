package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/davit-k8s/davit/internal/source/fetch"
)

// origin is where an artifact's parts are read from.
type origin interface {
	manifest(ctx context.Context, digest v1.Hash) ([]byte, error)
	Blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
}

type registryOrigin struct{ *fetch.Place }

func (o registryOrigin) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	found, err := o.Manifest(ctx, digest.String())
	if err != nil || found == nil {
		return nil, cmp.Or(err, errors.New("the registry does not have it"))
	}
	return found.Manifest, nil
}

type madeOrigin struct{ image v1.Image }

func (o madeOrigin) manifest(context.Context, v1.Hash) ([]byte, error) { return o.image.RawManifest() }

func (o madeOrigin) Blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := o.image.LayerByDigest(digest)
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// layer is bytes that are passed on as they are.
type layer struct {
	digest v1.Hash
	size   int64
	open   func() (io.ReadCloser, error)
}

func (l *layer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l *layer) DiffID() (v1.Hash, error)             { return l.digest, nil }
func (l *layer) Size() (int64, error)                 { return l.size, nil }
func (l *layer) Compressed() (io.ReadCloser, error)   { return l.open() }
func (l *layer) Uncompressed() (io.ReadCloser, error) { return l.open() }
func (l *layer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }
