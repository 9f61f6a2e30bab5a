package catalog

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"testing/fstest"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// bundleBlob is the part of an olm.bundle blob that the index leaves on disk.
type bundleBlob struct {
	Properties    []release.Property      `json:"properties"`
	RelatedImages []v1alpha1.RelatedImage `json:"relatedImages"`
}

func (c *files) blobOf(b *Bundle) (*bundleBlob, error) {
	blob := &bundleBlob{}
	return blob, blobFile{c.fsys, b.Place.File}.reread(b.Place, SchemaBundle, b.Name, blob)
}

func (c *files) Content(_ context.Context, b *Bundle) (Content, error) {
	if b.Image != "" && !b.Inline {
		return Content{Image: b.Image}, nil
	}
	dir, err := c.directory(b)
	if b.Image != "" && (err != nil || !isWhole(dir)) {
		return Content{Image: b.Image}, nil
	}
	if err != nil {
		return Content{}, fmt.Errorf("read %s from %s: %w", b.Name, c.name, err)
	}
	return Content{FS: dir}, nil
}

// isWhole tells inline manifests that can stand in for the image from the lone
// CSV that some catalogs carry for display.
func isWhole(dir fs.FS) bool {
	b, err := bundle.Load(dir)
	if err != nil || len(b.Objects) == 0 {
		return false
	}
	return !slices.ContainsFunc(b.CSV.Spec.CustomResourceDefinitions.Owned, func(owned v1alpha1.CRDDescription) bool {
		return !slices.ContainsFunc(b.Objects, func(o *unstructured.Unstructured) bool { return release.RefOf(o) == release.CRDRef(owned.Name) })
	})
}

// directory returns the manifests that the catalog itself contains, as a bundle directory.
func (c *files) directory(b *Bundle) (fs.FS, error) {
	switch {
	case b.Dir != "":
		return fs.Sub(c.fsys, b.Dir)
	case !b.Inline:
		return legacyBundle(c.fsys, b.Place.File, b.Package)
	}
	blob, err := c.blobOf(b)
	if err != nil {
		return nil, err
	}
	var objects [][]byte
	for i, p := range blob.Properties {
		if p.Type != PropertyObject {
			continue
		}
		var object struct{ Data []byte }
		if json.Unmarshal(p.Value, &object) != nil || len(object.Data) == 0 {
			return nil, &manifest.Error{File: b.Place.File, Line: b.Place.Line, Cause: fmt.Sprintf("property %d of %s has no base64 data", i+1, b.Name)}
		}
		objects = append(objects, object.Data)
	}
	return InlineBundle(b.Package, objects)
}

// InlineBundle returns manifests that come without files as a bundle directory.
func InlineBundle(packageName string, objects [][]byte) (fs.FS, error) {
	manifests := map[string][]byte{}
	for i, object := range objects {
		manifests[fmt.Sprintf("object-%04d.yaml", i+1)] = object
	}
	return bundleInMemory(packageName, manifests)
}

// Manifests returns each object of a bundle in JSON, the CSV first.
func Manifests(b *bundle.Bundle) ([][]byte, error) {
	csv := *b.CSV
	csv.APIVersion, csv.Kind = v1alpha1.ClusterServiceVersionAPIVersion, kindCSV
	text, err := json.Marshal(&csv)
	manifests := [][]byte{text}
	for _, object := range b.Objects {
		if err == nil {
			text, err = json.Marshal(object.Object)
			manifests = append(manifests, text)
		}
	}
	return manifests, err
}

func bundleInMemory(packageName string, manifests map[string][]byte) (fs.FS, error) {
	annotations, err := json.Marshal(map[string]map[string]string{"annotations": {packageAnnotation: packageName}})
	dir := fstest.MapFS{annotationsFile: {Data: annotations}}
	for name, data := range manifests {
		dir[path.Join(manifestsDir, name)] = &fstest.MapFile{Data: data}
	}
	return dir, err
}

