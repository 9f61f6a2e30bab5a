package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Place is where something is written in a catalog's files.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Offset is the byte at which the line starts, for reading a blob again.
	Offset int64 `json:"offset,omitempty"`
}

// Package is every version of one operator, and the ways between them.
type Package struct {
	Name           string `json:"name"`
	DefaultChannel string `json:"defaultChannel"`
	// Description and Properties are those of an olm.package blob.
	Description string             `json:"description,omitempty"`
	Properties  []release.Property `json:"properties,omitempty"`
	// Channels is sorted by name. Each has at least one entry.
	Channels []*Channel `json:"channels"`
	// Bundles is sorted from oldest to newest.
	Bundles []*Bundle `json:"bundles"`
	// Deprecation is the publisher's notice, if there is one.
	Deprecation string `json:"deprecation,omitempty"`
	// Extensions is the package's blobs of other schemas, as they were written.
	Extensions []json.RawMessage `json:"extensions,omitempty"`
	// Findings says what was left out or repaired.
	Findings finding.List `json:"findings,omitempty"`
	Place    Place        `json:"place,omitzero"`
}

// Channel returns the channel of that name, or nil.
func (p *Package) Channel(name string) *Channel {
	if i := slices.IndexFunc(p.Channels, func(c *Channel) bool { return c.Name == name }); i >= 0 {
		return p.Channels[i]
	}
	return nil
}

// ChannelNames lists the channels.
func (p *Package) ChannelNames() []string {
	names := make([]string, len(p.Channels))
	for i, c := range p.Channels {
		names[i] = c.Name
	}
	return names
}

// ChannelsWith names the channels that list a bundle.
func (p *Package) ChannelsWith(bundle string) []string {
	return slices.DeleteFunc(p.ChannelNames(), func(name string) bool { return !p.Channel(name).Lists(bundle) })
}

// BundlesOf returns a channel's bundles, newest first.
func (p *Package) BundlesOf(c *Channel) []*Bundle {
	listed := make(map[string]bool, len(c.Entries))
	for _, e := range c.Entries {
		listed[e.Name] = true
	}
	var bundles []*Bundle
	for _, b := range slices.Backward(p.Bundles) {
		if listed[b.Name] {
			bundles = append(bundles, b)
		}
	}
	return bundles
}

// Latest returns the newest bundle of the default channel, or nil if the
// package has nothing that can be installed.
func (p *Package) Latest() *Bundle {
	if c := p.Channel(p.DefaultChannel); c != nil {
		if bundles := p.BundlesOf(c); len(bundles) > 0 {
			return bundles[0]
		}
	}
	return nil
}

// Bundle returns the bundle of that name, or nil.
func (p *Package) Bundle(name string) *Bundle {
	if i := slices.IndexFunc(p.Bundles, func(b *Bundle) bool { return b.Name == name }); i >= 0 {
		return p.Bundles[i]
	}
	return nil
}

// Head returns the head of one of the package's channels. Of several it takes
// the newest, and with none that can be read, the newest bundle.
func (p *Package) Head(c *Channel) *Bundle {
	bundles, heads := p.BundlesOf(c), c.Heads()
	return bundles[max(0, slices.IndexFunc(bundles, func(b *Bundle) bool { return slices.Contains(heads, b.Name) }))]
}

// Bundle is one version of a package, without its manifests.
type Bundle struct {
	Name    string         `json:"name"`
	Package string         `json:"package"`
	Version semver.Version `json:"version"`
	// Release tells rebuilds of one version apart.
	Release string `json:"release,omitempty"`
	Image   string `json:"image,omitempty"`
	// Dir is the bundle's folder, in a tree of bundle directories.
	Dir string `json:"dir,omitempty"`
	// Inline means that the catalog contains the manifests as olm.bundle.object properties.
	Inline bool `json:"inline,omitempty"`
	// Properties is all of them but olm.bundle.object and olm.csv.metadata.
	Properties  []release.Property `json:"properties,omitempty"`
	Deprecation string             `json:"deprecation,omitempty"`
	// Unresolvable says why the bundle's dependencies could not be read.
	Unresolvable string `json:"unresolvable,omitempty"`
	Place        Place  `json:"place,omitzero"`
}

// Compare orders bundles from oldest to newest. Equal versions are ordered by
// release, for which build metadata stands in.
func (b *Bundle) Compare(other *Bundle) int {
	if c := b.Version.Compare(other.Version); c != 0 {
		return c
	}
	return slices.CompareFunc(b.releaseParts(), other.releaseParts(), semver.PRVersion.Compare)
}

func (b *Bundle) releaseParts() []semver.PRVersion {
	text := cmp.Or(b.Release, strings.Join(b.Version.Build, "."))
	if text == "" {
		return nil
	}
	var parts []semver.PRVersion
	for word := range strings.SplitSeq(text, ".") {
		part, err := semver.NewPRVersion(word)
		if err != nil {
			part = semver.PRVersion{VersionStr: word}
		}
		parts = append(parts, part)
	}
	return parts
}

// The schemas of the blobs that have a meaning.
const (
	SchemaPackage      = "olm.package"
	SchemaChannel      = "olm.channel"
	SchemaBundle       = "olm.bundle"
	SchemaDeprecations = "olm.deprecations"
)

// KnownSchema reports whether a blob of that schema is part of the model.
func KnownSchema(schema string) bool {
	return schema == SchemaPackage || schema == SchemaChannel || schema == SchemaBundle || schema == SchemaDeprecations
}

// The types of property that have a meaning.
const (
	PropertyPackage         = "olm.package"
	PropertyGVK             = "olm.gvk"
	PropertyLabel           = "olm.label"
	PropertyPackageRequired = "olm.package.required"
	PropertyGVKRequired     = "olm.gvk.required"
	PropertyLabelRequired   = "olm.label.required"
	PropertyConstraint      = "olm.constraint"
	PropertyDeprecated      = "olm.deprecated"
	PropertyObject          = "olm.bundle.object"
	PropertyCSVMetadata     = "olm.csv.metadata"
)

// Offer is something that a bundle provides: an API or a label.
type Offer struct {
	API   schema.GroupVersionKind
	Label string
}

func (o Offer) String() string {
	if o.Label != "" {
		return "label " + o.Label
	}
	return "API " + o.API.Kind + " (" + o.API.GroupVersion().String() + ")"
}

// Offers returns the APIs and labels among a bundle's properties.
func Offers(properties []release.Property) []Offer {
	var offers []Offer
	for _, p := range properties {
		if p.Type != PropertyGVK && p.Type != PropertyLabel {
			continue
		}
		var value struct{ Group, Version, Kind, Label string }
		switch err := json.Unmarshal(p.Value, &value); {
		case err != nil:
		case p.Type == PropertyGVK && value.Kind != "":
			offers = append(offers, Offer{API: schema.GroupVersionKind{Group: value.Group, Version: value.Version, Kind: value.Kind}})
		case p.Type == PropertyLabel && value.Label != "":
			offers = append(offers, Offer{Label: value.Label})
		}
	}
	return offers
}
