package build

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/davit-k8s/davit/internal/source/catalog"
)

// keepUnowned carries over the blobs that belong to no package, which the model
// lacks. They go at the end of the first package's file.
func (b *builder) keepUnowned() error {
	var blobs []any
	written := catalog.WrittenOf(b.from)
	for _, name := range written.BlobFiles {
		// A file is read as far as it can be. Reading the catalog has warned of the rest.
		for raw, err := range catalog.Documents(written.FS, name) {
			var head struct{ Schema, Package string }
			if err == nil && json.Unmarshal(raw.JSON, &head) == nil && head.Package == "" && head.Schema != "" && !catalog.KnownSchema(head.Schema) {
				blobs = append(blobs, json.RawMessage(raw.JSON))
			}
		}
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