func (c *files) Details(_ context.Context, b *Bundle) (*Details, error) {
	var related []v1alpha1.RelatedImage
	if b.Image != "" || b.Inline {
		blob, err := c.blobOf(b)
		if err != nil {
			return nil, err
		}
		related = blob.RelatedImages
		details := &Details{RelatedImages: related}
		if i := slices.IndexFunc(blob.Properties, func(p release.Property) bool { return p.Type == PropertyCSVMetadata }); i >= 0 {
			return details, manifest.Raw{File: b.Place.File, Line: b.Place.Line, JSON: blob.Properties[i].Value}.Unmarshal(details)
		}
		if !b.Inline {
			return details, nil
		}
	}
	csv, err := c.csvOf(b)
	if err != nil {
		return nil, err
	}
	details := DetailsOf(csv)
	if related != nil {
		details.RelatedImages = related
	}
	return details, nil
}

func (c *files) csvOf(b *Bundle) (*v1alpha1.ClusterServiceVersion, error) {
	dir, err := c.directory(b)
	if err != nil {
		return nil, err
	}
	// Hiding the manifests that cannot be a CSV spares parsing CRDs.
	loaded, err := bundle.Load(bundle.Hiding{FS: dir, Hide: func(name string) bool { return !fileContains(dir, name, kindCSV) }})
	if err != nil {
		return nil, fmt.Errorf("read %s from %s: %w", b.Name, c.name, err)
	}
	return loaded.CSV, nil
}

// DetailsOf takes what a CSV says to people.
func DetailsOf(csv *v1alpha1.ClusterServiceVersion) *Details {
	spec := csv.Spec
	var images []string
	for _, deployment := range spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		for _, container := range slices.Concat(deployment.Spec.Template.Spec.InitContainers, deployment.Spec.Template.Spec.Containers) {
			images = append(images, container.Image)
		}
	}
	return &Details{
		OperatorImages: sortedSet(images),
		Annotations:    csv.Annotations, Labels: csv.Labels,
		APIServiceDefinitions: spec.APIServiceDefinitions, CRDDescriptions: spec.CustomResourceDefinitions, NativeAPIs: spec.NativeAPIs,
		Description: spec.Description, DisplayName: spec.DisplayName, Keywords: spec.Keywords, Links: spec.Links,
		Maintainers: spec.Maintainers, Maturity: spec.Maturity, Provider: spec.Provider,
		InstallModes: spec.InstallModes, MinKubeVersion: spec.MinKubeVersion, RelatedImages: spec.RelatedImages,
	}
}

func (c *files) Icon(_ context.Context, p *Package) (*Icon, error) {
	// Only an olm.package blob has a line.
	if p.Place.Line > 0 {
		var blob struct {
			Icon *Icon `json:"icon"`
		}
		if err := (blobFile{c.fsys, p.Place.File}).reread(p.Place, SchemaPackage, p.Name, &blob); err != nil {
			return nil, err
		}
		if blob.Icon != nil && len(blob.Icon.Data) > 0 {
			return blob.Icon, nil
		}
	}
	latest := p.Latest()
	if latest == nil || latest.Image != "" && !latest.Inline {
		return nil, nil
	}
	csv, err := c.csvOf(latest)
	if err != nil {
		return nil, err
	}
	return IconOf(csv)
}

// IconOf returns a CSV's first icon. It is nil if there is none.
func IconOf(csv *v1alpha1.ClusterServiceVersion) (*Icon, error) {
	if len(csv.Spec.Icon) == 0 || csv.Spec.Icon[0].Data == "" {
		return nil, nil
	}
	data, err := base64.StdEncoding.DecodeString(csv.Spec.Icon[0].Data)
	if err != nil {
		return nil, fmt.Errorf("the icon of %s is not base64: %w", csv.Name, err)
	}
	return &Icon{Data: data, MediaType: csv.Spec.Icon[0].MediaType}, nil
}
