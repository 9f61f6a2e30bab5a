package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/parallel"
)

// files is a Catalog in an fs.FS.
type files struct {
	fsys     fs.FS
	folder   string
	name     string
	units    []*unit
	findings finding.List
	now      func() time.Time

	packages sync.Map // name to *Package
}

// Open tells the three layouts apart by content. It lists folders, and reads
// no bundle. Each package is read once, so open the catalog again to see changes.
func Open(fsys fs.FS, options Options) (Catalog, error) {
	sources, findings, err := discover(fsys, options.Folder, cmp.Or(options.Path, "."))
	if err != nil {
		return nil, fmt.Errorf("%s is not a catalog: %w", options.Name, err)
	}
	c := &files{fsys: fsys, folder: options.Folder, name: options.Name, findings: findings, now: time.Now}
	for _, s := range sources {
		file := indexFileFor(options.CacheDir, cmp.Or(options.CacheKey, options.Name), s.path())
		c.units = append(c.units, &unit{source: s, catalog: c, file: file})
	}
	return c, nil
}

func (c *files) Name() string { return c.name }

// indexes returns each unit's index, or nil for one that has none yet and is not wanted.
func (c *files) indexes(ctx context.Context, wanted func(*unit) bool) ([]*index, error) {
	return parallel.Map(ctx, parallel.Cores(), c.units, func(ctx context.Context, u *unit) (*index, error) {
		if x := u.known(); x != nil || !wanted(u) {
			return x, nil
		}
		return u.indexed(ctx)
	})
}

func (c *files) Names(ctx context.Context) ([]string, error) {
	lists, err := parallel.Map(ctx, parallel.Cores(), c.units, func(ctx context.Context, u *unit) ([]string, error) {
		if u.known() == nil {
			if names := u.packages(); names != nil {
				return names, nil
			}
		}
		x, err := u.indexed(ctx)
		if err != nil {
			return nil, err
		}
		return slices.Collect(maps.Keys(x.Packages)), nil
	})
	return sortedSet(slices.Concat(lists...)), err
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *files) Providers(ctx context.Context, offer Offer) ([]string, error) {
	indexes, err := c.indexes(ctx, func(u *unit) bool { return u.mayOffer(offer) })
	if err != nil {
		return nil, err
	}
	var names []string
	for _, x := range slices.DeleteFunc(indexes, func(x *index) bool { return x == nil }) {
		for name, l := range x.Packages {
			if _, found := slices.BinarySearch(l.Offers, offer.String()); found {
				names = append(names, name)
			}
		}
	}
	return sortedSet(names), nil
}

func (c *files) Package(ctx context.Context, name string) (*Package, error) {
	if p, known := c.packages.Load(name); known {
		return p.(*Package), nil
	}
	containing, err := c.unitsWith(ctx, name)
	if err != nil {
		return nil, err
	}
	whole := &fragment{}
	for _, u := range containing {
		part, err := u.fragment(ctx, name)
		if err != nil {
			return nil, err
		}
		if part != nil {
			whole.merge(part)
			whole.Findings = append(whole.Findings, u.known().Findings...)
		}
	}
	p, _ := c.packages.LoadOrStore(name, assemble(name, whole))
	return p.(*Package), nil
}

// unitsWith returns the units that have a part of a package. A folder of bundles
// that is named after the package has all of it, which spares a look at the rest.
func (c *files) unitsWith(ctx context.Context, name string) ([]*unit, error) {
	for _, u := range c.units {
		if !u.isHome(name) {
			continue
		}
		if x, err := u.indexed(ctx); err != nil || x.Packages[name] != nil {
			return []*unit{u}, err
		}
	}
	indexes, err := c.indexes(ctx, func(u *unit) bool { return u.mayHave(name) })
	if err != nil {
		return nil, err
	}
	var containing []*unit
	var broken finding.List
	for i, x := range indexes {
		switch u := c.units[i]; {
		case x == nil:
		case x.Packages[name] != nil:
			containing = append(containing, u)
		case len(x.Packages) == 0 && manifest.HasExtension(u.path()) && (len(c.units) == 1 || namedAfter(u.path(), name)):
			broken = append(broken, x.Findings...)
		}
	}
	switch {
	case len(containing) > 0:
		return containing, nil
	case len(broken) > 0:
		return nil, unreadable(broken[0])
	}
	return nil, fmt.Errorf("%s: %w", name, ErrNoPackage)
}

func (u *unit) isHome(name string) bool {
	_, isTree := u.source.(*bundleTree)
	return isTree && path.Base(u.path()) == name
}

func namedAfter(file, name string) bool {
	return path.Base(path.Dir(file)) == name || strings.HasPrefix(path.Base(file), name+".")
}

func unreadable(f finding.Finding) error {
	return &manifest.Error{File: f.File, Line: f.Line, Cause: f.Cause, Fix: f.Fix}
}

func (c *files) Summaries(ctx context.Context) ([]Summary, finding.List, error) {
	indexes, err := c.indexes(ctx, func(*unit) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	findings := slices.Clone(c.findings)
	containing := map[string][]int{}
	for i, x := range indexes {
		findings = append(findings, x.Findings...)
		for name := range x.Packages {
			containing[name] = append(containing[name], i)
		}
	}
	var summaries []Summary
	for _, name := range slices.Sorted(maps.Keys(containing)) {
		summary := indexes[containing[name][0]].Packages[name].Summary
		if len(containing[name]) > 1 || summary == nil {
			p, err := c.Package(ctx, name)
			if err != nil {
				return nil, nil, err
			}
			if summary = Summarize(ctx, c, p); summary == nil {
				findings = append(findings, p.Findings...)
				continue
			}
			findings = append(findings, c.strays(name, containing[name])...)
		}
		summaries = append(summaries, *summary)
	}
	if len(summaries) == 0 && len(findings) > 0 {
		return nil, nil, fmt.Errorf("read %s: %w", c.name, unreadable(findings[0]))
	}
	return summaries, findings, nil
}

// strays warns of bundles that are outside their package's own folder.
func (c *files) strays(name string, containing []int) finding.List {
	home := slices.IndexFunc(containing, func(i int) bool { return c.units[i].isHome(name) })
	var strays finding.List
	for n, i := range containing {
		if home >= 0 && n != home {
			strays = append(strays, CatalogBundleSkipped.On(c.units[i].path(), "bundles of %s here are left out: the package has its own folder, %s",
				name, c.units[containing[home]].path()).WithFix("Move them there."))
		}
	}
	return strays
}

// Summarize describes one of a catalog's packages. It returns nil for one with nothing to install.
func Summarize(ctx context.Context, c Catalog, p *Package) *Summary {
	latest := p.Latest()
	if latest == nil {
		return nil
	}
	s := &Summary{Name: p.Name, Version: latest.Version.String(), DefaultChannel: p.DefaultChannel, Channels: p.ChannelNames(), Deprecation: p.Deprecation}
	// A package can be listed without its description.
	if details, err := c.Details(ctx, latest); err == nil {
		s.Blurb = details.Blurb()
	}
	s.Description = cmp.Or(s.Description, firstParagraph(p.Description))
	return s
}
