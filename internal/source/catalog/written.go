package catalog

import (
	"io/fs"

	"github.com/davit-k8s/davit/internal/finding"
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
