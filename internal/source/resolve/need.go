package resolve

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const maxConstraintBytes = 128 << 10

// needKind is in the order in which a bundle's needs are met. Packages come
// first because they cost least to look up, and often bring the APIs with them.
type needKind int

const (
	needPackage needKind = iota
	needOffer
	needAll
	needAny
	needNone
	needRule
)

// need is a test that one bundle of an install's world must pass.
type need struct {
	kind     needKind
	pkg      string
	versions string
	inRange  semver.Range
	offer    catalog.Offer
	parts    []*need
	rule     *rule
	// message is the publisher's word on a failure.
	message string
}

func (n *need) metBy(b *node) bool {
	passes := func(part *need) bool { return part.metBy(b) }
	switch n.kind {
	case needPackage:
		return b.Package == n.pkg && n.inRange(b.Version)
	case needOffer:
		return slices.Contains(b.offers, n.offer)
	case needAll:
		return !slices.ContainsFunc(n.parts, func(part *need) bool { return !passes(part) })
	case needAny:
		return slices.ContainsFunc(n.parts, passes)
	case needNone:
		return !slices.ContainsFunc(n.parts, passes)
	default:
		return n.rule.satisfiedBy(b)
	}
}

// metByAPIs reports whether served APIs are enough, whoever installed them.
func (n *need) metByAPIs(served func(catalog.Offer) bool) bool {
	switch n.kind {
	case needOffer:
		return n.offer.Label == "" && served(n.offer)
	case needAll:
		return !slices.ContainsFunc(n.parts, func(part *need) bool { return !part.metByAPIs(served) })
	case needAny:
		return slices.ContainsFunc(n.parts, func(part *need) bool { return part.metByAPIs(served) })
	default:
		return false
	}
}

// leads returns package and offer needs of which whatever meets n meets one.
// It returns nil if a bundle of any package might meet n.
func (n *need) leads() []*need {
	var leads []*need
	switch n.kind {
	case needPackage, needOffer:
		leads = []*need{n}
	case needAll:
		for _, part := range n.parts {
			if leads = part.leads(); leads != nil {
				break
			}
		}
	case needAny:
		for _, part := range n.parts {
			more := part.leads()
			if more == nil {
				return nil
			}
			leads = append(leads, more...)
		}
	default:
	}
	return leads
}

func (n *need) String() string {
	parts := make([]string, len(n.parts))
	for i, part := range n.parts {
		parts[i] = part.String()
	}
	switch n.kind {
	case needPackage:
		return strings.TrimSpace(n.pkg + " " + n.versions)
	case needOffer:
		return "the " + n.offer.String()
	case needAll:
		return "one bundle that matches all of [" + strings.Join(parts, "; ") + "]"
	case needAny:
		return "one of [" + strings.Join(parts, "; ") + "]"
	case needNone:
		return "a bundle that matches none of [" + strings.Join(parts, "; ") + "]"
	default:
		return "a bundle for which `" + n.rule.text + "` holds"
	}
}

// needSpec is the value of any property that states a need.
type needSpec struct {
	PackageName, VersionRange string
	Group, Version, Kind      string
	Label                     string

	FailureMessage string
	Package, GVK   *needSpec
	Cel            *struct{ Rule string }
	All, Any, Not  *struct{ Constraints []needSpec }
}

// parseNeed returns nil for a property that states no need.
func parseNeed(p release.Property) (*need, error) {
	var build func(*needSpec) (*need, error)
	switch p.Type {
	case catalog.PropertyPackageRequired:
		build = (*needSpec).packageNeed
	case catalog.PropertyGVKRequired:
		build = (*needSpec).apiNeed
	case catalog.PropertyLabelRequired:
		build = (*needSpec).labelNeed
	case catalog.PropertyConstraint:
		build = (*needSpec).constraint
	default:
		return nil, nil
	}
	if len(p.Value) > maxConstraintBytes {
		return nil, fmt.Errorf("%s is larger than %d KiB", p.Type, maxConstraintBytes>>10)
	}
	var spec needSpec
	if err := json.Unmarshal(p.Value, &spec); err != nil {
		return nil, fmt.Errorf("%s: %w", p.Type, err)
	}
	n, err := build(&spec)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.Type, err)
	}
	return n, nil
}

func (s *needSpec) packageNeed() (*need, error) {
	if s.PackageName == "" {
		return nil, errors.New("packageName is missing")
	}
	inRange, err := catalog.ParseRange(cmp.Or(s.VersionRange, ">=0.0.0-0"))
	if err != nil {
		return nil, fmt.Errorf("package %s: %w", s.PackageName, err)
	}
	return &need{kind: needPackage, pkg: s.PackageName, versions: s.VersionRange, inRange: inRange}, nil
}

func (s *needSpec) apiNeed() (*need, error) {
	if s.Kind == "" || s.Version == "" {
		return nil, errors.New("kind or version is missing")
	}
	api := schema.GroupVersionKind{Group: s.Group, Version: s.Version, Kind: s.Kind}
	return &need{kind: needOffer, offer: catalog.Offer{API: api}}, nil
}

func (s *needSpec) labelNeed() (*need, error) {
	if s.Label == "" {
		return nil, errors.New("label is missing")
	}
	return &need{kind: needOffer, offer: catalog.Offer{Label: s.Label}}, nil
}

func (s *needSpec) constraint() (n *need, err error) {
	switch {
	case s.Package != nil:
		n, err = s.Package.packageNeed()
	case s.GVK != nil:
		n, err = s.GVK.apiNeed()
	case s.Cel != nil:
		n = &need{kind: needRule}
		n.rule, err = compileRule(s.Cel.Rule)
	case s.All != nil:
		n, err = compound(needAll, s.All.Constraints)
	case s.Any != nil:
		n, err = compound(needAny, s.Any.Constraints)
	case s.Not != nil:
		n, err = compound(needNone, s.Not.Constraints)
	default:
		err = errors.New("it has none of gvk, package, cel, all, any and not")
	}
	if err != nil {
		return nil, err
	}
	n.message = s.FailureMessage
	return n, nil
}

func compound(kind needKind, specs []needSpec) (*need, error) {
	n := &need{kind: kind}
	for i := range specs {
		part, err := specs[i].constraint()
		if err != nil {
			return nil, err
		}
		n.parts = append(n.parts, part)
	}
	return n, nil
}
