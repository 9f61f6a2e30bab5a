package worktree

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
)

// overlayFolder has, at the root of a view, the kustomization that Flux or Argo CD would make.
const overlayFolder = ".davit-overlay"

// isSource reports whether a repository's URL, or the name of a Flux source, is that of a remote of some work trees. Flux calls its own flux-system.
func isSource(trees []string, source string) bool {
	steps := strings.FieldsFunc(strings.TrimSuffix(strings.TrimSuffix(source, "/"), ".git"), func(r rune) bool { return r == '/' || r == ':' })
	remote := regexp.MustCompile(`(?im)^\s*url = .*[/:]` + regexp.QuoteMeta(strings.Join(steps[max(len(steps)-2, 0):], "/")) + `(?:\.git)?/?\s*$`)
	return source == "flux-system" || source != "" && slices.ContainsFunc(trees, func(tree string) bool {
		config, _ := manifest.ReadPath(filepath.Join(tree, ".git", "config"))
		return remote.Match(config)
	})
}

// folderIn returns the first folder at a path below one of some work trees, or "".
func folderIn(trees []string, path string) string {
	for _, tree := range trees {
		if info, err := os.Stat(filepath.Join(tree, path)); err == nil && info.IsDir() && isWithin(filepath.Join(tree, path), tree) {
			return filepath.Join(tree, path)
		}
	}
	return ""
}

// resourcesIn returns what Flux builds of a folder: its kustomization, or else those below it and the manifests outside them.
func resourcesIn(folder string) (paths []string) {
	_ = filepath.WalkDir(folder, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || d.IsDir() && d.Name() == ".git":
			return fs.SkipDir
		case d.IsDir() && len(kustomizationsIn(path)) > 0:
			paths = append(paths, path)
			return fs.SkipDir
		case !d.IsDir() && (filepath.Ext(path) == ".yaml" || filepath.Ext(path) == ".yml"):
			data, _ := manifest.ReadPath(path)
			if slices.ContainsFunc(fieldsOf(path, data), func(fields map[string]any) bool { return fields["kind"] != nil && fields["metadata"] != nil }) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

// overlay builds a folder with an overlay's patches, before and after.
func (p prover) overlay(ctx context.Context, name, folder string, o convert.Overlay) finding.List {
	root := filepath.VolumeName(folder) + string(filepath.Separator)
	fromOverlay := func(path string) string { return "../" + filepath.ToSlash(strings.TrimPrefix(path, root)) }
	var resources, components []string
	for _, path := range resourcesIn(folder) {
		resources = append(resources, fromOverlay(path))
	}
	for _, path := range o.Components {
		components = append(components, fromOverlay(filepath.Join(folder, fmt.Sprint(path))))
	}
	buildWith := func(patches any, converted bool) (*view, []*unstructured.Unstructured, error) {
		text, _ := manifest.JSON(map[string]any{"resources": resources, "components": components, "patches": patches}) // They were decoded from YAML.
		disk := &view{FS: os.DirFS(root), root: root, changed: p.changed, converted: converted, added: fstest.MapFS{overlayFolder + "/kustomization.yaml": {Data: text}}}
		objects, err := p.build(ctx, disk, overlayFolder)
		return disk, objects, err
	}
	unproven := func(format string, args ...any) finding.List {
		return finding.List{convert.NotConverted.On(name, "its patches are not proven, because "+format, args...).At(name, o.Line).WithFix("Build it before and after, and compare.")}
	}
	disk, before, err := buildWith(o.Before, false)
	disk.note(p.built, err)
	edited := !manifest.Equal(o.Before, o.After)
	switch {
	case !edited && !disk.touched.Load() && (err == nil || !reaches(folder, p.changed, map[string]bool{})):
		return nil
	case err != nil:
		return unproven("%s cannot be built here: %v", o.Folder, err)
	}
	_, after, err := buildWith(o.After, true)
	found := p.converter.JudgeBuild(ctx, name, before, after, err)
	switch {
	case len(found) > 0:
	case edited && !slices.ContainsFunc(before, p.converter.Moves):
		return finding.List{convert.BuildChanges.On(name, "its patches would change, but no object in %s does", o.Folder).At(name, o.Line).
			WithFix("If its source is another repository, convert that too, and go ahead with %s.", convert.BuildChanges.Allow(name))}
	case disk.partial.Load():
		return unproven("some of the objects come from a chart, a plugin or a remote base")
	case edited:
		// Its source may be pinned, and another overlay may give it another path.
		return finding.List{convert.NotConverted.On(name, "its patches are converted for %s as it is in this work tree", o.Folder).At(name, o.Line).
			WithFix("If it also builds another folder, revision or repository, they no longer fit that until it is converted.")}
	}
	return found
}
