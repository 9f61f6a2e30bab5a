package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/suggest"
)

// maxListed is how many choices a message spells out.
const maxListed = 8

// noSuchChannel is the finding for a channel that a package lacks. It suggests the nearest name.
func noSuchChannel(p *catalog.Package, name string) finding.Finding {
	return ChannelNotFound.On(p.Name, "%s has no channel %s", p.Name, name).
		WithFix("%sIts channels are %s; the default is %s.", suggestion(name, p.ChannelNames()), prose.Some(p.ChannelNames(), maxListed), p.DefaultChannel)
}

// notFound says which part of the request nothing matches.
func (w *world) notFound(ctx context.Context, listings []*listing) (finding.List, error) {
	if len(listings) > 0 {
		return w.notOffered(listings), nil
	}
	var names []string
	for _, c := range w.Catalogs {
		more, err := c.Names(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the packages of %s: %w", c.Name(), err)
		}
		names = append(names, more...)
	}
	return finding.List{PackageNotFound.On(w.Package, "there is no package %s in %s", w.Package, catalogsText(w.Catalogs)).
		WithFix("%sList the packages with: %s", suggestion(w.Package, names), remedy.Davit("search"))}, nil
}

// notOffered reports an unknown channel and an unknown version together.
func (w *world) notOffered(listings []*listing) finding.List {
	var inChannels, anywhere []candidate
	for _, l := range listings {
		inChannels = append(inChannels, l.newestFirst(l.channels(w.Channels))...)
		anywhere = append(anywhere, l.newestFirst(l.channels(nil))...)
	}
	if len(anywhere) == 0 {
		return append(finding.List{VersionNotFound.On(w.Package, "no bundle of %s can be read", w.Package).
			WithFix("Fix the bundles, or use another catalog.")}, listings[0].Findings...)
	}
	var found finding.List
	where, offered := "", anywhere
	if len(inChannels) == 0 {
		for _, name := range w.Channels {
			found = append(found, noSuchChannel(listings[0].Package, name))
		}
		if len(w.allowed(anywhere)) > 0 {
			return found
		}
	} else if len(w.Channels) > 0 {
		where, offered = " in channel "+strings.Join(w.Channels, " or "), inChannels
	}
	f := VersionNotFound.On(w.Package, "%s has no version %s%s", w.Package, w.Version, where).
		WithFix("Choose from %s.", versionsText(offered))
	if allowed := w.allowed(offered); len(allowed) > 0 {
		f.Cause = fmt.Sprintf("%s is skipped in its channel, or is not the one to start from", allowed[0])
	} else if allowed := w.allowed(anywhere); len(allowed) > 0 {
		f = f.WithRemedy(append(remedy.Say("Version %s is in channel %s.", allowed[0].Version, allowed[0].channel), f.Remedy...))
	}
	// The version may be one that is broken.
	return slices.Concat(found, finding.List{f}, listings[0].Findings)
}

// suggestion returns a sentence with the name that was probably meant, or nothing.
func suggestion(typed string, names []string) string {
	// People leave off the suffix that most packages have.
	sentence := cmp.Or(suggest.DidYouMean(typed, names), suggest.DidYouMean(typed+"-operator", names))
	if slices.Contains(names, typed+"-operator") {
		sentence = fmt.Sprintf("Did you mean %q?", typed+"-operator")
	}
	if sentence == "" {
		return ""
	}
	return sentence + " "
}

func textOf[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return prose.Some(slices.Compact(texts), maxListed)
}

func versionsText(candidates []candidate) string {
	sorted := slices.SortedFunc(slices.Values(candidates), func(a, b candidate) int { return b.Compare(a.Bundle) })
	return textOf(sorted, func(c candidate) string { return c.Version.String() })
}

func bundlesText(candidates []candidate) string {
	return textOf(candidates, func(c candidate) string { return c.Name })
}

func channelsText(channels []*catalog.Channel) string {
	return "channel " + textOf(channels, func(c *catalog.Channel) string { return c.Name })
}

func catalogsText(catalogs []Catalog) string {
	if len(catalogs) == 0 {
		return "any catalog"
	}
	if len(catalogs) == 1 {
		return "the catalog " + catalogs[0].Name()
	}
	return "the catalogs " + textOf(catalogs, Catalog.Name)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
