package resolve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// A test spells a bundle as NAME@VERSION and then words:
//
//	in=C,C  replaces=V  skips=V,V  skipRange=R       its channels (default stable) and edges
//	api=K  label=L  prop=TYPE:JSON  deprecated       what it is
//	needs=NAME@R  needsAPI=K  needsLabel=L  constraint=JSON
//	as=NAMESPACE/NAME  watch=NS                      where it is installed (default ns/NAME, all)
//	managed                                          the controller manages it
//
// An underscore stands for a space. A package's first channel is its default.
type spec struct {
	bundle   *catalog.Bundle
	entry    catalog.Entry
	channels []string
	id       release.ID
	watch    []string
	manager  *release.Manager
}

func parseSpec(line string) spec {
	words := strings.Fields(line)
	name, version, _ := strings.Cut(words[0], "@")
	b := &catalog.Bundle{Name: name + ".v" + version, Package: name, Version: semver.MustParse(version)}
	s := spec{bundle: b, entry: catalog.Entry{Name: b.Name}, channels: []string{"stable"}, id: release.ID{Namespace: "ns", Name: name}}
	add := func(kind, format string, args ...any) {
		b.Properties = append(b.Properties, release.Property{Type: kind, Value: json.RawMessage(fmt.Sprintf(format, args...))})
	}
	add(catalog.PropertyPackage, `{"packageName":%q,"version":%q}`, name, version)
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(strings.ReplaceAll(strings.ReplaceAll(word, "_", " "), "semver ", "semver_"), "=")
		switch key {
		case "in":
			s.channels = strings.Split(value, ",")
		case "replaces":
			s.entry.Replaces = name + ".v" + value
		case "skips":
			for v := range strings.SplitSeq(value, ",") {
				s.entry.Skips = append(s.entry.Skips, name+".v"+v)
			}
		case "skipRange":
			s.entry.SkipRange = value
		case "api":
			add(catalog.PropertyGVK, "%s", gvkJSON(value))
		case "needsAPI":
			add(catalog.PropertyGVKRequired, "%s", gvkJSON(value))
		case "label":
			add(catalog.PropertyLabel, `{"label":%q}`, value)
		case "needsLabel":
			add(catalog.PropertyLabelRequired, `{"label":%q}`, value)
		case "needs":
			other, versions, _ := strings.Cut(value, "@")
			add(catalog.PropertyPackageRequired, `{"packageName":%q,"versionRange":%q}`, other, versions)
		case "constraint":
			add(catalog.PropertyConstraint, "%s", value)
		case "prop":
			kind, text, _ := strings.Cut(value, ":")
			add(kind, "%s", text)
		case "deprecated":
			b.Deprecation = "Use another."
		case "as":
			s.id.Namespace, s.id.Name, _ = strings.Cut(value, "/")
		case "managed":
			s.manager = &release.Manager{Ref: release.Ref{Kind: "ClusterExtension", Name: "a"}}
		case "watch":
			s.watch = strings.Split(value, ",")
		default:
			panic("unknown word " + word)
		}
	}
	return s
}

func gvkJSON(kind string) string { return fmt.Sprintf(`{"group":"g","version":"v1","kind":%q}`, kind) }

type memoryCatalog struct {
	name     string
	packages map[string]*catalog.Package
	asked    []string
}

// catalogOf takes bundles separated by semicolons.
func catalogOf(name, bundles string) *memoryCatalog {
	c := &memoryCatalog{name: name, packages: map[string]*catalog.Package{}}
	for _, s := range specsOf(bundles) {
		p := c.packages[s.bundle.Package]
		if p == nil {
			p = &catalog.Package{Name: s.bundle.Package, DefaultChannel: s.channels[0]}
			c.packages[p.Name] = p
		}
		p.Bundles = append(p.Bundles, s.bundle)
		for _, channel := range s.channels {
			if p.Channel(channel) == nil {
				p.Channels = append(p.Channels, &catalog.Channel{Name: channel})
			}
			p.Channel(channel).Entries = append(p.Channel(channel).Entries, s.entry)
		}
	}
	for _, p := range c.packages {
		slices.SortFunc(p.Bundles, (*catalog.Bundle).Compare)
		slices.SortFunc(p.Channels, func(a, b *catalog.Channel) int { return strings.Compare(a.Name, b.Name) })
	}
	return c
}

func specsOf(bundles string) []spec {
	var specs []spec
	for line := range strings.SplitSeq(bundles, ";") {
		if strings.TrimSpace(line) != "" {
			specs = append(specs, parseSpec(line))
		}
	}
	return specs
}

func (c *memoryCatalog) Name() string { return c.name }

func (c *memoryCatalog) Names(context.Context) ([]string, error) {
	return slices.Sorted(maps.Keys(c.packages)), nil
}

func (c *memoryCatalog) Package(_ context.Context, name string) (*catalog.Package, error) {
	if c.asked = append(c.asked, name); c.packages[name] == nil {
		return nil, catalog.ErrNoPackage
	}
	return c.packages[name], nil
}

func (c *memoryCatalog) Providers(ctx context.Context, offer catalog.Offer) ([]string, error) {
	c.asked = append(c.asked, offer.String())
	names, err := c.Names(ctx)
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(c.packages[name].Bundles, func(b *catalog.Bundle) bool {
			return slices.Contains(catalog.Offers(b.Properties), offer)
		})
	}), err
}

// request asks for package a. Catalogs are separated by " | ", and named c0, c1 and so on.
func request(catalogs, installed string) resolve.Request {
	req := resolve.Request{ID: release.ID{Namespace: "ns", Name: "a"}, Package: "a"}
	for i, bundles := range strings.Split(catalogs, " | ") {
		req.Catalogs = append(req.Catalogs, catalogOf(fmt.Sprint("c", i), bundles))
	}
	for _, s := range specsOf(installed) {
		req.Installed = append(req.Installed, release.Info{
			ID: s.id, Package: s.bundle.Package, Version: s.bundle.Version.String(), Watch: s.watch, Manager: s.manager,
			Origin: release.Origin{Bundle: s.bundle.Name, Channel: s.channels[0]}, Properties: s.bundle.Properties,
		})
	}
	return req
}

// steps marks a bundle from any catalog but the first with its index.
func steps(result resolve.Result) string {
	var words []string
	for _, step := range result.Steps {
		word := step.Bundle.Package + "@" + step.Bundle.Version.String()
		if step.Catalog != 0 {
			word += fmt.Sprint("/", step.Catalog)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// checkFindings wants one finding for each text, which it must contain, after its severity.
func checkFindings(t *testing.T, got finding.List, want []string) {
	t.Helper()
	var lines []string
	for _, f := range got {
		lines = append(lines, string(f.Severity)+" "+f.String())
	}
	if !slices.EqualFunc(lines, want, strings.Contains) {
		t.Errorf("got findings\n\t%s\nwant\n\t%s", strings.Join(lines, "\n\t"), strings.Join(want, "\n\t"))
	}
}
