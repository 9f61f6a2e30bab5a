package main

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/davit-k8s/davit/internal/olm/install"
)

// image is the controller's image for every architecture that was built.
type image struct {
	index v1.ImageIndex
	tag   name.Tag
	// pinned is the tag and the digest.
	pinned string
}

// writeImage archives the image as an OCI layout, which it first writes to the folder.
func (r *release) writeImage(binaries []string, folder string) (*image, error) {
	index, err := indexOf(binaries)
	if err != nil {
		return nil, err
	}
	digest, err := index.Digest()
	if err != nil {
		return nil, err
	}
	tag, err := name.NewTag(r.repository + ":" + r.version)
	if err != nil {
		return nil, err
	}
	written, err := layout.Write(folder, empty.Index)
	if err != nil {
		return nil, err
	}
	names := map[string]string{"org.opencontainers.image.ref.name": r.version, "io.containerd.image.name": tag.String()}
	if err := written.AppendIndex(index, layout.WithAnnotations(names)); err != nil {
		return nil, err
	}
	entries, err := entriesOf(os.DirFS(folder))
	if err != nil {
		return nil, err
	}
	return &image{index: index, tag: tag, pinned: tag.String() + "@" + digest.String()},
		r.create("davit_"+r.version+"_image.tar", func(w io.Writer) error { return r.writeTar(w, entries) })
}

func indexOf(binaries []string) (v1.ImageIndex, error) {
	var images []mutate.IndexAddendum
	for _, file := range binaries {
		binary, err := install.ReadBinary(file)
		if err != nil {
			return nil, err
		}
		built, err := binary.Image()
		if err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: binary.Architecture}
		images = append(images, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return mutate.AppendManifests(empty.Index, images...), nil
}

func entriesOf(files fs.FS) (entries []entry, err error) {
	err = fs.WalkDir(files, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		entries = append(entries, entry{name: path, mode: 0o644, data: data})
		return err
	})
	return entries, err
}

func (i *image) push(ctx context.Context) error {
	return remote.WriteIndex(i.tag, i.index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
