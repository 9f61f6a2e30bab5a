package worktree

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
		file, refers := leftOut(ctx, converter, name)
		if files = append(slices.Clip(files), file...); refers {
			found = append(found, convert.NotConverted.On(relative(name), "it refers to objects in their old form, and is not among the paths").WithFix("Convert it too."))
		}
	}
	trees := workTreesOf(paths)
	for _, file := range files {
		for _, overlay := range file.Overlays {
			found = append(found, proveOverlay(ctx, converter, build, changed, file.Name, folderIn(trees, overlay.Folder), overlay)...)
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

// leftOut returns a file that stays as it is, if that has overlays. refers means that a conversion would change or list a reference, a target or a patch in it.
func leftOut(ctx context.Context, converter *convert.Converter, name string) (withOverlays []*File, refers bool) {
	if !isSmall(name) {
		return nil, false
	}
	text, _ := manifest.ReadText(name)
	result, _ := converter.Convert(ctx, convert.File{Name: name, Text: string(text)})
	for _, overlay := range result.Overlays {
		overlay.After = overlay.Before
		withOverlays = append(withOverlays, &File{Name: relative(name), Converted: convert.Converted{Overlays: []convert.Overlay{overlay}}})
	}
	return withOverlays, slices.ContainsFunc(result.Objects, func(o convert.Object) bool { return o.Reference }) ||
		result.Findings.Has(convert.NotConverted) && (bytes.Contains(text, []byte("patch")) || bytes.Contains(text, []byte("target:")))
}

// filesAround returns the kustomizations in the paths' work trees, and the other manifests there that the paths leave out.
// It passes over what cannot be read, since that is not among the files to convert.
func filesAround(paths []string) (found, others []string) {
	var given []string
	for _, path := range paths {
		real, _ := resolve(path)
		given = append(given, real)
	}
	for _, root := range workTreesOf(paths) {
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

func workTreesOf(paths []string) (roots []string) {
	for _, path := range paths {
		real, _ := resolve(path)
		if info, err := os.Stat(real); err == nil && !info.IsDir() {
			real = filepath.Dir(real)
		}
		roots = append(roots, workTreeOf(real))
	}
	slices.Sort(roots)
	return slices.Compact(roots)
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
