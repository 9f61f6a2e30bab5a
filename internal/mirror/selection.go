package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// Selection is what is to be mirrored. It learns that by rendering each source
// as an install would, and noting all that is read and every image that is named.
type Selection struct {
	// Findings may block. Whoever goes on must enforce them first.
	Findings finding.List

	loader *source.Loader

	mu sync.Mutex
	// images has the digest of those that were read, so that what is copied is what was rendered.
	images    map[string]string
	downloads map[string]fetch.Fetched
	byCatalog map[string]*catalogSelection
	// requests says, by package, how its other versions are to be rendered.
	requests map[string]source.Request
}

// catalogSelection is what is taken from one catalog.
type catalogSelection struct {
	catalog.Catalog
	// kept has bundles' names, by package.
	kept map[string]map[string]bool
	// packages is what remains of each, once the selection is complete.
	packages map[string]*catalog.Package
}

// NewSelection returns an empty selection. It reads with the loader, whose
// Fetcher it replaces by one with the given options.
func NewSelection(loader *source.Loader, options fetch.Options) *Selection {
	s := &Selection{
		loader: loader, images: map[string]string{}, downloads: map[string]fetch.Fetched{},
		byCatalog: map[string]*catalogSelection{}, requests: map[string]source.Request{},
	}
	options.Witness = s.witness
	loader.Fetcher, loader.Chose = fetch.New(options), s.chose
	return s
}

func (s *Selection) witness(read fetch.Fetched) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case read.Image == "":
		s.downloads[read.Download.Tag()] = read
	// A catalog's tag goes to the filtered one. Its digest can mean only the whole.
	case !read.Catalog || strings.Contains(read.Image, "@"):
		s.images[read.Image] = read.Digest
	}
}

func (s *Selection) chose(c source.Choice) {
	s.AddImages(c.Entry.Image)
	for _, related := range c.Bundle.CSV.Spec.RelatedImages {
		s.AddImages(related.Image)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byCatalog[c.Location] == nil {
		s.byCatalog[c.Location] = &catalogSelection{Catalog: c.Catalog, kept: map[string]map[string]bool{}}
	}
	kept := s.byCatalog[c.Location].kept
	if kept[c.Entry.Package] == nil {
		kept[c.Entry.Package] = map[string]bool{}
	}
	kept[c.Entry.Package][c.Entry.Name] = true
}

// AddImages selects images by their references.
func (s *Selection) AddImages(images ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, image := range images {
		image = fetch.TrimScheme(image)
		if _, known := s.images[image]; !known && image != "" {
			s.images[image] = ""
		}
	}
}

// AddRelease selects the images that a Release names.
func (s *Selection) AddRelease(rel *release.Release) { s.AddImages(relocate.Images(rel)...) }

// Fetcher selects whatever it is made to read.
func (s *Selection) Fetcher() *fetch.Fetcher { return s.loader.Fetcher }

// Add selects what a request needs. For a package, a range means every version in it.
func (s *Selection) Add(ctx context.Context, req source.Request) error {
	versions, err := s.versions(ctx, req)
	if err != nil {
		return err
	}
	if len(versions) == 0 {
		return s.load(ctx, req)
	}
	for _, req.Version = range versions {
		if err := s.load(ctx, req); err != nil {
			return fmt.Errorf("%s %s: %w", req.Source, req.Version, err)
		}
	}
	return nil
}

// versions lists those of a package that are in the request's range. With none, the loader says why.
func (s *Selection) versions(ctx context.Context, req source.Request) (versions []string, err error) {
	if isPackage, err := s.loader.NamesPackage(ctx, req); err != nil || !isPackage {
		return nil, err
	}
	if earlier, again := s.requests[req.Source]; again && earlier.Channel != req.Channel {
		req.Channel = ""
	}
	if s.requests[req.Source] = req; req.Version == "" {
		return nil, nil
	}
	catalogs, err := s.loader.OpenCatalogs(ctx, req.Catalogs)
	for _, c := range catalogs {
		p, err := c.Package(ctx, req.Source)
		if errors.Is(err, catalog.ErrNoPackage) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, channel := range s.channelsOf(p) {
			for _, b := range p.BundlesOf(channel) {
				if resolve.Allows(req.Version, b.Version) {
					versions = append(versions, b.Version.String())
				}
			}
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions), err
}

func (s *Selection) channelsOf(p *catalog.Package) []*catalog.Channel {
	if c := p.Channel(s.requests[p.Name].Channel); c != nil {
		return []*catalog.Channel{c}
	}
	return p.Channels
}

func (s *Selection) load(ctx context.Context, req source.Request) error {
	result, err := s.loader.Load(ctx, req)
	if err != nil {
		return err
	}
	// What would keep a package from being installed here may not apply where it is going.
	isPackage := len(result.Releases) > 0 && result.Root().Origin.Location == ""
	for _, f := range result.Findings {
		if f.Blocks() && !isPackage || f.Code == resolve.DependencySkipped || f.Code == source.FlagIgnored {
			s.Findings = append(s.Findings, f)
		}
	}
	for _, rel := range result.Releases {
		s.AddRelease(rel)
	}
	return nil
}

// Complete adds the versions that lie between those selected, with what they
// need, and then filters the catalogs. base says how to render a package that
// was not asked for by name.
func (s *Selection) Complete(ctx context.Context, base source.Request) error {
	tried := map[string]bool{}
	for grown := true; grown; {
		grown = false
		for _, location := range slices.Sorted(maps.Keys(s.byCatalog)) {
			missing, err := s.missing(ctx, s.byCatalog[location])
			if err != nil {
				return err
			}
			for _, b := range missing {
				if tried[location+" "+b.Name] {
					continue
				}
				tried[location+" "+b.Name], grown = true, true
				if err := s.load(ctx, s.requestFor(b, location, base)); err != nil {
					return fmt.Errorf("%s, which lies on the way between two chosen versions: %w", b.Name, err)
				}
			}
		}
	}
	for _, sh := range s.byCatalog {
		if err := s.filter(ctx, sh); err != nil {
			return err
		}
	}
	return nil
}

func (s *Selection) requestFor(b *catalog.Bundle, location string, base source.Request) source.Request {
	req, asked := s.requests[b.Package]
	if !asked {
		req = source.Request{Namespace: base.Namespace, Source: b.Package, Settings: source.Settings{NoDeps: base.NoDeps}}
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.byCatalog)), func(other string) bool { return other == location })
	req.Version, req.Catalogs = b.Version.String(), slices.Concat([]string{location}, others, base.Catalogs)
	return req
}

