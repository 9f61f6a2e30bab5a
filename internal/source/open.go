package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// place is a folder inside a larger tree, all of which its source may read.
type place struct {
	tree fs.FS
	dir  string
}

// open fetches a job's source. LOCATION//PATH is a folder inside a location.
func (l *Loader) open(ctx context.Context, j *job) (*fetch.Files, error) {
	if j.files != nil {
		return j.files, nil
	}
	if outer, dir, ok := cutSubfolder(j.Source); ok {
		files, err := l.Fetcher.Open(ctx, outer)
		if err != nil {
			return nil, err
		}
		for _, tree := range []*fetch.Files{files, files.Inner()} {
			if inner := j.within(tree, dir); inner != nil {
				return inner, nil
			}
		}
		if !isFolder(files) {
			return nil, fmt.Errorf("%s has no folder %s", displayName(outer, files), dir)
		}
	}
	version, err := l.versionToFetch(ctx, j)
	if err != nil {
		return nil, err
	}
	if files, err := l.Fetcher.OpenVersion(ctx, j.repository(), version); files != nil || err != nil {
		return files, err
	}
	return l.Fetcher.Open(ctx, j.Source)
}

// repository drops an oci:// reference's tag in favour of --version, so that
// what was installed by its tag can be upgraded.
func (j *job) repository() string {
	name, _, tagged := strings.Cut(path.Base(j.Source), ":")
	if j.Version == "" || !tagged || !strings.HasPrefix(j.Source, "oci://") || strings.Contains(name, "@") {
		return j.Source
	}
	return strings.TrimSuffix(j.Source, path.Base(j.Source)) + name
}

func cutSubfolder(location string) (outer, dir string, ok bool) {
	i := strings.LastIndex(location, "//")
	if i < 1 || location[i-1] == ':' || strings.Contains(location[i:], "?") {
		return "", "", false
	}
	return location[:i], path.Clean(location[i+2:]), true
}

// within returns a folder of a tree and notes where it is, or nil if there is none.
func (j *job) within(tree *fetch.Files, dir string) *fetch.Files {
	if info, err := fs.Stat(tree.FS, dir); err != nil || !info.IsDir() {
		return nil
	}
	inner := *tree
	inner.FS, _ = fs.Sub(tree.FS, dir) // Stat has found the path valid.
	inner.File, inner.Location = "", tree.Location+"//"+dir
	j.place = place{tree: tree.FS, dir: dir}
	return &inner
}

// versionToFetch keeps an adopted Helm release at its version unless another is asked for.
func (l *Loader) versionToFetch(ctx context.Context, j *job) (string, error) {
	if version := cmp.Or(j.pinned, j.Version); version != "" || !j.Adopt || j.upgrading {
		return version, nil
	}
	id := j.id(path.Base(j.Source))
	helm, err := l.helmRelease(ctx, j, id)
	if err != nil {
		return "", err
	}
	if helm != nil {
		return helm.Version, nil
	}
	if info, _ := l.installed(id); info.Origin.Format == release.FormatChart {
		return info.Version, nil
	}
	return "", nil
}
