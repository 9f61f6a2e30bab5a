package mirror

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

// The files that say how to use a mirror.
const (
	SettingsFile        = "settings.yaml"
	CatalogSourcesFile  = "catalog-sources.yaml"
	ClusterCatalogsFile = "cluster-catalogs.yaml"
)

// SettingsIn returns the settings that an earlier run wrote to a folder, if one did.
func SettingsIn(folder string) (Settings, error) {
	settings, err := LoadSettings(filepath.Join(folder, SettingsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	}
	return settings, err
}

// WriteFiles writes what a cluster needs in order to use the cargo, and returns
// the files' paths. The mirrors join those of the folder's settings. given has
// the CA and the pull secrets.
func (r *Registry) WriteFiles(c *Cargo, folder string, given Settings) (paths []string, _ error) {
	old, err := SettingsIn(folder)
	if err != nil {
		return nil, err
	}
	settings := Settings{RegistryCA: given.RegistryCA, ImagePullSecrets: given.ImagePullSecrets}
	var sources, clusterCatalogs []*unstructured.Unstructured
	for _, a := range c.Artifacts {
		// One entry a repository, so that no image is sent to the mirror for its neighbour's sake.
		if a.Source != "" {
			settings.Mirrors = append(settings.Mirrors, relocate.Mirror{Source: a.Source, Target: r.Prefix + "/" + a.Path})
		}
		if a.URL != "" {
			settings.Downloads = r.Prefix + "/" + a.Path
		}
		if a.Catalog != nil {
			sources = append(sources, catalogSource(a.Catalog.Name, r.Reference(a)))
			clusterCatalogs = append(clusterCatalogs, clusterCatalog(a.Catalog.Name, r.Reference(a)))
		}
	}
	var sourcesText, catalogsText bytes.Buffer
	settingsText, err := settings.over(old).Marshal()
	err = errors.Join(err, manifest.Write(&sourcesText, sources...), manifest.Write(&catalogsText, clusterCatalogs...), os.MkdirAll(folder, 0o755))
	for _, file := range []struct {
		name string
		text []byte
	}{{SettingsFile, settingsText}, {CatalogSourcesFile, sourcesText.Bytes()}, {ClusterCatalogsFile, catalogsText.Bytes()}} {
		if path := filepath.Join(folder, file.name); err == nil && len(file.text) > 0 {
			paths, err = append(paths, path), replaceFile(path, file.text)
		}
	}
	return paths, err
}

// replaceFile writes in one step, since the settings contain what earlier runs mirrored.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".partial", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}

func catalogSource(name, image string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "operators.coreos.com/v1alpha1", "kind": "CatalogSource",
		"metadata": map[string]any{"name": name, "namespace": "olm"},
		"spec": map[string]any{
			"sourceType": "grpc", "image": image, "displayName": name,
			"updateStrategy": map[string]any{"registryPoll": map[string]any{"interval": "10m"}},
		},
	}}
}

func clusterCatalog(name, image string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "olm.operatorframework.io/v1", "kind": "ClusterCatalog",
		"metadata": map[string]any{"name": name},
		"spec": map[string]any{"source": map[string]any{
			"type": "Image", "image": map[string]any{"ref": image, "pollIntervalMinutes": int64(10)},
		}},
	}}
}
