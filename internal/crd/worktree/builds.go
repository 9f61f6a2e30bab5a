package worktree

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
)

// Builder builds the kustomization in a folder.
type Builder func(ctx context.Context, fsys fs.FS, dir string) ([]*unstructured.Unstructured, error)

// ProveBuilds builds each kustomization that reads a changed file, before and after. A patch is converted without the object that it
// applies to, so only that shows that it still does the same. Overlays count if they are below the paths or in the same Git work tree.
func ProveBuilds(ctx context.Context, converter *convert.Converter, build Builder, files []*File, paths ...string) (finding.List, error) {
	changed := map[string]*File{}
	for _, file := range files {
		if len(file.Hunks) > 0 {
			changed[file.real] = file
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	var found finding.List
	var components []string
	built := map[string]bool{}
	kustomizations, others := filesAround(paths)
	for _, name := range others {
		if refers(ctx, converter, name) {
			found = append(found, convert.NotConverted.On(relative(name), "it refers to objects in their old form, and is not among the paths").WithFix("Convert it too."))
		}
	}
	for _, kustomization := range kustomizations {
		root, name := filepath.VolumeName(kustomization)+string(filepath.Separator), relative(kustomization)
		dir := filepath.ToSlash(strings.TrimPrefix(filepath.Dir(kustomization), root))
		text, _ := manifest.ReadText(kustomization)
		if bytes.Contains(text, []byte("kind: Component")) {
			components = append(components, kustomization)
			continue
		}
		disk := &view{FS: os.DirFS(root), root: root, changed: changed}
		before, err := build(ctx, disk, dir)
		disk.opened.Range(func(real, _ any) bool {
			built[real.(string)] = built[real.(string)] || err == nil
			return true
		})
		switch {
		case err != nil && (disk.touched.Load() || reaches(filepath.Dir(kustomization), changed, map[string]bool{})):
			found = append(found, convert.NotConverted.On(name, "it is not proven, because it cannot be built here: %v", err).
				WithFix("Build it before and after, and compare."))
		case disk.touched.Load():
			after, err := build(ctx, &view{FS: disk.FS, root: root, changed: changed, converted: true}, dir)
			found = append(found, converter.JudgeBuild(ctx, name, before, after, err)...)
			if disk.partial.Load() && bytes.Contains(text, []byte("patch")) {
				found = append(found, convert.NotConverted.On(name, "its patches are not proven for the objects that come from a chart, a plugin or a remote base").
					WithFix("Build it before and after, and compare."))
			}
		}
	}
	byRules := slices.ContainsFunc(files, func(f *File) bool {
		return slices.ContainsFunc(f.Objects, func(o convert.Object) bool { return o.ByRules })
	})
	for _, component := range components {
		if text, _ := manifest.ReadText(component); byRules && !built[component] && bytes.Contains(text, []byte("patch")) {
			found = append(found, convert.NotConverted.On(relative(component), "its patches are not proven, because no kustomization that builds here includes it").
				WithFix("Build what includes it before and after, and compare."))
		}
	}
	return found, ctx.Err()
}

func relative(path string) string {
	if here, err := resolve("."); err == nil {
		if short, err := filepath.Rel(here, path); err == nil {
			return short
		}
	}
	return path
}

// refers reports whether a file has a reference, a target or a patch that a conversion would change or list.
func refers(ctx context.Context, converter *convert.Converter, name string) bool {
	if !isSmall(name) {
		return false
	}
	text, _ := manifest.ReadText(name)
	result, _ := converter.Convert(ctx, convert.File{Name: name, Text: string(text)})
	return slices.ContainsFunc(result.Objects, func(o convert.Object) bool { return o.Reference }) ||
		result.Findings.Has(convert.NotConverted) && (bytes.Contains(text, []byte("patch")) || bytes.Contains(text, []byte("target:")))
}

// filesAround returns the kustomizations in the paths' work trees, and the other manifests there that the paths leave out.
// It passes over what cannot be read, since that is not among the files to convert.
func filesAround(paths []string) (found, others []string) {
	var roots, given []string
	for _, path := range paths {
		real, _ := resolve(path)
		given = append(given, real)
		if info, err := os.Stat(real); err == nil && !info.IsDir() {
			real = filepath.Dir(real)
		}
		roots = append(roots, workTreeOf(real))
	}
	slices.Sort(roots)
	for _, root := range slices.Compact(roots) {
		_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() && d.Name() == ".git" {
				return fs.SkipDir
			}
			if isKustomization(path) {
				found = append(found, path)
			} else if d.Type().IsRegular() && manifest.HasExtension(path) && !isTaken(path, given) {
				others = append(others, path)
			}
			return nil
		})
	}
	slices.Sort(found)
	return slices.Compact(found), others
}

// isTaken reports whether converting some paths takes in a file.
func isTaken(file string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return isWithin(file, path) && !strings.Contains(file[len(path):], string(filepath.Separator)+".")
	})
}

// workTreeOf returns the Git work tree that a folder is in, or else the folder. A submodule is part of the tree around it.
func workTreeOf(dir string) string {
	root := dir
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if info, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			// In a submodule it is a file.
			if root = above; info.IsDir() {
				break
			}
		}
	}
	return root
}

// view is the disk, as it is or as the conversion would leave it.
type view struct {
	fs.FS
	root      string
	changed   map[string]*File
	converted bool
	// touched means that a changed file has been asked for.
	touched atomic.Bool
	// partial means that some of the objects cannot be built here.
	partial atomic.Bool
	// opened has the real path of each file that has been.
	opened sync.Map
}

// Open opens a file of the view.
func (v *view) Open(name string) (fs.File, error) {
	real, _ := resolve(filepath.Join(v.root, name))
	v.opened.Store(real, true)
	file := v.changed[real]
	if file != nil {
		v.touched.Store(true)
	}
	patched := file != nil && v.converted
	if !patched && !isKustomization(real) {
		return v.FS.Open(name)
	}
	data, err := manifest.ReadPath(real)
	if err == nil && patched {
		data, err = file.patched(data)
	}
	if err != nil {
		return nil, err
	}
	if isKustomization(real) {
		var partial bool
		if data, partial = buildable(filepath.Join(v.root, name), data); partial {
			v.partial.Store(true)
		}
	}
	return fstest.MapFS{name: {Data: data}}.Open(name)
}
