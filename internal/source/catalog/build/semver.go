package build

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/source/catalog"
)

// stream is how much of a version a channel's name contains.
type stream string

const (
	minorStream stream = "minor"
	majorStream stream = "major"
)

func (s stream) channelOf(tier string, b *pulled) string {
	if s == majorStream {
		return fmt.Sprintf("%s-v%d", tier, b.Version.Major)
	}
	return fmt.Sprintf("%s-v%d.%d", tier, b.Version.Major, b.Version.Minor)
}

// tier is a degree of stability, and where the template names its images.
type tier struct {
	name   string
	images []field
}

func renderSemver(ctx context.Context, t field, pull Puller, into *composition) error {
	if err := t.only("schema", "generateMajorChannels", "generateMinorChannels", "defaultChannelTypePreference", "candidate", "fast", "stable"); err != nil {
		return err
	}
	streams, err := streamsOf(t)
	if err != nil {
		return err
	}
	tiers, images, err := tiersOf(t)
	if err != nil {
		return err
	}
	byImage, err := pullAll(ctx, pull, images)
	if err != nil {
		return err
	}
	byPackage := oldestFirst(byImage)
	names := slices.Sorted(maps.Keys(byPackage))
	if len(names) > 1 {
		return t.errorf("a semver template is for one package, and its bundles are of %s", strings.Join(names, " and "))
	}
	head := &packageBlob{Schema: catalog.SchemaPackage, Name: names[0]}
	channels := map[string][]catalog.Entry{}
	for _, tier := range tiers {
		bundles, err := tier.bundles(byImage)
		if err != nil {
			return err
		}
		// The default is the channel that starts last, in the most stable tier.
		for i, entry := range semverEntries(bundles) {
			for _, s := range streams {
				name := s.channelOf(tier.name, bundles[i])
				if channels[name] == nil {
					head.DefaultChannel = name
				}
				if channels[name] = append(channels[name], entry); name == head.DefaultChannel {
					head.Description, head.Icon = bundles[i].description, bundles[i].icon
				}
			}
		}
	}
	into.add(head.Name, head)
	for _, name := range slices.Sorted(maps.Keys(channels)) {
		into.add(head.Name, channelBlob{Schema: catalog.SchemaChannel, Name: name, Package: head.Name, Entries: channels[name]})
	}
	into.addBundles(byPackage[head.Name])
	return nil
}

// streamsOf returns the kinds of channel to make, with the one preferred as the default last.
func streamsOf(t field) ([]stream, error) {
	var streams []stream
	for _, s := range []stream{majorStream, minorStream} {
		switch wanted := t.get("generate" + string(s) + "Channels"); wanted.value {
		case true:
			streams = append(streams, s)
		case false, nil:
		default:
			return nil, wanted.errorf("true or false is expected")
		}
	}
	if len(streams) == 0 {
		streams = []stream{minorStream}
	}
	switch preference := t.get("defaultChannelTypePreference"); {
	case preference.value == nil || preference.value == "":
	case !slices.Contains(streams, stream(preference.text())):
		return nil, preference.errorf("the default channel cannot be of type %v, since the template generates none such", preference.value).
			WithFix("Use minor with generateMinorChannels, or major with generateMajorChannels.")
	case stream(preference.text()) == majorStream:
		slices.Reverse(streams)
	}
	return streams, nil
}

// tiersOf returns the tiers, least stable first, and all their images.
func tiersOf(t field) (tiers []tier, images []string, err error) {
	for _, name := range []string{"candidate", "fast", "stable"} {
		if err := t.get(name).only("bundles"); err != nil {
			return nil, nil, err
		}
		items, err := t.get(name).get("bundles").items()
		if err != nil {
			return nil, nil, err
		}
		for i, item := range items {
			if err := item.only("image"); err != nil {
				return nil, nil, err
			}
			if items[i] = item.get("image"); items[i].text() == "" {
				return nil, nil, item.errorf("the bundle has no image")
			}
			images = append(images, items[i].text())
		}
		tiers = append(tiers, tier{name, items})
	}
	if len(images) == 0 {
		return nil, nil, t.errorf("the template has no bundles").WithFix("List their images under candidate, fast or stable.")
	}
	return tiers, images, nil
}

// bundles returns the tier's, oldest first.
func (t tier) bundles(byImage map[string]*pulled) ([]*pulled, error) {
	var bundles []*pulled
	for _, image := range t.images {
		b := byImage[image.text()]
		if i := slices.IndexFunc(bundles, func(other *pulled) bool { return other.Version.EQ(b.Version) }); i >= 0 {
			return nil, image.errorf("%s has both %s and %s, which have no order", t.name, bundles[i].Version, b.Version).WithFix("Keep one of them.")
		}
		bundles = append(bundles, b)
	}
	slices.SortFunc(bundles, func(a, b *pulled) int { return a.Version.Compare(b.Version) })
	return bundles, nil
}

// semverEntries has the last version of each minor replace that of the minor
// before, and skip the other versions of its major that are older.
func semverEntries(bundles []*pulled) []catalog.Entry {
	entries := make([]catalog.Entry, len(bundles))
	var older []string
	previous := ""
	for i, b := range bundles {
		if i > 0 && bundles[i-1].Version.Major != b.Version.Major {
			older, previous = nil, ""
		}
		entries[i].Name = b.Name
		if i == len(bundles)-1 || minorStream.channelOf("", bundles[i+1]) != minorStream.channelOf("", b) {
			entries[i].Replaces = previous
			entries[i].Skips = slices.DeleteFunc(slices.Sorted(slices.Values(older)), func(name string) bool { return name == previous })
			previous = b.Name
		}
		older = append(older, b.Name)
	}
	return entries
}
