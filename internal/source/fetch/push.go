package fetch

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// NewImage is a Linux image of one layer. The same files and settings always give the same digest.
type NewImage struct {
	// Files keep their content and whether they can be run, and nothing else.
	Files fs.FS
	// Folder is where Files go, one level deep at most. Empty means the root.
	Folder string
	Config v1.Config
	// Architecture defaults to amd64.
	Architecture string
}

// Build makes the image in memory.
func (n NewImage) Build() (v1.Image, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	err := fs.WalkDir(n.Files, ".", func(name string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, n.archive(archive, name))
	})
	if err := errors.Join(err, archive.Close(), compressor.Close()); err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		&v1.ConfigFile{OS: "linux", Architecture: cmp.Or(n.Architecture, "amd64"), Config: n.Config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (n NewImage) archive(archive *tar.Writer, name string) error {
	info, err := fs.Stat(n.Files, name)
	header := &tar.Header{Name: path.Join(n.Folder, name), Mode: 0o755}
	switch {
	case err != nil || header.Name == ".":
		return err
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		return archive.WriteHeader(header)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file", name)
	case info.Mode()&0o100 == 0:
		header.Mode = 0o644
	}
	file, err := n.Files.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	header.Size = info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}

// Repository returns a reference without its tag. It fails for one that cannot be pushed to.
func Repository(reference string) (string, error) {
	tag, err := pushTarget(reference)
	return tag.Context().Name(), err
}

func pushTarget(reference string) (name.Tag, error) {
	tag, err := name.NewTag(TrimScheme(reference))
	// A registry's name alone would be read as an official image of Docker Hub, and be pushed there.
	if err != nil || !strings.Contains(TrimScheme(reference), "/") {
		return tag, fmt.Errorf("%q is not a place to push to; write it as REGISTRY/REPOSITORY:TAG", reference)
	}
	return tag, nil
}

// Push publishes an image, and returns its reference by digest. What the registry has is not sent again.
func (f *Fetcher) Push(ctx context.Context, reference string, image v1.Image) (pinned string, err error) {
	tag, err := pushTarget(reference)
	if err != nil {
		return "", err
	}
	digest, err := image.Digest()
	if err != nil {
		return "", err
	}
	if err := remote.Write(tag, image, f.PushOptions(ctx)...); err != nil {
		return "", fmt.Errorf("push %s: %w", tag, f.Explain(err, tag.Context()))
	}
	return Pinned(reference, digest.String()), nil
}

// PushOptions is how to write to a registry, with the Fetcher's credentials and transport.
func (f *Fetcher) PushOptions(ctx context.Context) []remote.Option {
	// The transport cannot send a body twice, so here the library retries.
	return append(f.remoteOptions(ctx, remote.WithAuthFromKeychain(firstLogin{f})), remote.WithRetryStatusCodes(transientStatuses()...))
}
