package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
)

// maxSkimmed is the largest YAML file that is parsed whole, which is faster than as a stream.
const maxSkimmed = 16 << 20

// blobFile is one file of a file-based catalog.
type blobFile struct {
	fsys fs.FS
	file string
}

// blob has the fields of every known schema that the index needs.
type blob struct {
	Schema         string             `json:"schema"`
	Name           string             `json:"name"`
	Package        string             `json:"package"`
	DefaultChannel string             `json:"defaultChannel"`
	Description    string             `json:"description"`
	Image          string             `json:"image"`
	Properties     []release.Property `json:"properties"`
	Entries        []struct {
		Entry
		Deprecation
	} `json:"entries"`
}

func (f blobFile) path() string              { return f.file }
func (f blobFile) stamp(s *stamp)            { s.addFile(f.fsys, f.file) }
func (f blobFile) packages() []string        { return nil }
func (f blobFile) mayHave(name string) bool  { return fileContains(f.fsys, f.file, name) }
func (f blobFile) mayOffer(offer Offer) bool { return fileContains(f.fsys, f.file, offer.words()...) }

func (f blobFile) read(ctx context.Context, into *reading) {
	if !f.skim(into) {
		clear(into.fragments)
		into.findings = nil
		f.stream(ctx, into)
	}
	var places []*Place
	for _, part := range into.fragments {
		for i := range part.Heads {
			places = append(places, &part.Heads[i].Place)
		}
		for _, b := range part.Bundles {
			places = append(places, &b.Place)
		}
	}
	f.locate(places)
	if !manifest.HasExtension(f.file) && len(into.fragments) == 0 && len(into.findings) > 0 {
		into.findings = append(into.findings[:0], CatalogFileSkipped.On(f.file, "the file is no part of a file-based catalog").
			At(f.file, 0).WithFix("List it in %s.", ignoreFile))
	}
}

// skim reads YAML without parsing the descriptions, icons and manifests that
// are nearly all of it. It reports false if the file must be read in full.
func (f blobFile) skim(into *reading) bool {
	if info, err := fs.Stat(f.fsys, f.file); err != nil || info.Size() > maxSkimmed {
		return false
	}
	data, err := manifest.ReadBytes(f.fsys, f.file)
	if err != nil || bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return false
	}
	documents, err := manifest.Skim(f.file, data, "icon", "relatedImages",
		"properties.value.data", "properties.value.description", "properties.value.annotations",
		"properties.value.crdDescriptions", "properties.value.apiServiceDefinitions", "properties.value.installModes",
		"properties.value.keywords", "properties.value.links", "properties.value.maintainers", "properties.value.labels")
	if err != nil {
		return false
	}
	for _, d := range documents {
		var b blob
		text, err := json.Marshal(d.Value)
		if err != nil || json.Unmarshal(text, &b) != nil || b.mayHaveLostText(text) {
			return false
		}
		into.add(&b, text, Place{File: f.file, Line: d.Line})
	}
	return true
}

// mayHaveLostText is true if skimming, which leaves nulls, touched something that is kept.
func (b *blob) mayHaveLostText(text []byte) bool {
	null := []byte(":null")
	if !KnownSchema(b.Schema) {
		return bytes.Contains(text, null)
	}
	return slices.ContainsFunc(b.Properties, func(p release.Property) bool { return !staysOnDisk(p) && bytes.Contains(p.Value, null) })
}

func staysOnDisk(p release.Property) bool {
	return p.Type == PropertyObject || p.Type == PropertyCSVMetadata
}

// stream reads one blob at a time. After a syntax error it goes on with the next document.
func (f blobFile) stream(ctx context.Context, into *reading) {
	for from, broken := (Place{Line: 1}), 0; ; broken++ {
		err := f.each(from, func(raw manifest.Raw, line int) bool {
			into.decode(raw, Place{File: f.file, Line: line})
			return ctx.Err() == nil
		})
		if err == nil {
			return
		}
		into.skip(f.file, from.Line-1, err)
		syntax, ok := errors.AsType[*manifest.Error](err)
		if !ok {
			return
		}
		if broken == maxBrokenDocuments {
			into.skip(f.file, 0, fmt.Errorf("the rest of the file is left out, after %d broken documents", broken))
			return
		}
		if from, ok = f.nextDocument(from, max(syntax.Line, 1)); !ok {
			return
		}
	}
}

