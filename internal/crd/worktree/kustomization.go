package worktree

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
)

// baseKeys are the lists by which a kustomization takes in files and other kustomizations.
var baseKeys = []string{"resources", "bases", "components"}

// fieldsOf returns the maps that are the documents of a file. One that cannot be read has none.
func fieldsOf(name string, data []byte) (all []map[string]any) {
	documents, _ := manifest.Parse(name, data, manifest.Lenient)
	for _, d := range documents {
		if fields, isMap := d.Value.(map[string]any); isMap {
			all = append(all, fields)
		}
	}
	return all
}

func kustomizationsIn(dir string) (all []map[string]any) {
	for _, name := range kustomizationNames {
		data, _ := manifest.ReadBytes(os.DirFS(dir), name)
		all = append(all, fieldsOf(name, data)...)
	}
	return all
}

// reaches reports whether a path has a changed file, or is a kustomization that takes one in. It is for those that cannot be built.
func reaches(path string, changed map[string]*File, seen map[string]bool) bool {
	real, err := resolve(path)
	if err != nil || seen[real] {
		return false
	}
	seen[real] = true
	for file := range changed {
		if isWithin(file, real) {
			return true
		}
	}
	for _, fields := range kustomizationsIn(real) {
		for _, key := range baseKeys {
			bases, _, _ := unstructured.NestedStringSlice(fields, key)
			if slices.ContainsFunc(bases, func(base string) bool { return reaches(filepath.Join(real, base), changed, seen) }) {
				return true
			}
		}
	}
	return false
}

// buildable returns a kustomization without its charts, generator plugins and remote bases, and without the generators' files that Git ignores.
// What it does to the other objects can then still be proven. lacksObjects means that it no longer builds them all.
func buildable(name string, data []byte) (reduced []byte, lacksObjects bool) {
	documents := fieldsOf(name, data)
	if len(documents) != 1 {
		return data, false
	}
	fields, lacksValues := documents[0], false
	for _, key := range []string{"helmCharts", "helmGlobals", "helmChartInflationGenerator", "generators"} {
		lacksObjects = lacksObjects || fields[key] != nil
		delete(fields, key)
	}
	for _, key := range baseKeys {
		lacksObjects = dropMissing(fields, key, filepath.Dir(name)) || lacksObjects
	}
	for _, key := range []string{"secretGenerator", "configMapGenerator"} {
		generators, _ := fields[key].([]any)
		for _, generator := range generators {
			sources, _ := generator.(map[string]any)
			for _, key := range []string{"envs", "files"} {
				lacksValues = dropMissing(sources, key, filepath.Dir(name)) || lacksValues
			}
		}
	}
	if reduced, err := manifest.JSON(fields); err == nil && (lacksObjects || lacksValues) {
		return reduced, lacksObjects
	}
	return data, false
}

// dropMissing takes the paths that are not on disk out of a list, and reports whether there were any.
func dropMissing(fields map[string]any, key, dir string) bool {
	paths, _ := fields[key].([]any)
	kept := slices.DeleteFunc(slices.Clone(paths), func(entry any) bool {
		path, _ := entry.(string)
		if _, named, hasKey := strings.Cut(path, "="); hasKey && key == "files" {
			path = named
		}
		_, err := os.Stat(filepath.Join(dir, path))
		return err != nil
	})
	if len(kept) == len(paths) {
		return false
	}
	fields[key] = kept
	return true
}
