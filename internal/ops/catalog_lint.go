package ops

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/lint"
)

// LintRequest names a catalog to check.
type LintRequest struct {
	Location string
	// From, if it is set, is the catalog that it takes the place of. With is others that may meet dependencies.
	From string
	With []string
	// Pull has the bundles that are images pulled, to compare their CRDs.
	Pull    bool
	Waivers finding.Waivers
}

// Lint is what is wrong with a catalog.
type Lint struct {
	*lint.Result
	Problems bool `json:"-"`
}

// LintCatalog checks a catalog.
func (c *Client) LintCatalog(ctx context.Context, r LintRequest) (*Lint, error) {
	checked, err := c.OpenCatalog(ctx, r.Location)
	if err != nil {
		return nil, err
	}
	options, err := c.lintOptions(ctx, r)
	if err != nil {
		return nil, err
	}
	defer c.busy("Checking…")()
	result, err := lint.Lint(ctx, checked, options)
	if err != nil {
		return nil, err
	}
	root := folderOf(r.Location, catalog.WrittenOf(checked).BlobFiles)
	for i, f := range result.Findings {
		if f.File != "" {
			result.Findings[i].File = filepath.Join(root, f.File)
		}
	}
	verdict := &Lint{Result: result}
	verdict.Findings, verdict.Problems = excuse(result.Findings, r.Waivers)
	return verdict, nil
}

func (c *Client) lintOptions(ctx context.Context, r LintRequest) (options lint.Options, err error) {
	options.Progress = func(done, total int) {
		c.busy(fmt.Sprintf("Checked %d of %d packages…", done, total))
	}
	if r.Pull {
		options.Pull = c.pullBundle
	}
	if r.From != "" {
		if options.From, err = c.OpenCatalog(ctx, r.From); err != nil {
			return options, err
		}
	}
	if len(r.With) > 0 {
		options.With, err = c.openCatalogs(ctx, r.With)
	}
	return options, err
}

// folderOf returns what to put before a catalog's files so that an editor can
// open them. It is empty for an archive or an image.
func folderOf(location string, blobFiles []string) string {
	switch info, err := os.Stat(location); {
	case err != nil:
		return ""
	case info.IsDir():
		return location
	case len(blobFiles) == 1 && blobFiles[0] == info.Name():
		return filepath.Dir(location)
	}
	return ""
}
