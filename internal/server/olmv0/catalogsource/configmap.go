package catalogsource

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/manifest"
)

// item is what linking needs of a package, a CSV or a CRD in a ConfigMap.
type item struct {
	PackageName string
	Channels    []struct{ CurrentCSV string }
	Metadata    struct{ Name string }
	Spec        struct {
		Replaces                  string
		Skips                     []string
		CustomResourceDefinitions struct{ Owned []struct{ Name string } }
	}

	text []byte
}

// packageManifests lays a ConfigMap's three lists out as package-manifest
// directories: each package with the CSVs that its channels reach, and each CSV
// with the CRDs that it owns.
func packageManifests(data map[string]string) (fs.FS, error) {
	packages, packagesErr := itemsOf(data, "packages", nil)
	csvs, csvsErr := itemsOf(data, "clusterServiceVersions", map[string]any{"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion"})
	crds, crdsErr := itemsOf(data, "customResourceDefinitions", map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"})
	if err := errors.Join(packagesErr, csvsErr, crdsErr); err != nil {
		return nil, err
	}
	if len(packages) == 0 {
		return nil, errors.New("its key packages lists none")
	}
	csvAt, crdAt := indexByName(csvs), indexByName(crds)
	files, size := fstest.MapFS{}, 0
	add := func(text []byte, format string, args ...any) {
		files[fmt.Sprintf(format, args...)], size = &fstest.MapFile{Data: text}, size+len(text)
	}
	for p, pkg := range packages {
		add(pkg.text, "package-%d/package.json", p)
		var wanted []string
		for _, channel := range pkg.Channels {
			wanted = append(wanted, channel.CurrentCSV)
		}
		for seen := map[string]bool{}; len(wanted) > 0; wanted = wanted[1:] {
			c, listed := csvAt[wanted[0]]
			if !listed || seen[wanted[0]] {
				continue
			}
			seen[wanted[0]], wanted = true, slices.Concat(wanted, csvs[c].Spec.Skips, []string{csvs[c].Spec.Replaces})
			add(csvs[c].text, "package-%d/csv-%d/csv.json", p, c)
			for _, owned := range csvs[c].Spec.CustomResourceDefinitions.Owned {
				if d, listed := crdAt[owned.Name]; listed {
					add(crds[d].text, "package-%d/csv-%d/crd-%d.json", p, c, d)
				}
			}
			if size > manifest.MaxSize {
				return nil, fmt.Errorf("its bundles come to more than the limit of %d MiB", manifest.MaxSize>>20)
			}
		}
	}
	return files, nil
}

func indexByName(items []item) map[string]int {
	index := map[string]int{}
	for i, item := range items {
		index[item.Metadata.Name] = i
	}
	return index
}

// itemsOf reads the YAML list under a key. Fields that an item lacks are taken from defaults.
func itemsOf(data map[string]string, key string, defaults map[string]any) ([]item, error) {
	documents, err := manifest.Parse(key, []byte(data[key]), manifest.Lenient)
	if err != nil {
		return nil, err
	}
	var items []item
	for _, document := range documents {
		list, isList := document.Value.([]any)
		if !isList {
			return nil, fmt.Errorf("its key %s is not a YAML list", key)
		}
		for i, value := range list {
			fields, isMap := value.(map[string]any)
			if !isMap {
				return nil, fmt.Errorf("item %d of its key %s is not a mapping", i+1, key)
			}
			for name, value := range defaults {
				if fields[name] == nil {
					fields[name] = value
				}
			}
			var next item
			if next.text, err = json.Marshal(fields); err == nil {
				err = json.Unmarshal(next.text, &next)
			}
			if err != nil {
				return nil, fmt.Errorf("item %d of its key %s: %w", i+1, key, err)
			}
			items = append(items, next)
		}
	}
	return items, nil
}
