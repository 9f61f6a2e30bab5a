package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/build"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/suggest"
)

// Catalog says what a filtered catalog contains.
type Catalog struct {
	// Name is that of its CatalogSource and its ClusterCatalog.
	Name     string    `json:"name"`
	Packages []Package `json:"packages"`
}

// Package is one of a Catalog.
type Package struct {
	Name     string                     `json:"name"`
	Versions []string                   `json:"versions"`
	Channels map[string][]catalog.Entry `json:"channels"`
}

// filtered is a catalog that shows only what is kept of it.
type filtered struct{ *catalogSelection }

func (f filtered) Summaries(context.Context) (summaries []catalog.Summary, _ finding.List, _ error) {
	for _, name := range slices.Sorted(maps.Keys(f.packages)) {
		summaries = append(summaries, catalog.Summary{Name: name})
	}
	return summaries, nil, nil
}

func (f filtered) Package(_ context.Context, name string) (*catalog.Package, error) {
	return f.packages[name], nil
}

// addCatalog puts a filtered catalog where the settings will send a request for the whole one.
func (c *Cargo) addCatalog(ctx context.Context, location string, sh *catalogSelection) error {
	folder, err := os.MkdirTemp(c.scratch, "")
	if err != nil {
		return err
	}
	built, err := build.Build(ctx, filtered{sh}, build.Options{Out: folder})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(built.Findings, func(f finding.Finding) bool { return f.Code == catalog.CatalogBundleSkipped }); i >= 0 {
		return errors.New(built.Findings[i].String())
	}
	image, err := build.Image(folder).Build()
	if err != nil {
		return err
	}
	artifact := c.placeCatalog(location)
	if slices.ContainsFunc(c.Artifacts, func(other Artifact) bool {
		return other.Catalog != nil && other.Path == artifact.Path && other.Tag == artifact.Tag
	}) {
		return remedy.Add(fmt.Errorf("another catalog also goes to %s:%s", artifact.Path, artifact.Tag), "Name them by different tags, or mirror each to its own %s", remedy.To)
	}
	for _, name := range slices.Sorted(maps.Keys(sh.packages)) {
		p := Package{Name: name, Channels: map[string][]catalog.Entry{}}
		for _, b := range sh.packages[name].Bundles {
			p.Versions = append(p.Versions, b.Version.String())
		}
		for _, channel := range sh.packages[name].Channels {
			p.Channels[channel.Name] = channel.Entries
		}
		artifact.Catalog.Packages = append(artifact.Catalog.Packages, p)
	}
	return c.addMade(ctx, artifact, image)
}

func (c *Cargo) placeCatalog(location string) Artifact {
	a := Artifact{Tag: name.DefaultTag}
	stem := label(strings.TrimSuffix(filepath.Base(location), path.Ext(location)))
	if ref, err := name.ParseReference(fetch.TrimScheme(location)); err == nil && fetch.KindOf(location) == fetch.Image {
		a.Source, a.Path, stem = sourceOf(ref.Context()), pathOf(ref.Context()), label(ref.Context().RepositoryStr())
		if tag, ok := ref.(name.Tag); ok && tag.TagStr() != a.Tag {
			a.Tag, stem = tag.TagStr(), stem+"-"+label(tag.TagStr())
		}
	}
	stem = label(fmt.Sprintf("%.50s-mirror", stem))
	a.Catalog = &Catalog{Name: stem}
	for n := 2; slices.ContainsFunc(c.Artifacts, func(other Artifact) bool { return other.Catalog != nil && other.Catalog.Name == a.Catalog.Name }); n++ {
		a.Catalog.Name = fmt.Sprint(stem, "-", n)
	}
	if a.Path == "" {
		a.Path = "catalogs/" + a.Catalog.Name
	}
	return a
}

// label makes a DNS label of any text.
func label(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }), "-")
}

// Strands names what the registry's present catalogs offer, and the cargo's would leave with no way forward.
func (r *Registry) Strands(ctx context.Context, c *Cargo) (found finding.List, _ error) {
	for _, a := range c.Artifacts {
		if a.Catalog == nil {
			continue
		}
		files, err := r.Fetcher.Image(ctx, r.Reference(a))
		// Some registries deny what does not exist. If the denial is real, so will the push's be.
		if status, ok := errors.AsType[*fetch.StatusError](err); ok && status.Code < http.StatusTooManyRequests {
			continue
		}
		if err != nil {
			return nil, err
		}
		old, err := catalog.Open(files.FS, catalog.Options{Name: r.Reference(a)})
		if err != nil {
			return nil, err
		}
		stranded, err := a.Catalog.strands(ctx, old)
		if err != nil {
			return nil, err
		}
		found = append(found, stranded...)
	}
	return found, nil
}

func (c *Catalog) strands(ctx context.Context, old catalog.Catalog) (found finding.List, _ error) {
	names, err := old.Names(ctx)
	for _, name := range names {
		p, err := old.Package(ctx, name)
		if err != nil {
			return nil, err
		}
		var channels map[string][]catalog.Entry
		if i := slices.IndexFunc(c.Packages, func(p Package) bool { return p.Name == name }); i >= 0 {
			channels = c.Packages[i].Channels
		}
		for _, channel := range p.Channels {
			if len(p.BundlesOf(channel)) == 0 {
				continue
			}
			head := p.Head(channel)
			if !slices.ContainsFunc(channels[channel.Name], func(e catalog.Entry) bool { return e.Name == head.Name || e.Follows()(head.Name, head.Version) }) {
				found = append(found, MirrorStrands.On(name, "%s has version %s in channel %s, which the new catalog neither contains nor upgrades from", old.Name(), head.Version, channel.Name).
					WithFix("Add %s to what is mirrored, or let it go with %s.", suggest.ShellWord(name+"@>="+head.Version.String()), MirrorStrands.Allow(name)))
			}
		}
	}
	return found, err
}