func (s *Selection) missing(ctx context.Context, sh *catalogSelection) (missing []*catalog.Bundle, _ error) {
	for _, name := range slices.Sorted(maps.Keys(sh.kept)) {
		p, err := sh.Package(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, channel := range s.channelsOf(p) {
			needed, _ := laneOf(p, channel).between(sh.kept[name])
			missing = append(missing, needed...)
		}
	}
	return missing, nil
}

func (s *Selection) filter(ctx context.Context, sh *catalogSelection) error {
	sh.packages = map[string]*catalog.Package{}
	for name, kept := range sh.kept {
		whole, err := sh.Package(ctx, name)
		if err != nil {
			return err
		}
		p := *whole
		p.Findings, p.Channels = nil, s.filterChannels(whole, kept)
		p.Bundles = slices.DeleteFunc(slices.Clone(p.Bundles), func(b *catalog.Bundle) bool { return !kept[b.Name] })
		sh.packages[name] = &p
		for _, b := range p.Bundles {
			details, err := sh.Details(ctx, b)
			if err != nil {
				return err
			}
			for _, related := range details.RelatedImages {
				s.AddImages(related.Image)
			}
		}
	}
	return nil
}

// filterChannels keeps the channel that was asked for, and another only for a
// version that a dependent needs from it.
func (s *Selection) filterChannels(p *catalog.Package, kept map[string]bool) (channels []*catalog.Channel) {
	asked, placed := s.channelsOf(p), map[string]bool{}
	for _, c := range asked {
		for _, e := range c.Entries {
			placed[e.Name] = true
		}
	}
	for _, c := range p.Channels {
		l := laneOf(p, c)
		have := l.among(kept)
		if len(have) == 0 || !slices.Contains(asked, c) && !slices.ContainsFunc(have, func(b *catalog.Bundle) bool { return !placed[b.Name] }) {
			continue
		}
		if needed, connected := l.between(kept); !connected || len(needed) > 0 {
			s.Findings = append(s.Findings, MirrorEdgeMissing.On(p.Name, "in channel %s, not every chosen version from %s to %s can be upgraded", c.Name, have[0].Version, have[len(have)-1].Version).
				WithFix("Choose a narrower range, or one channel. To see the edges: %s", remedy.Davit("catalog", "graph", p.Name)))
		}
		channels = append(channels, &catalog.Channel{Name: c.Name, Properties: c.Properties, Deprecation: c.Deprecation, Entries: l.filter(kept)})
	}
	return channels
}
