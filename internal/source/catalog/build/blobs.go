package build

import (
	"cmp"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

type packageBlob struct {
	Schema         string             `json:"schema"`
	Name           string             `json:"name"`
	DefaultChannel string             `json:"defaultChannel"`
	Description    string             `json:"description,omitempty"`
	Icon           *catalog.Icon      `json:"icon,omitempty"`
	Properties     []release.Property `json:"properties,omitempty"`
}

type channelBlob struct {
	Schema     string             `json:"schema"`
	Name       string             `json:"name"`
	Package    string             `json:"package"`
	Entries    []catalog.Entry    `json:"entries"`
	Properties []release.Property `json:"properties,omitempty"`
}

type bundleBlob struct {
	Schema        string                  `json:"schema"`
	Name          string                  `json:"name"`
	Package       string                  `json:"package"`
	Image         string                  `json:"image"`
	Properties    []release.Property      `json:"properties"`
	RelatedImages []v1alpha1.RelatedImage `json:"relatedImages,omitempty"`
}

type deprecationsBlob struct {
	Schema  string                `json:"schema"`
	Package string                `json:"package"`
	Entries []catalog.Deprecation `json:"entries"`
}

func property(propertyType string, value any) (release.Property, error) {
	text, err := manifest.JSON(value)
	return release.Property{Type: propertyType, Value: text}, err
}

// bundleBlobOf puts manifests in the blob only if they are given.
func bundleBlobOf(b *catalog.Bundle, image string, details *catalog.Details, manifests [][]byte) (*bundleBlob, error) {
	metadata, err := property(catalog.PropertyCSVMetadata, details)
	blob := &bundleBlob{
		Schema: catalog.SchemaBundle, Name: b.Name, Package: b.Package, Image: image,
		Properties: slices.Clone(b.Properties), RelatedImages: slices.Clone(details.RelatedImages),
	}
	if string(metadata.Value) != "{}" {
		blob.Properties = append(blob.Properties, metadata)
	}
	for _, data := range manifests {
		object, objectErr := property(catalog.PropertyObject, map[string][]byte{"data": data})
		blob.Properties, err = append(blob.Properties, object), cmp.Or(err, objectErr)
	}
	// Some CSVs write a Wasm module as oci://IMAGE, which neither opm nor lint accepts in a catalog.
	for i, related := range blob.RelatedImages {
		blob.RelatedImages[i].Image = fetch.TrimScheme(related.Image)
	}
	for _, used := range append([]string{image}, details.OperatorImages...) {
		if used != "" && !slices.ContainsFunc(blob.RelatedImages, func(r v1alpha1.RelatedImage) bool { return r.Image == used }) {
			blob.RelatedImages = append(blob.RelatedImages, v1alpha1.RelatedImage{Image: used})
		}
	}
	slices.SortStableFunc(blob.RelatedImages, func(a, b v1alpha1.RelatedImage) int { return cmp.Compare(a.Image, b.Image) })
	return blob, err
}

// frame returns a package's blobs but for its bundles, of which it has only those that were built.
func frame(p *catalog.Package, icon *catalog.Icon, built map[string]bool) []any {
	head := &packageBlob{Schema: catalog.SchemaPackage, Name: p.Name, Description: p.Description, Icon: icon, Properties: p.Properties}
	blobs, notices := []any{head}, &deprecationsBlob{Schema: catalog.SchemaDeprecations, Package: p.Name}
	deprecate := func(schema, name, message string) {
		if message != "" {
			notices.Entries = append(notices.Entries, catalog.Deprecation{Reference: catalog.Reference{Schema: schema, Name: name}, Message: message})
		}
	}
	deprecate(catalog.SchemaPackage, "", p.Deprecation)
	for _, c := range p.Channels {
		entries := bridged(c.Entries, built)
		if len(entries) == 0 {
			continue
		}
		if head.DefaultChannel == "" || c.Name == p.DefaultChannel {
			head.DefaultChannel = c.Name
		}
		blobs = append(blobs, channelBlob{Schema: catalog.SchemaChannel, Name: c.Name, Package: p.Name, Entries: entries, Properties: c.Properties})
		deprecate(catalog.SchemaChannel, c.Name, c.Deprecation)
	}
	for _, b := range p.Bundles {
		if built[b.Name] {
			deprecate(catalog.SchemaBundle, b.Name, b.Deprecation)
		}
	}
	if len(notices.Entries) > 0 {
		blobs = append(blobs, notices)
	}
	for _, extension := range p.Extensions {
		blobs = append(blobs, extension)
	}
	return blobs
}

// bridged drops the entries whose bundles are left out. Whatever replaced one
// now skips it, and takes over its edges, so that no version is stranded.
func bridged(entries []catalog.Entry, built map[string]bool) []catalog.Entry {
	gone := map[string]catalog.Entry{}
	for _, e := range entries {
		if !built[e.Name] {
			gone[e.Name] = e
		}
	}
	var kept []catalog.Entry
	for _, e := range entries {
		if !built[e.Name] {
			continue
		}
		for range len(gone) {
			if missing, ok := gone[e.Replaces]; ok {
				e.Replaces, e.Skips = missing.Replaces, slices.Concat(e.Skips, missing.Skips, []string{missing.Name})
			}
		}
		kept = append(kept, e)
	}
	return kept
}
