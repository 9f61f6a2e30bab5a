package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/kustomize"
)

func isKustomization(files *fetch.Files) bool {
	return kustomize.Is(files.FS) && (files.File == "" || strings.HasPrefix(files.File, "kustomization."))
}

func (l *Loader) loadKustomization(ctx context.Context, j *job) (*Result, error) {
	name := displayName(j.Source, j.files)
	if j.files.File != "" {
		return nil, fmt.Errorf("%s is a kustomization\nName its folder instead", name)
	}
	objects, err := l.buildKustomization(ctx, j)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", name, err)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s builds no Kubernetes object\nCheck its resources", name)
	}
	return plainResult(j, objects)
}

// buildKustomization lets an overlay on disk reach the bases of its project.
func (l *Loader) buildKustomization(ctx context.Context, j *job) ([]*unstructured.Unstructured, error) {
	if j.place.tree != nil {
		return kustomize.Build(ctx, j.place.tree, j.place.dir)
	}
	objects, err := kustomize.Build(ctx, j.files.FS, ".")
	if !errors.Is(err, kustomize.ErrOutside) || !isFolder(j.files) {
		return objects, err
	}
	project, dir := projectOf(j.files.Location)
	if project == "" {
		return nil, err
	}
	tree, openErr := l.Fetcher.Open(ctx, project)
	if openErr != nil {
		return nil, openErr
	}
	// Recorded like this, it can be upgraded from any working directory.
	j.files.Location = project + "//" + dir
	return kustomize.Build(ctx, tree.FS, dir)
}

func isFolder(files *fetch.Files) bool { return files.Kind == fetch.Path && files.Digest == "" }

// projectOf returns the git work tree that contains a folder, else the working
// directory if that does, and the folder's path in it.
func projectOf(folder string) (project, dir string) {
	project, _ = os.Getwd()
	for above := folder; above != filepath.Dir(above); above = filepath.Dir(above) {
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			project = above
			break
		}
	}
	dir, err := filepath.Rel(project, folder)
	if err != nil || !filepath.IsLocal(dir) {
		return "", ""
	}
	return project, filepath.ToSlash(dir)
}
