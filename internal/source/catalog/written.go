package catalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// Written is a catalog's files, for a reader that must see what the model fixes or leaves out.
type Written struct {
	// FS is what the catalog's places are relative to.
	FS fs.FS
	// BlobFiles is the files of a file-based catalog. The other layouts have none.
	BlobFiles []string
	// Unlisted says which files and folders could not be looked at.
	Unlisted finding.List
}

// WrittenOf returns the zero value for a catalog that is not made of files.
func WrittenOf(c Catalog) Written {
	opened, ok := c.(*files)
	if !ok {
		return Written{}
	}
	written := Written{FS: opened.fsys, Unlisted: opened.findings}
	for _, u := range opened.units {
		if file, ok := u.source.(blobFile); ok {
			written.BlobFiles = append(written.BlobFiles, file.file)
		}
	}
	return written
}

// Documents yields a file's documents as they were written. An error is the last thing that it yields.
func Documents(fsys fs.FS, name string) iter.Seq2[manifest.Raw, error] {
	return func(yield func(manifest.Raw, error) bool) {
		err := blobFile{fsys, name}.each(Place{Line: 1}, func(raw manifest.Raw, _ int) bool { return yield(raw, nil) })
		if err != nil {
			yield(manifest.Raw{}, err)
		}
	}
}

// EachBlob gives every blob of a file-based catalog as it was written, in JSON,
// whatever its schema. It fails on a file that cannot be parsed, so that no
// reader takes a part for the whole.
func EachBlob(ctx context.Context, c Catalog, do func(blob []byte) error) error {
	written := WrittenOf(c)
	if len(written.BlobFiles) == 0 {
		return remedy.Add(fmt.Errorf("%s is not a file-based catalog", c.Name()), "Make one of it with: %s", remedy.Davit("catalog", "build"))
	}
	for _, file := range written.BlobFiles {
		hasBlobs := manifest.HasExtension(file)
		for raw, err := range Documents(written.FS, file) {
			if err == nil {
				hasBlobs, err = true, errors.Join(ctx.Err(), do(raw.JSON))
			}
			// A file with no blobs is a README, say, which reading the catalog has warned of.
			if err != nil && hasBlobs {
				return err
			}
		}
	}
	return nil
}

// PackageOf puts bundles in the channels that they name, as a tree with no
// ci.yaml would. There is at least one, and all are of one package.
func PackageOf(bundles []*bundle.Metadata) *Package {
	part := &fragment{}
	for _, m := range bundles {
		part.Bundles = append(part.Bundles, FromMetadata(m))
		part.Members = append(part.Members, member{Entry: entryOf(m), Channels: m.Channels, DefaultChannel: m.DefaultChannel})
	}
	return assemble(bundles[0].Package, part)
}
