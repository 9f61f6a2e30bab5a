package build

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

// keepUnowned carries over the blobs that belong to no package, which the model
// lacks. They go at the end of the first package's file.
func (b *builder) keepUnowned() error {
	var blobs []any
	written := catalog.WrittenOf(b.from)
	for _, name := range written.BlobFiles {
		blobs = append(blobs, unownedIn(written.FS, name)...)
	}
	packages, err := packagesIn(b.draft)
	if err != nil || len(blobs) == 0 {
		return err
	}
	file, err := os.OpenFile(filepath.Join(b.draft, packages[0], catalogFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(writeBlobs(file, blobs...), file.Close())
}

// unownedIn reads as far as it can. Reading the catalog has warned of the rest.
func unownedIn(fsys fs.FS, name string) (blobs []any) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	for raw, err := range manifest.Stream(name, file, manifest.Lenient) {
		if err != nil {
			break
		}
		var head struct{ Schema, Package string }
		if json.Unmarshal(raw.JSON, &head) == nil && head.Package == "" && head.Schema != "" && !catalog.KnownSchema(head.Schema) {
			blobs = append(blobs, json.RawMessage(slices.Clone(raw.JSON)))
		}
	}
	return blobs
}
