package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

const (
	configsFolder   = "configs"
	bundleLabel     = "operators.operatorframework.io.bundle."
	annotationsFile = "metadata/annotations.yaml"
	maxTag          = 128
)

// Pusher publishes an image, and returns its reference by digest.
type Pusher interface {
	Push(ctx context.Context, reference string, image v1.Image) (string, error)
}

func (b *builder) checkPush() (err error) {
	if b.Push != "" {
		_, err = fetch.Repository(b.Push)
	}
	return err
}

func (b *builder) push(ctx context.Context, reference string, content fetch.NewImage) (string, error) {
	image, err := content.Build()
	if err != nil {
		return "", fmt.Errorf("build %s: %w", reference, err)
	}
	return b.Pusher.Push(ctx, reference, image)
}

// Image is the catalog image of a folder that a build wrote.
func Image(folder string) fetch.NewImage {
	return fetch.NewImage{Files: os.DirFS(folder), Folder: configsFolder, Config: v1.Config{Labels: map[string]string{fetch.ConfigsLabel: "/" + configsFolder}}}
}

// pushBundle uses the catalog's own repository, so that one credential serves
// for all. The tag keeps the registry from collecting the image.
func (b *builder) pushBundle(ctx context.Context, p *catalog.Package, entry *catalog.Bundle, dir fs.FS) (string, error) {
	files, err := bundleFiles(dir)
	if err != nil {
		return "", unreadableError{err}
	}
	labels := labelsOf(p, entry, files[annotationsFile])
	annotations, err := manifest.Marshal(map[string]any{"annotations": labels})
	if err != nil {
		return "", err
	}
	files[annotationsFile] = &fstest.MapFile{Data: annotations}
	repository, err := fetch.Repository(b.Push)
	if err != nil {
		return "", err
	}
	return b.push(ctx, repository+":"+tagOf(entry), fetch.NewImage{Files: files, Config: v1.Config{Labels: labels}})
}

// bundleFiles takes the manifests and metadata, and none of the tests, notes or editors' backups beside them.
func bundleFiles(dir fs.FS) (fstest.MapFS, error) {
	files := fstest.MapFS{}
	for _, half := range []string{"manifests", "metadata"} {
		entries, _ := fs.ReadDir(dir, half) // The bundle has been loaded.
		for _, entry := range entries {
			name := path.Join(half, entry.Name())
			if info, err := fs.Stat(dir, name); err != nil || !info.Mode().IsRegular() || manifest.IsIgnored(name) {
				continue
			}
			data, err := manifest.ReadBytes(dir, name)
			if err != nil {
				return nil, err
			}
			files[name] = &fstest.MapFile{Data: data}
		}
	}
	return files, nil
}

// labelsOf returns a bundle's own annotations, if it has any, with what every bundle image must say.
func labelsOf(p *catalog.Package, entry *catalog.Bundle, annotations *fstest.MapFile) map[string]string {
	labels := map[string]string{bundleLabel + "channels.v1": strings.Join(p.ChannelsWith(entry.Name), ",")}
	if annotations != nil {
		documents, _ := manifest.Parse(annotationsFile, annotations.Data, manifest.Lenient) // The bundle has been loaded.
		for _, document := range documents {
			var own map[string]string
			if document.DecodeAt(&own, "annotations") == nil {
				maps.Copy(labels, own)
			}
		}
	}
	labels[bundleLabel+"mediatype.v1"], labels[bundleLabel+"package.v1"] = "registry+v1", p.Name
	labels[bundleLabel+"manifests.v1"], labels[bundleLabel+"metadata.v1"] = "manifests/", "metadata/"
	return labels
}

// tagOf is PACKAGE-vVERSION, as far as a tag can express that.
func tagOf(b *catalog.Bundle) string {
	tag := b.Package + "-v" + strings.ReplaceAll(b.Version.String(), "+", "_")
	if b.Release != "" || len(tag) > maxTag {
		return fmt.Sprintf("%.100s-%.6x", tag, sha256.Sum256([]byte(b.Name)))
	}
	return tag
}
