package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// share decides on an object that other installs have. Identical content is shared, of
// two versions that can be ordered the newer wins, and any other difference blocks.
func (c *Claim) share(live *unstructured.Unstructured, was release.Mark) terms {
	others := was.Others(c.By.ID)
	t := terms{sharers: others}
	if !was.OwnedBy(c.By.ID) {
		t.Action, t.Note = Share, "with "+names(others)
	}
	for _, id := range others {
		other, known := c.By.Sharers[id]
		switch {
		case !known:
			t.Lack.Sharers = append(t.Lack.Sharers, id)
		case was.Hash != c.hash:
			c.weigh(&t, live, id, other)
		}
	}
	if t.Findings.Err() == nil {
		return t
	}
	if t.defers = false; t.Findings.Has(OwnedByOther) {
		t.Action, t.Note, t.sharers = Adopt, "from "+names(others), nil
	}
	return t
}

// lostSharers finds in the records who else had an object whose mark is gone, so that a repair does not end their share.
func (c *Claim) lostSharers() terms {
	var t terms
	if !c.By.deployed || c.Exclusive || !slices.Contains(c.By.had, c.Ref) {
		return t
	}
	t.Lack.Inventories = c.By.Inventories == nil
	for _, id := range c.By.Inventories[c.Ref] {
		switch other := c.By.Sharers[id]; {
		case !other.Read:
			t.Lack.Sharers = append(t.Lack.Sharers, id)
		case len(other.Manifests[c.Ref]) == 0:
		case other.Info.Package == c.By.Package || c.IsNamespace() ||
			len(disagreement(c.given, other.Manifests[c.Ref][0], c.By.Origin.Format, other.Info.Origin.Format)) == 0:
			t.sharers = append(t.sharers, id)
		}
	}
	return t
}

// weigh adds to the terms what follows from one sharer, when the object is not as this install last applied it.
func (c *Claim) weigh(t *terms, live *unstructured.Unstructured, id release.ID, other Sharer) {
	pkg := release.MarkOf(live).Package
	if other.Info != nil {
		pkg = other.Info.Package
	}
	keep := func(format string, args ...any) {
		t.defers = true
		t.Findings = append(t.Findings, SharedObjectKept.On(c.String(), "left as it is: %s shares it"+format, append([]any{id}, args...)...))
	}
	order, ordered := c.order(live, pkg, other.Info)
	switch {
	case ordered && other.Info == nil:
		keep(", at a version that is not on record here")
	case ordered && order > 0:
		keep(" and is newer (%s)", other.Info.Version)
	case ordered && order < 0:
	case ordered && c.By.Origin.Format == release.FormatIstio:
		// Its revisions differ in what they all share, and as with istioctl the last change wins.
		if !c.By.Revised {
			keep(" and changed it last")
		}
	case other.Info != nil && !other.Read:
		t.Lack.Sharers = append(t.Lack.Sharers, id)
	case other.Manifests == nil:
		t.Findings = append(t.Findings, c.differs(id, pkg, nil))
	case len(other.Manifests[c.Ref]) > 0:
		theirs := other.Manifests[c.Ref][0]
		if differences := disagreement(c.given, theirs, c.By.Origin.Format, other.Info.Origin.Format); len(differences) > 0 {
			t.Findings = append(t.Findings, c.differs(id, pkg, differences))
		} else if hashOf(theirs) != hashOf(c.given) || !c.By.Revised {
			t.defers = true
		}
	}
}

// order compares a sharer's version of the object with this install's, and is positive if that is newer.
func (c *Claim) order(live *unstructured.Unstructured, pkg string, other *release.Info) (order int, ordered bool) {
	format := c.By.Origin.Format
	switch {
	case pkg != c.By.Package:
		// Two operators cannot run one API, but many charts ship the CRDs of a third project, which says their version.
		if !c.IsCRD() || other == nil || format == release.FormatBundle || other.Origin.Format == release.FormatBundle {
			return 0, false
		}
		order = compareDeclared(live.GetAnnotations(), c.given.GetAnnotations())
		return order, order != 0
	case !c.IsCRD() && format != release.FormatIstio && (format != release.FormatBundle || other != nil && redirects(live, c.given, other.Namespace)):
		return 0, false
	case other == nil:
		return 0, true
	}
	return compareVersions(other.Version, c.By.Version), true
}

