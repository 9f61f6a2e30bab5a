// Package worktree finds the manifests in users' folders, and rewrites them in place.
package worktree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/manifest"
)

// entry is a file that may have something to convert.
type entry struct {
	// name is as the user would type it, and real has no links.
	name, real string
	// opaque, if it is set, is why it is only searched for old versions.
	opaque string
	// inChart means that it is a template if it has an action.
	inChart bool
	patch   *convert.Target
	// resource and mayBePart are those of convert.File.
	resource, mayBePart bool
}

var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

func isKustomization(name string) bool {
	return slices.Contains(kustomizationNames, filepath.Base(name))
}

// finder gathers each file once, whatever links lead to it.
type finder struct {
	entries []*entry
	byReal  map[string]*entry
	roots   []string
	// charts says of each folder that has been met whether it is a chart's templates, or below them.
	charts map[string]bool
	// belowCharts says whether it is anywhere in a chart.
	belowCharts map[string]bool
}

func find(paths []string) ([]*entry, error) {
	f := finder{byReal: map[string]*entry{}, charts: map[string]bool{}, belowCharts: map[string]bool{}}
	for _, path := range paths {
		real, err := resolve(path)
		if err == nil {
			f.roots, err = append(f.roots, real), f.walk(path, real)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
	}
	f.markPatches()
	return f.entries, nil
}

func resolve(path string) (string, error) {
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(real)
}

// walk takes a file that is named whatever its extension. In a folder it passes over what is hidden or left by an editor.
func (f *finder) walk(name, root string) error {
	return filepath.WalkDir(root, func(real string, d fs.DirEntry, err error) error {
		shown := filepath.Join(name, strings.TrimPrefix(real, root))
		switch {
		case err != nil:
			return err
		case real != root && manifest.IsIgnored(d.Name()) && d.IsDir():
			return fs.SkipDir
		case d.IsDir() || real != root && manifest.IsIgnored(d.Name()):
		case d.Type() == fs.ModeSymlink:
			return f.follow(shown, real)
		case real == root && !d.Type().IsRegular():
			return errors.New("it is not a regular file; give - to read standard input")
		case d.Type().IsRegular():
			f.add(shown, real, real == root)
		}
		return nil
	})
}

// follow takes a link to a file as that file. A folder that a link leads to is converted only if it is named itself.
func (f *finder) follow(name, link string) error {
	real, err := resolve(link)
	if info, statErr := os.Stat(real); err == nil && statErr == nil && info.Mode().IsRegular() {
		f.add(name, real, false)
	}
	return nil
}

// add takes a file for a manifest if it has such an extension, or if someone has named it.
func (f *finder) add(name, real string, named bool) *entry {
	e := f.byReal[real]
	if e == nil {
		e = &entry{name: name, real: real, opaque: "the file is not named as YAML or JSON", inChart: f.inChart(filepath.Dir(real))}
		e.mayBePart = partName.MatchString(filepath.Base(real)) || !e.inChart && f.belowChart(filepath.Dir(real))
		f.entries, f.byReal[real] = append(f.entries, e), e
	}
	if named || manifest.HasExtension(name) || isKustomization(name) {
		e.opaque = ""
	}
	return e
}

// partName matches the files of Fleet's overlays, and those that people give to kubectl patch.
var partName = regexp.MustCompile(`(?i)(?:^|[._-])(?:patch(?:es)?|overrides?)[._-]`)

func (f *finder) belowChart(dir string) bool {
	known, met := f.belowCharts[dir]
	if parent := filepath.Dir(dir); !met && parent != dir {
		_, err := os.Stat(filepath.Join(dir, "Chart.yaml"))
		known = err == nil || f.belowChart(parent)
		f.belowCharts[dir] = known
	}
	return known
}

func (f *finder) inChart(dir string) bool {
	known, met := f.charts[dir]
	if parent := filepath.Dir(dir); !met && parent != dir {
		_, err := os.Stat(filepath.Join(parent, "Chart.yaml"))
		known = filepath.Base(dir) == "templates" && err == nil || f.inChart(parent)
		f.charts[dir] = known
	}
	return known
}

// markPatches reads the kustomizations beside and above the files, since a patch looks like a manifest that lacks most of its fields.
func (f *finder) markPatches() {
	for _, dir := range slices.Sorted(maps.Keys(f.charts)) {
		// One that cannot be read is reported if it is among the files.
		for _, fields := range kustomizationsIn(dir) {
			f.markPatchesOf(dir, fields)
			transformers, _, _ := unstructured.NestedStringSlice(fields, "transformers")
			for _, name := range transformers {
				data, _ := manifest.ReadPath(filepath.Join(dir, name))
				for _, transformer := range fieldsOf(name, data) {
					// It has the path and the target of an entry of patches.
					f.markPatchesOf(dir, map[string]any{"patches": []any{transformer}})
				}
			}
		}
	}
}

func (f *finder) markPatchesOf(dir string, fields map[string]any) {
	for _, key := range []string{"patches", "patchesJson6902", "patchesStrategicMerge", "resources"} {
		patches, _ := fields[key].([]any)
		for _, patch := range patches {
			path, _ := patch.(string)
			described, isMap := patch.(map[string]any)
			if isMap {
				path, _ = described["path"].(string)
			}
			real, _ := resolve(filepath.Join(dir, path))
			if info, err := os.Stat(real); err != nil || !info.Mode().IsRegular() || !slices.ContainsFunc(f.roots, func(root string) bool { return isWithin(real, root) }) {
				continue
			}
			if e := f.add(relative(real), real, true); key != "resources" {
				e.patch = new(convert.TargetOf(described["target"]))
			} else {
				e.resource = true
			}
		}
	}
}

func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, dir+string(filepath.Separator))
}
