package worktree

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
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

// prover builds what reads the changed files.
type prover struct {
	converter *convert.Converter
	build     Builder
	// changed is by real path, and so is built, which has the files that some build has read.
	changed map[string]*File
	built   map[string]bool
}

// ProveBuilds builds each kustomization that reads a changed file, before and after. A patch is converted without the object that it
// applies to, so only that shows that it still does the same. Overlays count if they are below the paths or in the same work tree.
func ProveBuilds(ctx context.Context, converter *convert.Converter, build Builder, files []*File, paths ...string) (found finding.List, _ error) {
	p := prover{converter: converter, build: build, changed: map[string]*File{}, built: map[string]bool{}}
	for _, file := range files {
		if len(file.Hunks) > 0 {
			p.changed[file.real] = file
		}
	}
	if len(p.changed) == 0 {
		return nil, nil
	}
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
			found = append(found, p.overlay(ctx, file.Name, folderIn(trees, overlay.Folder), overlay)...)
		}
	}
	components := map[string][]byte{}
	for _, kustomization := range kustomizations {
		if text, _ := manifest.ReadText(kustomization); bytes.Contains(text, []byte("kind: Component")) {
			components[kustomization] = text
		} else {
			found = append(found, p.kustomization(ctx, kustomization, bytes.Contains(text, []byte("patch")))...)
		}
	}
	byRules := slices.ContainsFunc(files, func(f *File) bool {
		return slices.ContainsFunc(f.Objects, func(o convert.Object) bool { return o.ByRules })
	})
	for _, component := range slices.Sorted(maps.Keys(components)) {
		if text := components[component]; !p.built[component] && bytes.Contains(text, []byte("patch")) && (byRules || bytes.Contains(text, []byte("version:"))) {
			found = append(found, convert.NotConverted.On(relative(component), "its patches are not proven, because no kustomization that builds here includes it").
				WithFix("Build what includes it before and after, and compare."))
		}
	}
	return found, ctx.Err()
}

func (p prover) kustomization(ctx context.Context, file string, patches bool) (found finding.List) {
	root, name := filepath.VolumeName(file)+string(filepath.Separator), relative(file)
	dir := filepath.ToSlash(strings.TrimPrefix(filepath.Dir(file), root))
	disk := &view{FS: os.DirFS(root), root: root, changed: p.changed}
	before, err := p.build(ctx, disk, dir)
	if disk.note(p.built, err); err != nil && (disk.touched.Load() || reaches(filepath.Dir(file), p.changed, map[string]bool{})) {
		return finding.List{convert.NotConverted.On(name, "it is not proven, because it cannot be built here: %v", err).WithFix("Build it before and after, and compare.")}
	}
	if disk.touched.Load() {
		after, err := p.build(ctx, &view{FS: disk.FS, root: root, changed: p.changed, converted: true}, dir)
		found = p.converter.JudgeBuild(ctx, name, before, after, err)
	}
	if !disk.partial.Load() || !patches {
		return found
	}
	// A chart that it takes in may be among the changed files.
	if _, refers := leftOut(ctx, p.converter, file); refers || disk.touched.Load() {
		found = append(found, convert.NotConverted.On(name, "its patches are not proven for the objects that come from a chart, a plugin or a remote base").
			WithFix("Build it before and after, and compare."))
	}
	return found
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
	slices.Sort(others)
	return slices.Compact(found), slices.Compact(others)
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
		root, inGit := workTreeOf(real)
		here, _ := resolve(".")
		// The path may be a clone within the tree that the user is in.
		if around, hereInGit := workTreeOf(here); (hereInGit || !inGit) && !filepath.IsAbs(path) && isWithin(real, around) {
			roots = append(roots, around)
		}
		roots = append(roots, root)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// workTreeOf returns the Git work tree that a folder is in, or else the folder. A submodule is part of the tree around it.
func workTreeOf(dir string) (root string, inGit bool) {
	root = dir
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if info, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			// In a submodule it is a file.
			if root, inGit = above, true; info.IsDir() {
				break
			}
		}
	}
	return root, inGit
}