// redirects reports whether a manifest takes from a namespace the rights or the calls that a live object gives it.
func redirects(live, manifest *unstructured.Unstructured, namespace string) bool {
	return slices.ContainsFunc([]string{"subjects", "webhooks", "spec"}, func(part string) bool {
		return namesNamespace(live.Object[part], namespace) && !namesNamespace(manifest.Object[part], namespace)
	})
}

func namesNamespace(value any, namespace string) bool {
	inner := func(child any) bool { return namesNamespace(child, namespace) }
	switch value := value.(type) {
	case map[string]any:
		return value["namespace"] == namespace || slices.ContainsFunc(slices.Collect(maps.Values(value)), inner)
	case []any:
		return slices.ContainsFunc(value, inner)
	}
	return false
}

// compareDeclared orders two CRDs by an annotation such as gateway.networking.k8s.io/bundle-version.
func compareDeclared(a, b map[string]string) int {
	for _, key := range slices.Sorted(maps.Keys(a)) {
		if strings.HasSuffix(key, "version") && !strings.HasPrefix(key, "controller-gen.") && !strings.HasPrefix(key, "app.kubernetes.io/") {
			if order := compareVersions(a[key], b[key]); order != 0 {
				return order
			}
		}
	}
	return 0
}

// compareVersions counts versions that cannot be ordered as equal.
func compareVersions(a, b string) int {
	left, errA := semver.NewVersion(a)
	right, errB := semver.NewVersion(b)
	if errA != nil || errB != nil {
		return 0
	}
	return left.Compare(right)
}

// disagreement returns the fields in which two installs want different things of one object. On a CRD and in a
// bundle, labels and annotations say who installed it. Either install's conversion webhook serves a CRD.
func disagreement(a, b *unstructured.Unstructured, formatA, formatB release.Format) []string {
	isCRD := release.RefOf(a).IsCRD()
	var paths []string
	for _, difference := range fields.Diff(a, b) {
		switch path := difference.Path; {
		case strings.HasPrefix(path, "metadata") && (isCRD || formatA == release.FormatBundle && formatB == release.FormatBundle):
		case isCRD && strings.HasPrefix(path, "spec.conversion.webhook.clientConfig"):
		default:
			paths = append(paths, path)
		}
	}
	return paths
}

// differs is the finding for an object of which another install wants something else.
func (c *Claim) differs(other release.ID, pkg string, paths []string) finding.Finding {
	where := ""
	if len(paths) > 0 {
		where = " in " + prose.Some(paths, 3)
	}
	if pkg != c.By.Package {
		owner := cmp.Or(c.By.Sharers[other].Info, &release.Info{ID: other})
		return OwnedByOther.On(c.String(), "belongs to package %s, installed as %s, which wants other content%s", pkg, other, where).
			WithFix("Give one of the two another name, or uninstall the other first: %s", owner.UninstallCommand())
	}
	return SharedObjectDiffers.On(c.String(), "%s has it too, and wants other content%s", other, where).
		WithFix("If you meant that install, give its name and namespace. For a second one, choose names that do not clash.").Or("To change it for both, add %s, and change the other next.", SharedObjectDiffers.Allow(""))
}

// Clashes returns a finding for each object of which two packages of one run want different things.
func Clashes(plans []*Plan) finding.List {
	var found finding.List
	wanted := map[release.Ref]*Claim{}
	for _, p := range plans {
		for _, c := range p.claims {
			first := wanted[c.Ref]
			if first == nil || c.IsNamespace() {
				wanted[c.Ref] = c
			} else if first.By.Package != p.Package && len(disagreement(first.given, c.given, first.By.Origin.Format, c.By.Origin.Format)) > 0 {
				found = append(found, OwnedByOther.On(c.String(), "both %s and %s have it, with different content", first.By.Package, p.Package).
					WithFix("Choose versions that do not overlap.").Or("Or let the later have it with %s.", OwnedByOther.Allow("")))
			}
		}
	}
	return found
}
