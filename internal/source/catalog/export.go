package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
)

// EachBlob gives every blob of a file-based catalog as it was written, in JSON,
// whatever its schema. It fails on a file that cannot be parsed, so that no
// reader takes a part for the whole.
func EachBlob(ctx context.Context, c Catalog, do func(blob []byte) error) error {
	notFileBased := remedy.Add(fmt.Errorf("%s is not a file-based catalog", c.Name()), "Make one of it with: %s", remedy.Davit("catalog", "build"))
	opened, ok := c.(*files)
	if !ok {
		return notFileBased
	}
	for _, u := range opened.units {
		file, ok := u.source.(blobFile)
		if !ok {
			return notFileBased
		}
		var stopped error
		blobs := 0
		err := file.each(Place{Line: 1}, func(raw manifest.Raw, _ int) bool {
			blobs++
			stopped = errors.Join(ctx.Err(), do(raw.JSON))
			return stopped == nil
		})
		if blobs == 0 && !manifest.HasExtension(file.file) {
			// A README, say, which reading the catalog has warned of.
			continue
		}
		if err := errors.Join(err, stopped); err != nil {
			return err
		}
	}
	return nil
}
