package lint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/graph"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

func (l *linter) checkDependencies(ctx context.Context, subjects []*subject) error {
	var bundles []*catalog.Bundle
	for _, s := range subjects {
		bundles = append(bundles, s.Bundles...)
	}
	for _, other := range l.With {
		packages, err := packagesOf(ctx, other)
		if err != nil {
			return err
		}
		for _, p := range packages {
			bundles = append(bundles, p.Bundles...)
		}
	}
	supply := resolve.NewSupply(bundles, func(o catalog.Offer) bool { return scheme.Scheme.Recognizes(o.API) })
	for _, s := range subjects {
		s.checkNeeds(supply)
	}
	return nil
}

// checkNeeds reports each need once, at the newest version that has it.
func (s *subject) checkNeeds(supply *resolve.Supply) {
	type unmet struct {
		at       spot
		fix      remedy.Remedy
		versions []string
	}
	byCause := map[string]*unmet{}
	for _, b := range slices.Backward(s.Bundles) {
		for _, p := range b.Properties {
			need, err := supply.Unmet(p)
			cause, fix := "no bundle provides "+need, remedy.Say("Publish it, correct the dependency, or name the catalog that has it with %s.", remedy.With)
			if err != nil {
				cause, fix = "a dependency cannot be read: "+err.Error(), nil
			} else if need == "" {
				continue
			}
			if byCause[cause] == nil {
				byCause[cause] = &unmet{at: s.needSpot(b, p), fix: fix}
			}
			byCause[cause].versions = append(byCause[cause].versions, b.Version.String())
		}
	}
	for cause, u := range byCause {
		s.report(u.at, DependencyUnsatisfiable.On(s.Name, "%s; needed by %s", cause, prose.Some(slices.Compact(u.versions), 5)).WithRemedy(u.fix))
	}
}

// needSpot seeks a need among the lists that can state one. The model keeps no
// place for it, and the lists spell it differently, so it goes by the name needed.
func (s *subject) needSpot(b *catalog.Bundle, p release.Property) spot {
	var value struct{ PackageName, Kind, Label string }
	_ = json.Unmarshal(p.Value, &value) // Then the first of its type is taken.
	word, _ := json.Marshal(cmp.Or(value.PackageName, value.Kind, value.Label, p.Type))
	lists := []spot{spotOf(b.Place, "properties")}
	if !s.isFileBased() {
		lists = []spot{
			{file: path.Join(b.Dir, "metadata", "dependencies.yaml"), path: []any{"dependencies"}},
			{file: path.Join(b.Dir, "metadata", "properties.yaml"), path: []any{"properties"}},
			s.bundleSpot(b, "spec", "customresourcedefinitions", "required"),
			s.bundleSpot(b, "spec", "apiservicedefinitions", "required"),
		}
	}
	for _, list := range lists {
		for i, item := range s.itemsAt(list) {
			isOther := s.isFileBased() && !bytes.Contains(item, []byte(`"`+p.Type+`"`))
			if !isOther && bytes.Contains(item, word) {
				return list.at(i)
			}
		}
	}
	return s.bundleSpot(b)
}

// itemsAt is empty if there is no list at the spot.
func (l *linter) itemsAt(list spot) (items []json.RawMessage) {
	if l.written.FS == nil {
		return nil
	}
	for raw, err := range catalog.Documents(l.written.FS, list.file) {
		if err != nil || raw.Line < list.line {
			continue
		}
		value := json.RawMessage(raw.JSON)
		for _, key := range list.path {
			var fields map[string]json.RawMessage
			_ = json.Unmarshal(value, &fields)
			name, _ := key.(string)
			value = fields[name]
		}
		_ = json.Unmarshal(value, &items)
		break
	}
	return items
}

// owner is the newest bundle of a package that provides a kind, a channel's tip if any does.
type owner struct {
	subject *subject
	bundle  *catalog.Bundle
	isTip   bool
}

func ownersOf(subjects []*subject) map[schema.GroupKind][]owner {
	owners := map[schema.GroupKind][]owner{}
	for _, s := range subjects {
		own := map[schema.GroupKind]owner{}
		for _, b := range s.Bundles {
			isTip := slices.ContainsFunc(s.graph.Channels, func(c *graph.Channel) bool { return c.Tip.Bundle == b })
			for _, offer := range catalog.Offers(b.Properties) {
				if kind := offer.API.GroupKind(); offer.Label == "" && (isTip || !own[kind].isTip) {
					own[kind] = owner{s, b, isTip}
				}
			}
		}
		for kind, o := range own {
			owners[kind] = append(owners[kind], o)
		}
	}
	return owners
}

// checkOwners gives one finding for each set of bundles that have kinds in common.
func (l *linter) checkOwners(subjects []*subject) {
	owners := ownersOf(subjects)
	shared := map[string][]schema.GroupKind{}
	for _, kind := range slices.SortedFunc(maps.Keys(owners), func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) }) {
		var names []string
		for _, o := range owners[kind] {
			names = append(names, o.subject.Name+" "+o.bundle.Version.String())
		}
		if key := strings.Join(names, ", "); len(names) > 1 {
			shared[key] = append(shared[key], kind)
		}
	}
	for names, kinds := range shared {
		texts := make([]string, len(kinds))
		for i, kind := range kinds {
			texts[i] = kind.String()
		}
		all := owners[kinds[0]]
		last := all[len(all)-1]
		f := CRDOwnedTwice.On(last.subject.Name, "these bundles all provide %s: %s", prose.Some(texts, 5), names).
			WithFix("Let one package own each, and the others require it.")
		if len(slices.DeleteFunc(slices.Clone(all), func(o owner) bool { return !o.isTip })) < 2 {
			f = f.As(finding.Note)
		}
		l.report(last.spot(kinds[0]), f)
	}
}

func (o owner) spot(kind schema.GroupKind) spot {
	if c := o.subject.contents[o.bundle.Name]; c != nil && c.dir != "" {
		for name, crd := range c.crds {
			if crd.kind == kind.Kind && strings.HasSuffix(name, "."+kind.Group) {
				return c.crdSpot(crd, "metadata", "name")
			}
		}
	}
	return o.subject.bundleSpot(o.bundle, "spec", "customresourcedefinitions", "owned")
}
