package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

const kindCSV = "ClusterServiceVersion"

// packageManifests is a package in the legacy format: a file that names the
// heads of its channels, and CSVs beside it or in folders below.
type packageManifests struct {
	fsys  fs.FS
	file  string
	rules ignoreRules
}

type packageManifest struct {
	PackageName    string `json:"packageName"`
	DefaultChannel string `json:"defaultChannel"`
	Channels       []struct {
		Name       string `json:"name"`
		CurrentCSV string `json:"currentCSV"`
	} `json:"channels"`
}

func (p packageManifests) path() string { return p.file }

func (p packageManifests) files(dir string, depth int) []string {
	entries, _ := fs.ReadDir(p.fsys, dir)
	dirs, files := children(p.fsys, dir, entries, p.rules)
	for _, sub := range dirs {
		if depth < maxDepth {
			files = append(files, p.files(sub, depth+1)...)
		}
	}
	return files
}

func (p packageManifests) all() []string { return p.files(path.Dir(p.file), 0) }

func (p packageManifests) stamp(s *stamp) {
	for _, name := range p.all() {
		s.addFile(p.fsys, name)
	}
}

func (p packageManifests) declaration() (declared packageManifest, err error) {
	documents, err := manifest.ReadFile(p.fsys, p.file, manifest.Lenient)
	if err == nil && len(documents) > 0 {
		err = documents[0].Decode(&declared)
	}
	return declared, err
}

func (p packageManifests) read(ctx context.Context, into *reading) {
	declared, err := p.declaration()
	if err != nil {
		into.skip(p.file, 0, err)
		return
	}
	part := into.of(declared.PackageName)
	part.Heads = []head{{DefaultChannel: declared.DefaultChannel, Place: Place{File: p.file}}}
	entries := map[string]Entry{}
	for _, name := range p.all() {
		if ctx.Err() != nil || roleOf(p.fsys, name) != roleCSV {
			continue
		}
		m, err := legacyMetadata(p.fsys, name, declared.PackageName)
		if err != nil {
			into.met(err)
			part.Findings = append(part.Findings, CatalogBundleSkipped.On(name, "the bundle is left out: %v", err).At(name, 0))
			continue
		}
		b := FromMetadata(m)
		b.Place = Place{File: name}
		part.Bundles, entries[b.Name] = append(part.Bundles, b), entryOf(m)
	}
	for _, c := range declared.Channels {
		part.Channels = append(part.Channels, &Channel{Name: c.Name, Entries: chainFrom(c.CurrentCSV, entries), Place: Place{File: p.file}})
	}
}

// chainFrom follows replaces from a head, and takes in what is skipped on the way. The head comes last.
func chainFrom(name string, entries map[string]Entry) []Entry {
	if _, found := entries[name]; !found {
		return []Entry{{Name: name}}
	}
	var chain []Entry
	listed := map[string]bool{}
	for e, found := entries[name]; found && !listed[e.Name]; e, found = entries[e.Replaces] {
		chain, listed[e.Name] = append(chain, e), true
	}
	for _, e := range chain {
		for _, name := range e.Skips {
			if skipped, found := entries[name]; found && !listed[name] {
				chain, listed[name] = append(chain, skipped), true
			}
		}
	}
	slices.Reverse(chain)
	return chain
}

func (p packageManifests) packages() []string {
	if declared, err := p.declaration(); err == nil {
		return []string{declared.PackageName}
	}
	return nil
}

func (p packageManifests) mayHave(name string) bool { return fileContains(p.fsys, p.file, name) }

func (p packageManifests) mayOffer(offer Offer) bool {
	return slices.ContainsFunc(p.all(), func(name string) bool { return fileContains(p.fsys, name, offer.words()...) })
}

type role int

const (
	roleNone role = iota
	roleCSV
	roleShared
)

// roleOf tells a CSV, even a broken one, from the objects that the CSVs of a folder share.
func roleOf(fsys fs.FS, name string) role {
	if !manifest.HasExtension(name) || manifest.IsIgnored(name) || isPackageManifest(fsys, name) {
		return roleNone
	}
	if !fileContains(fsys, name, kindCSV) {
		return roleShared
	}
	data, _ := manifest.ReadBytes(fsys, name)
	documents, err := manifest.Skim(name, data, "spec", "metadata")
	if err != nil || slices.ContainsFunc(documents, func(d *manifest.Document) bool { return d.Kind() == kindCSV }) {
		return roleCSV
	}
	return roleShared
}

// legacyBundle returns a CSV and the other objects beside it, as a bundle directory.
func legacyBundle(fsys fs.FS, csv, packageName string) (fs.FS, error) {
	entries, err := fs.ReadDir(fsys, path.Dir(csv))
	if err != nil {
		return nil, err
	}
	manifests := map[string][]byte{}
	size := 0
	for _, e := range entries {
		name := path.Join(path.Dir(csv), e.Name())
		if e.IsDir() || name != csv && roleOf(fsys, name) != roleShared {
			continue
		}
		if manifests[e.Name()], err = manifest.ReadBytes(fsys, name); err != nil {
			return nil, err
		}
		if size += len(manifests[e.Name()]); size > manifest.MaxSize {
			return nil, fmt.Errorf("%s contains more than the limit of %d MiB", path.Dir(csv), manifest.MaxSize>>20)
		}
	}
	return bundleInMemory(packageName, manifests)
}

func legacyMetadata(fsys fs.FS, csv, packageName string) (*bundle.Metadata, error) {
	dir, err := legacyBundle(fsys, csv, packageName)
	if err != nil {
		return nil, err
	}
	return bundle.LoadMetadata(dir)
}
