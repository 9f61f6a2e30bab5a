package lint

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// checkDeclared applies opm's rules to the blobs of one package.
func (l *linter) checkDeclared(name string, blobs []*blob) {
	declared := l.withoutRepeats(name, blobs)
	head := declared[catalog.SchemaPackage][name]
	switch {
	case head == nil:
		l.report(blobs[0].at("package"), PackageInvalid.On(name, "no %s blob defines the package", catalog.SchemaPackage))
	case head.defaultChannel == "":
		l.report(head.at(), PackageInvalid.On(name, "it has no defaultChannel"))
	case declared[catalog.SchemaChannel][head.defaultChannel] == nil:
		l.report(head.at("defaultChannel"), PackageInvalid.On(name, "its default channel, %s, does not exist", head.defaultChannel))
	}
	if head != nil {
		l.checkPackageName(name, head.at("name"))
	}
	listed := map[string]bool{}
	for _, b := range declared[catalog.SchemaChannel] {
		c := &catalog.Channel{Name: b.name, Entries: b.entries, Place: b.place}
		l.checkChannel(name, c, b.at(), func(entry string, field graph.Kind) spot { return entrySpot(c, entry, field) })
		for i, e := range c.Entries {
			if listed[e.Name] = true; declared[catalog.SchemaBundle][e.Name] == nil {
				l.report(b.at("entries", i), ChannelInvalid.On(name, "channel %s lists %q, which has no %s blob", c.Name, e.Name, catalog.SchemaBundle))
			}
		}
	}
	versions := map[string]string{}
	for _, b := range blobs {
		if declared[catalog.SchemaBundle][b.name] != b {
			continue
		}
		if !listed[b.name] {
			l.report(b.at("name"), BundleInvalid.On(b.name, "it is in no channel").WithFix("Add it to a channel's entries, or remove it."))
		}
		l.checkVersionIsNew(versions, b.name, b.version, b.at("name"))
	}
	if b := declared[catalog.SchemaDeprecations][""]; b != nil {
		l.checkDeprecations(b, declared)
	}
}

// withoutRepeats returns the first blob of each schema and name, and reports the others.
func (l *linter) withoutRepeats(name string, blobs []*blob) map[string]map[string]*blob {
	declared := map[string]map[string]*blob{catalog.SchemaPackage: {}, catalog.SchemaChannel: {}, catalog.SchemaBundle: {}, catalog.SchemaDeprecations: {}}
	for _, b := range blobs {
		if b.schema == catalog.SchemaDeprecations {
			b.name = ""
		}
		first := declared[b.schema][b.name]
		if first == nil {
			declared[b.schema][b.name] = b
			continue
		}
		f := PackageInvalid.On(name, "it is defined again")
		switch b.schema {
		case catalog.SchemaChannel:
			f = ChannelInvalid.On(name, "channel %s is defined again", b.name)
		case catalog.SchemaBundle:
			f = BundleInvalid.On(b.name, "it is defined again")
		case catalog.SchemaDeprecations:
			f = DeprecationInvalid.On(name, "the package has a second %s blob", catalog.SchemaDeprecations)
		}
		l.report(b.at(), f.WithFix("Merge it with the one at %s:%d.", first.place.File, first.place.Line))
	}
	return declared
}

func (l *linter) checkPackageName(name string, at spot) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		l.report(at, PackageInvalid.On(name, "its name is not a DNS label").WithFix("Use at most 63 lower-case letters, digits and inner hyphens."))
	}
}

func (l *linter) checkVersionIsNew(taken map[string]string, name, version string, at spot) {
	if other := taken[version]; other != "" && version != "" {
		l.report(at, BundleInvalid.On(name, "its version, %s, is also that of %s", version, other))
	}
	taken[version] = name
}

func (l *linter) checkChannel(pkg string, c *catalog.Channel, whole spot, field func(entry string, field graph.Kind) spot) {
	entries, skipped := map[string]catalog.Entry{}, map[string]bool{}
	for i, e := range c.Entries {
		if _, repeated := entries[e.Name]; repeated {
			l.report(whole.at("entries", i), ChannelInvalid.On(pkg, "channel %s lists %s twice", c.Name, e.Name))
			return
		}
		entries[e.Name] = e
		for _, name := range e.Skips {
			skipped[name] = true
		}
		if slices.Contains(e.Skips, "") {
			l.report(field(e.Name, graph.Skips), ChannelInvalid.On(pkg, "%s skips an empty name", e.Name))
		}
		if _, err := catalog.ParseRange(e.SkipRange); err != nil && e.SkipRange != "" {
			l.report(field(e.Name, graph.SkipRange), ChannelInvalid.On(pkg, "the skipRange of %s: %v", e.Name, err).
				WithFix(`Write whole versions with no v, as in ">=1.0.0 <1.2.0".`))
		}
	}
	switch heads := c.Heads(); {
	case len(c.Entries) == 0:
		l.report(whole, ChannelInvalid.On(pkg, "channel %s has no entries", c.Name))
	case len(heads) == 0:
		l.report(whole, ChannelInvalid.On(pkg, "channel %s has no head: every entry is replaced or skipped, so the edges form a cycle", c.Name))
	case len(heads) > 1:
		l.report(whole, ChannelInvalid.On(pkg, "channel %s has %d heads: %s", c.Name, len(heads), prose.Some(heads, 5)).
			WithFix("Name all but one of them in the replaces or skips of a newer version. A skipRange does not count."))
	default:
		// The walk from the head stops at an entry that is skipped.
		walked := map[string]bool{}
		for e, ok := entries[heads[0]]; ok && !skipped[e.Name]; e, ok = entries[e.Replaces] {
			if walked[e.Name] = true; walked[e.Replaces] {
				l.report(field(e.Name, graph.Replaces), ChannelInvalid.On(pkg, "channel %s has a cycle: %s replaces %s, which follows it", c.Name, e.Name, e.Replaces))
				return
			}
		}
		var off []string
		for _, e := range c.Entries {
			if !walked[e.Name] && !skipped[e.Name] {
				off = append(off, e.Name)
			}
		}
		if len(off) > 0 {
			l.report(field(off[len(off)-1], graph.Replaces), ChannelInvalid.On(pkg,
				"in channel %s, the chain of replaces from %s, which ends at a skipped entry, does not reach %s", c.Name, heads[0], prose.Some(off, 5)).
				WithFix("Name them in the skips of a newer version, or do not skip the entry that replaces them."))
		}
	}
}

func (l *linter) checkDeprecations(b *blob, declared map[string]map[string]*blob) {
	for i, d := range b.deprecations {
		target := d.Reference
		var cause string
		switch {
		case !slices.Contains([]string{catalog.SchemaPackage, catalog.SchemaChannel, catalog.SchemaBundle}, target.Schema):
			cause = "is of none of the schemas olm.package, olm.channel and olm.bundle"
		case target.Schema == catalog.SchemaPackage && target.Name != "":
			cause = "must have no name"
		case target.Schema != catalog.SchemaPackage && declared[target.Schema][target.Name] == nil:
			cause = "is not in the package"
		case slices.ContainsFunc(b.deprecations[:i], func(earlier catalog.Deprecation) bool { return earlier.Reference == target }):
			cause = "is deprecated twice"
		case d.Message == "":
			cause = "has no message"
		default:
			continue
		}
		l.report(b.at("entries", i), DeprecationInvalid.On(b.pkg, "the reference {%s %s} %s", target.Schema, target.Name, cause))
	}
}
