package lint

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
)

// checkStranded reports each dead end once, with the versions that lead only there.
func (s *subject) checkStranded() {
	for _, c := range s.graph.Channels {
		sources := map[string][]string{}
		for _, e := range c.Edges {
			sources[e.To] = append(sources[e.To], e.From)
		}
		// Each fix is given as if those before it were made.
		fixed := map[string]bool{}
		for i, v := range c.Versions {
			if !v.Stranded || fixed[v.Name] {
				continue
			}
			var versions []string
			fixed[v.Name] = true
			for queue := []string{v.Name}; len(queue) > 0; queue = queue[1:] {
				versions = append(versions, c.Version(queue[0]).Version)
				for _, from := range sources[queue[0]] {
					if !fixed[from] && c.Version(from).Stranded {
						fixed[from], queue = true, append(queue, from)
					}
				}
			}
			f := VersionStranded.On(v.Name, "in channel %s, no edges lead from %s to the head, %s", c.Name, prose.Some(versions, 5), c.Tip.Version)
			if i == 0 {
				s.report(s.edgeSpot(s.Channel(c.Name), v.Name, graph.Replaces), f.WithFix("It is newer than the head. Look for a cycle among the edges."))
				continue
			}
			at, fix := s.edgeToAdd(c, c.Versions[i-1], v.Bundle)
			s.report(at, f.WithFix("%s", fix))
		}
	}
}

// edgeToAdd gives the line that would let one version follow another, and where it goes.
func (s *subject) edgeToAdd(c *graph.Channel, to *graph.Version, from *catalog.Bundle) (spot, string) {
	byVersion := s.Channel(c.Name).ByVersion
	if kept := s.Bundle(from.Name); byVersion && kept != nil {
		return annotationSpot(kept.Dir, "channels.v1"), fmt.Sprintf("Add %s to the channels of %s: this package's edges follow version order within a channel.", c.Name, from.Name)
	}
	where := "the spec of " + to.Name
	if s.isFileBased() {
		where = fmt.Sprintf("the entry %s in channel %s", to.Name, c.Name)
	}
	name := scalar(from.Name)
	field, fix := graph.Skips, fmt.Sprintf("Add `skips: [%s]` to %s.", name, where)
	switch {
	case to.Replaces == "" && !byVersion:
		field, fix = graph.Replaces, fmt.Sprintf("Add `replaces: %s` to %s.", name, where)
	case len(to.Skips) > 0:
		fix = fmt.Sprintf("Add `- %s` to the skips of %s.", name, where)
	}
	if to.Replaces != "" && s.Bundle(to.Replaces) == nil {
		field, fix = graph.Replaces, fix+fmt.Sprintf(" Or correct its replaces: the package has no %s.", to.Replaces)
	}
	return s.edgeSpot(s.Channel(c.Name), to.Name, field), fix
}

// plainName matches names that YAML cannot take for anything but text: its
// numbers and dates start with no letter, and its keywords have no digit.
var plainName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z][\w.+-]*\d[\w.+-]*$`) })

// scalar writes a name as YAML that can be pasted from between backticks.
func scalar(name string) string {
	if plainName().MatchString(name) {
		return name
	}
	return strings.ReplaceAll(strconv.Quote(name), "`", `\u0060`)
}

// checkIsolated finds what no single channel shows: a version that is alone in
// its channels, names no older one, and is named by none.
func (s *subject) checkIsolated() {
	var all []*graph.Version
	linked, home := map[string]bool{}, map[string]*graph.Channel{}
	for _, c := range slices.Backward(s.graph.Channels) {
		for _, v := range c.Versions {
			all, home[v.Name] = append(all, v), c
			linked[v.Name] = linked[v.Name] || len(c.Versions) > 1 || v.Replaces != "" || len(v.Skips) > 0 || v.SkipRange != ""
		}
	}
	for i, b := range s.Bundles {
		if len(s.Bundles) == 1 || linked[b.Name] || slices.ContainsFunc(all, func(v *graph.Version) bool { return v.Follows()(b.Name, b.Version) }) {
			continue
		}
		to, from := b, s.Bundles[max(i-1, 0)]
		if i == 0 {
			// The next version's own finding has the same fix.
			if to = s.Bundles[1]; !linked[to.Name] {
				continue
			}
		}
		at, fix := s.edgeToAdd(home[to.Name], home[to.Name].Version(to.Name), from)
		s.report(at, VersionIsolated.On(b.Name, "nothing upgrades to or from %s, which is alone in channel %s", b.Version, home[b.Name].Name).WithFix("%s", fix))
	}
}

func (l *linter) checkAgainstOld(ctx context.Context, subjects []*subject) error {
	if l.From == nil {
		return nil
	}
	packages, err := packagesOf(ctx, l.From)
	if err != nil {
		return err
	}
	for _, old := range packages {
		i := slices.IndexFunc(subjects, func(s *subject) bool { return s.Name == old.Name })
		for _, was := range graph.New(old).Channels {
			served := slices.DeleteFunc(slices.Clone(was.Versions), func(v *graph.Version) bool { return v.Stranded })
			switch {
			case i < 0:
				l.report(spot{}, UpgradeLost.On(old.Name, "the package is gone, which strands %s in channel %s", versionsOf(served), was.Name).
					WithFix("Keep it, and deprecate it with an olm.deprecations blob."))
			case subjects[i].graph.Channel(was.Name) == nil:
				l.report(subjects[i].packageSpot(), UpgradeLost.On(old.Name, "channel %s is gone, which strands %s", was.Name, versionsOf(served)).
					WithFix("Keep the channel, and deprecate it with an olm.deprecations blob."))
			default:
				subjects[i].checkStillServed(was, served)
			}
		}
	}
	return nil
}

func versionsOf(versions []*graph.Version) string {
	texts := make([]string, len(versions))
	for i, v := range versions {
		texts[i] = v.Version
	}
	return strings.Join(texts, ", ")
}

func (s *subject) checkStillServed(was *graph.Channel, served []*graph.Version) {
	c := s.graph.Channel(was.Name)
	for _, v := range served {
		if _, ok := c.PathFrom(v.Bundle); ok {
			continue
		}
		before := "upgrades to " + was.Tip.Version
		if v == was.Tip {
			before = "is the head"
		}
		f := UpgradeLost.On(v.Name, "in channel %s, %s %s in the old catalog, and no edges lead from it to %s in the new", c.Name, v.Version, before, c.Tip.Version)
		at, fix := s.channelSpot(s.Channel(c.Name)), "Put it back, or publish a newer version that skips it."
		for _, to := range c.Versions {
			if !to.Stranded && to.Bundle.Compare(v.Bundle) > 0 {
				at, fix = s.edgeToAdd(c, to, v.Bundle)
			}
		}
		s.report(at, f.WithFix("%s", fix))
	}
}
