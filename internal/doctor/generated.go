package doctor

import (
	"strings"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/remedy"
)

// checkRepeats leaves the key that had the value first out of its command, since a volume may depend on that one.
func (e *exam) checkRepeats(i *install) {
	for _, group := range i.repeats {
		var keys []string
		rotate := davit("upgrade", i.Install)
		// Without it, an upgrade would also move to the newest version.
		if info := i.latest.Info; info.Origin.Format == release.FormatChart && info.Origin.Digest != "" && info.Origin.Range != info.Version {
			rotate = rotate.with(remedy.Version.Is(info.Version))
		}
		for _, place := range group {
			key, _ := generated.KeyOf(place.Path)
			name := release.Ref{Kind: place.Object.Kind, Name: place.Object.Name}
			if place.Object.Namespace != i.Install.Namespace {
				name = place.Object
			}
			keys = append(keys, name.String()+":"+key)
		}
		for _, key := range keys[1:] {
			rotate = rotate.with(remedy.Regenerate.Is(key))
		}
		e.report(GeneratedValueRepeated, group[len(group)-1].Object, "", "%s of %s have the same generated value", strings.Join(keys, " and "), i.Install).
			fix("Generate the later ones again, and change them wherever an application has stored them. If the first is a password that others may now know, add %s.", remedy.Regenerate.Is(keys[0])).
			run(rotate)
	}
}
