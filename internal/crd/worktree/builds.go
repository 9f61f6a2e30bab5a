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
	kustomizations, others, hidden := filesAround(paths)
	for _, name := range hidden {
		if result, _ := resultOf(ctx, converter, name); len(result.Objects) > 0 && !slices.ContainsFunc(files, func(f *File) bool { return f.real == name }) {
			found = append(found, convert.NotConverted.On(relative(name), "it has an old version, and is passed over because it is hidden").WithFix("To convert it, name it."))
		}
	}
	if len(p.changed) == 0 {
		return found, nil
	}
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

// resultOf returns what would become of a file that is not among the paths, and its text.
func resultOf(ctx context.Context, converter *convert.Converter, name string) (convert.Converted, []byte) {
	if !isSmall(name) {
		return convert.Converted{}, nil
	}
	text, _ := manifest.ReadText(name)
	result, _ := converter.Convert(ctx, convert.File{Name: name, Text: string(text)})
	return result, text
}

// leftOut returns a file that stays as it is, if that has overlays. refers means that a conversion would change or list a reference, a target or a patch in it.
func leftOut(ctx context.Context, converter *convert.Converter, name string) (withOverlays []*File, refers bool) {
	result, text := resultOf(ctx, converter, name)
	for _, overlay := range result.Overlays {
		overlay.After = overlay.Before
		withOverlays = append(withOverlays, &File{Name: relative(name), Converted: convert.Converted{Overlays: []convert.Overlay{overlay}}})
	}
	return withOverlays, slices.ContainsFunc(result.Objects, func(o convert.Object) bool { return o.Reference }) ||
		result.Findings.Has(convert.NotConverted) && (bytes.Contains(text, []byte("patch")) || bytes.Contains(text, []byte("target:")))
}