const maxBrokenDocuments = 100

// skip reports a part of a file. Lines in err are counted after linesBefore.
func (r *reading) skip(file string, linesBefore int, err error) {
	r.met(err)
	skipped := CatalogFileSkipped.On(file, "%v", err).At(file, 0)
	if syntax, ok := errors.AsType[*manifest.Error](err); ok {
		skipped = skipped.WithFix("%s", syntax.Fix)
		skipped.Cause, skipped.Line = syntax.Cause, linesBefore+syntax.Line
	}
	r.findings = append(r.findings, skipped)
}

func (r *reading) decode(raw manifest.Raw, place Place) {
	var b blob
	err := raw.Unmarshal(&b)
	if err == nil {
		r.add(&b, raw.JSON, place)
		return
	}
	// Another schema may use the same field names in its own way.
	var meta struct{ Schema, Package string }
	if json.Unmarshal(raw.JSON, &meta) == nil && !KnownSchema(meta.Schema) {
		r.add(&blob{Schema: meta.Schema, Package: meta.Package}, raw.JSON, place)
		return
	}
	r.skip(place.File, place.Line-raw.Line, err)
}

func (r *reading) add(b *blob, text []byte, place Place) {
	if b.Schema == SchemaPackage {
		b.Package = b.Name
	}
	if b.Schema == "" || KnownSchema(b.Schema) && (b.Package == "" || b.Name == "" && b.Schema != SchemaDeprecations) {
		r.findings = append(r.findings, at(CatalogFileSkipped.On(place.File, "the document lacks its schema, name or package"), place))
		return
	}
	if b.Package == "" {
		return
	}
	switch part := r.of(b.Package); b.Schema {
	case SchemaPackage:
		part.Heads = append(part.Heads, head{DefaultChannel: b.DefaultChannel, Description: b.Description, Properties: b.Properties, Place: place})
	case SchemaChannel:
		c := &Channel{Name: b.Name, Properties: b.Properties, Place: place}
		for _, e := range b.Entries {
			c.Entries = append(c.Entries, e.Entry)
		}
		part.Channels = append(part.Channels, c)
	case SchemaBundle:
		if parsed, err := b.bundle(place); err != nil {
			part.Findings = append(part.Findings, at(CatalogBundleSkipped.On(b.Name, "the bundle is left out: %v", err), place))
		} else {
			part.Bundles = append(part.Bundles, parsed)
		}
	case SchemaDeprecations:
		for _, e := range b.Entries {
			part.Deprecations = append(part.Deprecations, e.Deprecation)
		}
	default:
		part.Extensions = append(part.Extensions, text)
	}
}

func (b *blob) bundle(place Place) (*Bundle, error) {
	parsed := &Bundle{Name: b.Name, Package: b.Package, Image: b.Image, Place: place}
	identities := 0
	for _, p := range b.Properties {
		parsed.Inline = parsed.Inline || p.Type == PropertyObject
		if staysOnDisk(p) {
			continue
		}
		parsed.Properties = append(parsed.Properties, p)
		if p.Type != PropertyPackage {
			continue
		}
		identities++
		var identity struct{ PackageName, Version, Release string }
		if json.Unmarshal(p.Value, &identity) != nil || identity.PackageName != b.Package {
			return nil, fmt.Errorf("its %s property does not give package %s and a version, as text", PropertyPackage, b.Package)
		}
		var err error
		if parsed.Version, err = semver.ParseTolerant(identity.Version); err != nil {
			return nil, fmt.Errorf("%q is not a semantic version", identity.Version)
		}
		parsed.Release = identity.Release
	}
	switch {
	case identities != 1:
		return nil, fmt.Errorf("it has %d %s properties, and needs one", identities, PropertyPackage)
	case parsed.Image == "" && !parsed.Inline:
		return nil, fmt.Errorf("it has neither an image nor %s properties", PropertyObject)
	}
	return parsed, nil
}
