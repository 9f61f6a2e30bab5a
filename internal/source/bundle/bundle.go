// Package bundle reads operator bundles (registry+v1) and renders them as
// releases. It reads an fs.FS and does no other I/O.
//
// Bundles are published by others, so reading is lenient: what upstream's
// tools accept is accepted, with warnings.
package bundle

import (
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	kindCSV = "ClusterServiceVersion"
	kindCRD = "CustomResourceDefinition"
)

// Bundle is one version of an operator.
type Bundle struct {
	Metadata
	// Objects is every manifest but the CSV, in the order of their files.
	Objects []*unstructured.Unstructured
}

// Metadata is what a catalog needs to know of a bundle.
type Metadata struct {
	// Name is the CSV's name, which upgrade edges refer to.
	Name string
	// Package is from the bundle's annotations, else its name less the version.
	// A caller that knows better, from a package manifest or a catalog, sets it.
	Package string
	// Version is a semantic version.
	Version        string
	Channels       []string
	DefaultChannel string
	Replaces       string
	Skips          []string
	SkipRange      string
	// Annotations is those of metadata/, as they are written.
	Annotations map[string]string

	// CSV is whole after Load. LoadMetadata leaves out its install strategy,
	// icon, examples and descriptors.
	CSV *v1alpha1.ClusterServiceVersion
	// DependencyErr is why the declared dependencies or properties could not be
	// read. Such a bundle renders, but nothing can be resolved for it.
	DependencyErr error
	Warnings      finding.List

	// properties lacks olm.package, which follows Package.
	properties []release.Property
}

// Properties returns what the bundle is, provides and requires, as a
// file-based catalog would list it: olm.package first, the rest sorted.
func (m *Metadata) Properties() []release.Property {
	identity := property(typePackage, struct {
		PackageName string `json:"packageName"`
		Version     string `json:"version"`
	}{m.Package, m.Version})
	return append([]release.Property{identity}, m.properties...)
}

// property takes a value that came from JSON, or is made of strings, and so can be encoded.
func property(propertyType string, value any) release.Property {
	text, _ := manifest.JSON(value)
	return release.Property{Type: propertyType, Value: text}
}

// PackageOf guesses a package from a CSV's name, such as etcd.v0.9.4.
func PackageOf(name, version string) string {
	for _, separator := range []string{".v", "-v", ".", "-"} {
		if before, ok := strings.CutSuffix(name, separator+version); ok {
			return before
		}
	}
	before, _, _ := strings.Cut(name, ".")
	return before
}
