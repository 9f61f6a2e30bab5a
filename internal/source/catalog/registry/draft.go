package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/registry/wire"
)

// draft gathers a package from a listing, which has a bundle once for each of its channels.
type draft struct {
	channels map[string]*catalog.Channel
	// bundles has nil for one that is left out.
	bundles  map[string]*catalog.Bundle
	findings finding.List
}

func newDraft() *draft {
	return &draft{channels: map[string]*catalog.Channel{}, bundles: map[string]*catalog.Bundle{}}
}

func (d *draft) add(listed *wire.Bundle) {
	if d.channels[listed.ChannelName] == nil {
		d.channels[listed.ChannelName] = &catalog.Channel{Name: listed.ChannelName}
	}
	channel := d.channels[listed.ChannelName]
	channel.Entries = append(channel.Entries, catalog.Entry{
		Name: listed.CsvName, Replaces: listed.Replaces, SkipRange: listed.SkipRange,
		Skips: slices.DeleteFunc(listed.Skips, func(name string) bool { return name == "" }),
	})
	if _, seen := d.bundles[listed.CsvName]; seen {
		return
	}
	b, err := bundleOf(listed)
	if d.bundles[listed.CsvName] = b; err != nil {
		d.findings = append(d.findings, catalog.CatalogBundleSkipped.On(listed.CsvName, "the bundle is left out: %v", err))
	}
}

// finish takes a nil head for a package that the server lists but cannot describe.
func (d *draft) finish(name string, head *wire.Package) *catalog.Package {
	for _, described := range head.GetChannels() {
		if channel := d.channels[described.GetName()]; channel != nil {
			channel.Deprecation = described.GetDeprecation().GetMessage()
		}
	}
	for _, channel := range d.channels {
		slices.SortStableFunc(channel.Entries, func(a, b catalog.Entry) int { return cmp.Compare(a.Name, b.Name) })
	}
	var bundles []*catalog.Bundle
	for _, name := range slices.Sorted(maps.Keys(d.bundles)) {
		if b := d.bundles[name]; b != nil {
			bundles = append(bundles, b)
		}
	}
	p := catalog.NewPackage(name, head.GetDefaultChannelName(), slices.Collect(maps.Values(d.channels)), bundles, d.findings)
	p.Deprecation = head.GetDeprecation().GetMessage()
	return p
}

// fact is the value of any property that names a package or an API.
type fact struct {
	Group        string `json:"group,omitempty"`
	Kind         string `json:"kind,omitempty"`
	PackageName  string `json:"packageName,omitempty"`
	Version      string `json:"version,omitempty"`
	VersionRange string `json:"versionRange,omitempty"`
	Release      string `json:"release,omitempty"`
}

// factOf is empty for a value of another shape.
func factOf(value []byte) (f fact) {
	if json.Unmarshal(value, &f) != nil {
		return fact{}
	}
	return f
}

func (f fact) json() []byte {
	text, _ := manifest.JSON(f) // It is all strings.
	return text
}

// bundleOf adds to the properties what a SQLite server says only in older fields.
func bundleOf(listed *wire.Bundle) (*catalog.Bundle, error) {
	version, err := semver.ParseTolerant(listed.Version)
	if err != nil {
		return nil, fmt.Errorf("%q is not a semantic version", listed.Version)
	}
	b := &catalog.Bundle{
		Name: listed.CsvName, Package: listed.PackageName, Version: version,
		Image: listed.BundlePath, Inline: listed.BundlePath == "", Deprecation: listed.GetDeprecation().GetMessage(),
	}
	seen := map[string]bool{}
	add := func(propertyType string, value []byte) {
		identity := propertyType + string(value)
		switch propertyType {
		case catalog.PropertyPackage:
			identity, b.Release = propertyType, cmp.Or(b.Release, factOf(value).Release)
		case catalog.PropertyGVK, catalog.PropertyGVKRequired, catalog.PropertyPackageRequired:
			identity = propertyType + string(factOf(value).json())
		}
		if !json.Valid(value) {
			b.Unresolvable = fmt.Sprintf("its %s property is not JSON", propertyType)
		} else if !seen[identity] {
			seen[identity], b.Properties = true, append(b.Properties, release.Property{Type: propertyType, Value: value})
		}
	}
	for _, p := range listed.Properties {
		if p.GetType() != catalog.PropertyObject && p.GetType() != catalog.PropertyCSVMetadata {
			add(p.GetType(), []byte(p.GetValue()))
		}
	}
	add(catalog.PropertyPackage, fact{PackageName: b.Package, Version: version.String()}.json())
	for _, api := range listed.ProvidedApis {
		add(catalog.PropertyGVK, fact{Group: api.GetGroup(), Version: api.GetVersion(), Kind: api.GetKind()}.json())
	}
	for _, api := range listed.RequiredApis {
		add(catalog.PropertyGVKRequired, fact{Group: api.GetGroup(), Version: api.GetVersion(), Kind: api.GetKind()}.json())
	}
	for _, dependency := range listed.Dependencies {
		switch value := []byte(dependency.GetValue()); dependency.GetType() {
		case catalog.PropertyGVK:
			add(catalog.PropertyGVKRequired, value)
		case catalog.PropertyPackage:
			need := factOf(value)
			add(catalog.PropertyPackageRequired, fact{PackageName: need.PackageName, VersionRange: need.Version}.json())
		case catalog.PropertyLabel:
			add(catalog.PropertyLabelRequired, value)
		case catalog.PropertyConstraint:
			add(catalog.PropertyConstraint, value)
		}
	}
	return b, nil
}
