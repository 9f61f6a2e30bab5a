package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

// Converter converts manifests by some CRDs. It is safe for concurrent use.
type Converter struct {
	// Only, if it is set, picks the versions to convert from.
	Only func(version string) bool
	// Live, if it is set, returns the stored object of a manifest, or nil. A default then gives way to what someone has set there.
	Live func(context.Context, release.Ref) (map[string]any, error)
	// ClientSide means that the next apply removes whatever the manifest has and its successor lacks, so a default gives way to any stored value.
	ClientSide bool
	// HasFolder, if it is set, reports whether the work tree is the source that a GitOps tool names, by its name or URL, and has a folder.
	HasFolder func(source, path string) bool

	kinds  []*kind
	groups []string
	rules  rules.Set
	to     string
}

// kind is a CRD, whose schemas are compiled when they are first needed.
type kind struct {
	crd     *versions.CRD
	provers map[string]func() (*check.Prover, error)
	oldForm func() *oldForm
}

// New returns a converter. With no version to, each kind goes to the one that its rules name, or else to its storage version.
func New(crds []*versions.CRD, set rules.Set, to string) *Converter {
	c := &Converter{rules: set, to: to}
	for _, crd := range crds {
		k := &kind{crd: crd, provers: map[string]func() (*check.Prover, error){}}
		for _, name := range versions.Names(crd) {
			k.provers[name] = sync.OnceValues(func() (*check.Prover, error) { return check.NewProver(crd, name) })
		}
		k.oldForm = sync.OnceValue(func() *oldForm { return c.oldFormOf(k) })
		if c.kinds = append(c.kinds, k); !slices.Contains(c.groups, crd.Spec.Group) {
			c.groups = append(c.groups, crd.Spec.Group)
		}
	}
	return c
}

// kindsOf returns the kinds with a group and a name. Either may be empty, for any.
func (c *Converter) kindsOf(group, name string) []*kind {
	var found []*kind
	for _, k := range c.kinds {
		if spec := &k.crd.Spec; cmp.Or(group, spec.Group) == spec.Group && cmp.Or(name, spec.Names.Kind) == spec.Names.Kind {
			found = append(found, k)
		}
	}
	return found
}

// having returns those of some kinds whose CRDs have a version, or all if none has it any more.
func having(kinds []*kind, version string) []*kind {
	if some := slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return versions.Find(k.crd, version) == nil }); len(some) > 0 {
		return some
	}
	return kinds
}

// kindOf returns nil unless a value is a map with the apiVersion and the kind of one of the CRDs.
func (c *Converter) kindOf(value any) (_ *kind, version string) {
	gvk := schema.FromAPIVersionAndKind(textAt(value, "apiVersion"), textAt(value, "kind"))
	if found := c.kindsOf(gvk.Group, gvk.Kind); gvk.Group != "" && gvk.Kind != "" && len(found) > 0 {
		return found[0], gvk.Version
	}
	return nil, ""
}

func textAt(value any, path ...any) string {
	found, _ := rules.Path(path).In(value)
	text, _ := found.(string)
	return text
}

// destination returns the version that a kind goes to from another, and its rules. It is empty if the kind stays where it is.
// An empty from stands for any version.
func (c *Converter) destination(k *kind, from string) (string, *rules.Conversion) {
	to := c.to
	if to == "" {
		to = versions.Readable(k.crd)
		for _, served := range versions.Served(k.crd) {
			if c.rules.Find(KindOf(k.crd), from, served) != nil && (c.rules.Find(KindOf(k.crd), from, to) == nil || versions.Newest([]string{served, to}) == served) {
				to = served
			}
		}
	}
	found := c.rules.Find(KindOf(k.crd), from, to)
	// Nobody who names no version means to go back to an older one.
	goesBack := c.to == "" && from != "" && versions.Newest([]string{from, to}) == from
	if !versions.Serves(k.crd, to) || strings.ContainsAny(from, "${") || found == nil && (from == to || goesBack) || c.Only != nil && !c.Only(from) {
		return "", nil
	}
	return to, found
}

// routeOf reports false if a kind stays where it is.
func (c *Converter) routeOf(k *kind, from string) (route, bool, error) {
	if versions.ConvertingFrom(k.crd) != "" {
		return route{}, false, remedy.Add(fmt.Errorf("the objects of %s are being converted, so its schema proves nothing for now", k.crd.Name),
			"Finish that run first, or pass %s.", remedy.CRDs.Is("SOURCE"))
	}
	to, found := c.destination(k, from)
	if to == "" {
		return route{}, false, nil
	}
	target, err := k.provers[to]()
	return route{from: from, to: to, rules: found, target: target}, err == nil, err
}

// mayConcern spares parsing a text that names no CRD, and no target of kustomize.
func (c *Converter) mayConcern(text string) bool {
	has := func(word string) bool { return strings.Contains(text, word) }
	return slices.ContainsFunc(c.groups, has) || has("target") && has("kind") || has("components") ||
		slices.ContainsFunc(c.kinds, func(k *kind) bool { return has(k.crd.Spec.Names.Kind) })
}

// Misspelt is the function of that name, for the rules whose two versions the CRDs have.
func (c *Converter) Misspelt() (found finding.List) {
	for _, conversion := range c.rules {
		for _, k := range c.kindsOf(conversion.Group, conversion.Kind) {
			if k.provers[conversion.From] == nil || k.provers[conversion.To] == nil || conversion.From == conversion.To || len(conversion.Subjects()) == 0 {
				continue
			}
			from, errFrom := k.provers[conversion.From]()
			if to, err := k.provers[conversion.To](); cmp.Or(errFrom, err) == nil {
				found = append(found, Misspelt(conversion, from, to)...)
			}
		}
	}
	return found
}

// Unchecked warns of each kind whose own webhook may do more between two versions than has been done to some objects.
func (c *Converter) Unchecked(converted []Object) (found finding.List) {
	seen := map[[3]string]bool{}
	for _, o := range converted {
		key := [3]string{o.Group + "/" + o.Kind, o.From, o.To}
		if seen[key] || o.ByRules || o.Reference {
			continue
		}
		seen[key] = true
		for _, k := range c.kindsOf(o.Group, o.Kind) {
			if versions.HasWebhook(k.crd) && !check.SameSchema(k.crd, o.From, k.crd, o.To) {
				found = append(found, check.ConversionUnchecked.On(release.CRDRef(k.crd.Name).String(), "its webhook may do more between %s and %s than change the version, and only the schema is checked", o.From, o.To).
					As(finding.Warning).WithFix("Compare a manifest with what the cluster shows in %s, and give %s any difference.", o.To, remedy.Rules))
			}
		}
	}
	return found
}
