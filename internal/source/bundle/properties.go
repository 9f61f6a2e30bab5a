package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	annotationPackage        = "operators.operatorframework.io.bundle.package.v1"
	annotationChannels       = "operators.operatorframework.io.bundle.channels.v1"
	annotationDefaultChannel = "operators.operatorframework.io.bundle.channel.default.v1"
	annotationProperties     = "olm.properties"

	typePackage         = "olm.package"
	typePackageRequired = "olm.package.required"
	typeGVK             = "olm.gvk"
	typeGVKRequired     = "olm.gvk.required"
	typeLabel           = "olm.label"
	typeLabelRequired   = "olm.label.required"
	typeConstraint      = "olm.constraint"
)

type gvk struct {
	Group   string `json:"group"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
}

// typedValue is an entry of a list of properties or dependencies.
type typedValue struct {
	Type  string `json:"type"`
	Value any    `json:"value"`
}

// declarations is what the files in metadata/ say.
type declarations struct {
	annotations map[string]string
	properties  []release.Property
	// err is why properties is incomplete.
	err      error
	warnings finding.List
}

// readDeclarations knows the files by their content, as opm does.
func readDeclarations(fsys fs.FS) declarations {
	declared := declarations{annotations: map[string]string{}}
	names, err := listFiles(fsys, metadataDir)
	if !errors.Is(err, fs.ErrNotExist) {
		declared.err = err
	}
	for _, name := range names {
		documents, err := manifest.ReadFile(fsys, name, manifest.Lenient)
		for _, d := range documents {
			err = errors.Join(err, declared.read(d))
		}
		switch base := strings.ToLower(path.Base(name)); {
		case err == nil:
		case len(documents) > 0 && !strings.HasPrefix(base, "annotations"),
			strings.HasPrefix(base, "dependenc"), strings.HasPrefix(base, "propert"):
			declared.err = errors.Join(declared.err, err)
		default:
			declared.warnings = append(declared.warnings, BundleFileSkipped.On(name, "%v", err).At(name, 0))
		}
	}
	return declared
}

func (s *declarations) read(d *manifest.Document) error {
	var (
		annotations              map[string]string
		properties, dependencies []typedValue
	)
	err := errors.Join(
		d.DecodeAt(&annotations, "annotations"),
		d.DecodeAt(&properties, "properties"),
		d.DecodeAt(&dependencies, "dependencies"),
	)
	maps.Copy(s.annotations, annotations)
	s.addProperties(properties)
	for i, dependency := range dependencies {
		required, problem := requirement(d, dependency, i)
		if problem != nil {
			err = errors.Join(err, problem)
			continue
		}
		s.properties = append(s.properties, required)
	}
	// Labels such as `com.redhat.delivery.operator.bundle: true` are the rule here.
	s.warnings = append(s.warnings, slices.DeleteFunc(d.Warnings, func(f finding.Finding) bool { return f.Code == manifest.ValueUnquoted })...)
	return err
}

func (s *declarations) addProperties(declared []typedValue) {
	for _, p := range declared {
		if p.Type != typePackage && p.Type != "" {
			s.properties = append(s.properties, property(p.Type, p.Value))
		}
	}
}

// requirement turns an entry of dependencies.yaml into its property.
func requirement(d *manifest.Document, dependency typedValue, index int) (release.Property, error) {
	at := []any{"dependencies", index, "value"}
	switch dependency.Type {
	case typePackage:
		var value struct {
			PackageName string `json:"packageName"`
			Version     string `json:"version"`
		}
		if err := d.DecodeAt(&value, at...); err != nil {
			return release.Property{}, err
		}
		if _, err := semver.ParseRange(value.Version); err != nil || value.PackageName == "" {
			return release.Property{}, d.Errorf(at, "a dependency on a package needs packageName and a version range, and has %q and %q", value.PackageName, value.Version)
		}
		return property(typePackageRequired, map[string]string{"packageName": value.PackageName, "versionRange": value.Version}), nil
	case typeGVK:
		var value gvk
		if err := d.DecodeAt(&value, at...); err != nil {
			return release.Property{}, err
		}
		if value.Kind == "" || value.Version == "" {
			return release.Property{}, d.Errorf(at, "a dependency on an API needs group, version and kind")
		}
		return property(typeGVKRequired, value), nil
	case typeLabel:
		return property(typeLabelRequired, dependency.Value), nil
	case typeConstraint, typePackageRequired, typeGVKRequired, typeLabelRequired:
		return property(dependency.Type, dependency.Value), nil
	}
	return release.Property{}, d.Errorf(at[:2], "unknown type of dependency %q", dependency.Type)
}

// declare completes the metadata, once the CSV and the objects are read.
func (b *Bundle) declare(declared declarations) {
	b.Annotations = declared.annotations
	b.Package = cmp.Or(strings.TrimSpace(declared.annotations[annotationPackage]), PackageOf(b.Name, b.Version))
	b.DefaultChannel = strings.TrimSpace(declared.annotations[annotationDefaultChannel])
	for channel := range strings.SplitSeq(declared.annotations[annotationChannels], ",") {
		if channel = strings.TrimSpace(channel); channel != "" && !slices.Contains(b.Channels, channel) {
			b.Channels = append(b.Channels, channel)
		}
	}

	var annotated []typedValue
	err := manifest.Unmarshal("annotation "+annotationProperties, []byte(b.CSV.Annotations[annotationProperties]), &annotated)
	declared.addProperties(annotated)

	b.Warnings = append(b.Warnings, declared.warnings...)
	if b.DependencyErr = errors.Join(declared.err, err); b.DependencyErr != nil {
		b.Warnings = append(b.Warnings, DependenciesUnreadable.On(b.Name, "%s", strings.ReplaceAll(b.DependencyErr.Error(), "\n", "; ")).
			WithFix("Install what it needs yourself, then install it with %s.", remedy.NoDeps))
	}

	compare := func(a, b release.Property) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), bytes.Compare(a.Value, b.Value))
	}
	b.properties = slices.Concat(declared.properties, b.derivedProperties())
	slices.SortFunc(b.properties, compare)
	b.properties = slices.CompactFunc(b.properties, func(a, b release.Property) bool { return compare(a, b) == 0 })
}

func (b *Bundle) derivedProperties() []release.Property {
	var derived []release.Property
	add := func(propertyType, group, kind, version string) {
		derived = append(derived, property(propertyType, gvk{Group: group, Kind: kind, Version: version}))
	}
	for _, object := range b.Objects {
		if object.GetKind() == kindCRD {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			for _, version := range crdVersions(object) {
				add(typeGVK, group, kind, version)
			}
		}
	}
	spec := b.CSV.Spec
	for _, owned := range spec.CustomResourceDefinitions.Owned {
		// A CSV that is applied by hand comes without its CRDs.
		if _, group, _ := strings.Cut(owned.Name, "."); b.crd(owned.Name) == nil {
			add(typeGVK, group, owned.Kind, owned.Version)
		}
	}
	for _, required := range spec.CustomResourceDefinitions.Required {
		_, group, _ := strings.Cut(required.Name, ".")
		add(typeGVKRequired, group, required.Kind, required.Version)
	}
	for _, owned := range spec.APIServiceDefinitions.Owned {
		add(typeGVK, owned.Group, owned.Kind, owned.Version)
	}
	for _, required := range spec.APIServiceDefinitions.Required {
		add(typeGVKRequired, required.Group, required.Kind, required.Version)
	}
	return derived
}

// crd returns the shipped CRD of that name, or nil.
func (b *Bundle) crd(name string) *unstructured.Unstructured {
	for _, object := range b.Objects {
		if object.GetKind() == kindCRD && object.GetName() == name {
			return object
		}
	}
	return nil
}

// crdVersions also reads spec.version, which v1beta1 CRDs have.
func crdVersions(crd *unstructured.Unstructured) []string {
	spec, _ := crd.Object["spec"].(map[string]any)
	var names []string
	if name, _ := spec["version"].(string); name != "" {
		names = append(names, name)
	}
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		if name, _ := fields["name"].(string); name != "" {
			names = append(names, name)
		}
	}
	return names
}
