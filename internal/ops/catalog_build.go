package ops

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/catalog/build"
	"github.com/davit-k8s/davit/internal/source/catalog/registry"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// BuildRequest asks for a file-based catalog.
type BuildRequest struct {
	// Inputs is one folder or template, or any number of bundle images.
	Inputs []string
	// Out is the folder to write. Push, if it is set, is the image to publish.
	Out, Push string
}

// BuildCatalog writes a catalog. With an error, the result may still say what was left out.
func (c *Client) BuildCatalog(ctx context.Context, r BuildRequest) (*build.Result, error) {
	if _, err := fetch.Repository(r.Push); err != nil && r.Push != "" {
		return nil, RequestError{err}
	}
	defer c.busy("Building…")()
	return c.buildFrom(ctx, r.Inputs, build.Options{Out: r.Out, Push: r.Push, Pusher: c.fetcher})
}

// buildFrom tells the kinds of input apart by content.
func (c *Client) buildFrom(ctx context.Context, locations []string, options build.Options) (*build.Result, error) {
	if len(locations) > 1 {
		if i := slices.IndexFunc(locations, func(l string) bool { return fetch.KindOf(l) != fetch.Image }); i >= 0 {
			return nil, RequestError{fmt.Errorf("%s is not an image\nGive one folder or template, or any number of bundle images.", locations[i])}
		}
		return build.FromImages(ctx, locations, c.pullBundle, options)
	}
	if location := locations[0]; !strings.HasPrefix(location, registry.Scheme) {
		files, err := c.fetcher.Open(ctx, location)
		switch {
		case err != nil:
			return nil, err
		case files.Kind == fetch.Image && bundle.Detect(files.FS):
			return build.FromImages(ctx, locations, c.pullBundle, options)
		case files.File != "" && build.IsTemplate(files.FS, files.File):
			return build.FromTemplate(ctx, files.FS, files.File, c.pullBundle, options)
		}
	}
	from, err := c.OpenCatalog(ctx, locations[0])
	if err != nil {
		return nil, err
	}
	return build.Build(ctx, from, options)
}

func (c *Client) pullBundle(ctx context.Context, image string) (fs.FS, error) {
	files, err := c.fetcher.Image(ctx, image)
	if err != nil {
		return nil, err
	}
	return files.FS, nil
}
