package catalog

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// fragment is what one source says of one package, before it is checked.
type fragment struct {
	// Heads has one item for each olm.package blob or package manifest.
	Heads    []head     `json:"heads,omitempty"`
	Channels []*Channel `json:"channels,omitempty"`
	Bundles  []*Bundle  `json:"bundles,omitempty"`
	// Members is the claims of bundle directories, from which channels are made.
	Members      []member          `json:"members,omitempty"`
	Deprecations []Deprecation     `json:"deprecations,omitempty"`
	Extensions   []json.RawMessage `json:"extensions,omitempty"`
	Findings     finding.List      `json:"findings,omitempty"`
}

type head struct {
	DefaultChannel string             `json:"defaultChannel,omitempty"`
	Description    string             `json:"description,omitempty"`
	Properties     []release.Property `json:"properties,omitempty"`
	Place          Place              `json:"place"`
}

// Deprecation is an entry of an olm.deprecations blob.
type Deprecation struct {
	Reference Reference `json:"reference"`
	Message   string    `json:"message"`
}

// Reference names what is deprecated. A package needs no name.
type Reference struct {
	Schema string `json:"schema"`
	Name   string `json:"name,omitempty"`
}

func (f *fragment) merge(other *fragment) {
	f.Heads = append(f.Heads, other.Heads...)
	f.Channels = append(f.Channels, other.Channels...)
	f.Bundles = append(f.Bundles, other.Bundles...)
	f.Members = append(f.Members, other.Members...)
	f.Deprecations = append(f.Deprecations, other.Deprecations...)
	f.Extensions = append(f.Extensions, other.Extensions...)
	f.Findings = append(f.Findings, other.Findings...)
}

// NewPackage makes a package of parts that come from no files, and takes them
// over. findings is about parts that were left out already.
func NewPackage(name, defaultChannel string, channels []*Channel, bundles []*Bundle, findings finding.List) *Package {
	return assemble(name, &fragment{Heads: []head{{DefaultChannel: defaultChannel}}, Channels: channels, Bundles: bundles, Findings: findings})
}

// assemble makes a package that keeps the model's promises out of whatever was
// written. It takes over the fragment's channels and bundles.
func assemble(name string, f *fragment) *Package {
	p := &Package{Name: name, Extensions: f.Extensions, Findings: f.Findings}
	for i, h := range f.Heads {
		if i == 0 {
			p.DefaultChannel, p.Description, p.Properties, p.Place = h.DefaultChannel, h.Description, h.Properties, h.Place
		} else {
			p.noteRepair(h.Place, "the package is defined again; the definition in %s is used", p.Place.File)
		}
	}
	bundles := map[string]*Bundle{}
	for _, b := range f.Bundles {
		if first := bundles[b.Name]; first != nil {
			p.skipped(b, "its name, %s, is taken by version %s in %s", b.Name, first.Version, first.Place.File)
			continue
		}
		bundles[b.Name] = b
		p.Bundles = append(p.Bundles, b)
	}
	slices.SortStableFunc(p.Bundles, (*Bundle).Compare)

	channels := f.Channels
	if len(f.Members) > 0 {
		channels, p.DefaultChannel = channelsOf(p.Bundles, f.Members)
	}
	p.setChannels(channels, bundles)
	p.setDefaultChannel()
	for _, d := range f.Deprecations {
		switch target := d.Reference; {
		case target.Schema == SchemaPackage:
			p.Deprecation = d.Message
		case target.Schema == SchemaChannel && p.Channel(target.Name) != nil:
			p.Channel(target.Name).Deprecation = d.Message
		case target.Schema == SchemaBundle && bundles[target.Name] != nil:
			bundles[target.Name].Deprecation = d.Message
		}
	}
	return p
}

func (p *Package) noteRepair(place Place, format string, args ...any) {
	p.Findings = append(p.Findings, at(CatalogPackageMended.On(p.Name, format, args...), place))
}

func (p *Package) skipped(b *Bundle, format string, args ...any) {
	p.Findings = append(p.Findings, at(CatalogBundleSkipped.On(cmp.Or(b.Dir, b.Name), "the bundle is left out: "+format, args...), b.Place))
}

// setChannels keeps the channels that have a bundle, and the bundles that have a channel.
func (p *Package) setChannels(channels []*Channel, bundles map[string]*Bundle) {
	inChannel, named := map[string]bool{}, map[string]bool{}
	for _, c := range channels {
		if named[c.Name] {
			p.noteRepair(c.Place, "channel %s is defined again; the first definition is used", c.Name)
			continue
		}
		named[c.Name] = true
		usable := false
		for _, e := range c.Entries {
			inChannel[e.Name], usable = true, usable || bundles[e.Name] != nil
			// A bundle that is broken has its own warning.
			if bundles[e.Name] == nil && !slices.ContainsFunc(p.Findings, func(f finding.Finding) bool { return f.Object == e.Name }) {
				p.noteRepair(c.Place, "channel %s lists %s, which the catalog lacks", c.Name, e.Name)
			}
		}
		if usable {
			p.Channels = append(p.Channels, c)
		}
	}
	slices.SortFunc(p.Channels, func(a, b *Channel) int { return cmp.Compare(a.Name, b.Name) })
	p.Bundles = slices.DeleteFunc(p.Bundles, func(b *Bundle) bool {
		if !inChannel[b.Name] {
			p.skipped(b, "it is in no channel")
		}
		return !inChannel[b.Name]
	})
}

// setDefaultChannel falls back on the first channel that has the newest bundle.
func (p *Package) setDefaultChannel() {
	if len(p.Bundles) == 0 || p.Channel(p.DefaultChannel) != nil {
		return
	}
	declared, newest := p.DefaultChannel, p.Bundles[len(p.Bundles)-1]
	p.DefaultChannel = p.ChannelsWith(newest.Name)[0]
	switch {
	case declared != "":
		p.noteRepair(p.Place, "the default channel, %s, has no bundle; %s is used", declared, p.DefaultChannel)
	case len(p.Channels) > 1:
		p.noteRepair(p.Place, "no default channel is named; %s is used", p.DefaultChannel)
	}
}
