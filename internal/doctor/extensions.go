package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/resolve"
)

// isExact reports whether a version constraint admits one version only.
func isExact(constraint string) bool {
	_, err := semver.Parse(strings.TrimLeft(strings.TrimSpace(constraint), "=v "))
	return err == nil
}

// setback returns an OLM v1 object's Progressing condition if it tells of a failure, else nil.
func setback(conditions []metav1.Condition) *metav1.Condition {
	c := meta.FindStatusCondition(conditions, "Progressing")
	if c == nil || c.Status != metav1.ConditionFalse && c.Reason != "Retrying" {
		return nil
	}
	return c
}

// catalogsOf returns the catalogs that an extension selects, highest priority first.
func (s *Snapshot) catalogsOf(x *extension) []*clusterCatalog {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(x.Spec.Source.Catalog.Selector, &metav1.LabelSelector{}))
	selected := where(s.clusterCatalogs, func(c *clusterCatalog) bool {
		return err == nil && c.Spec.AvailabilityMode != "Unavailable" && selector.Matches(labels.Set(c.Labels))
	})
	slices.SortStableFunc(selected, func(a, b *clusterCatalog) int { return cmp.Compare(b.Spec.Priority, a.Spec.Priority) })
	return selected
}

func patchExtension(ref release.Ref, catalog fields) Command {
	return patchSpec(ref, fields{"source": fields{"catalog": catalog}})
}

func (e *exam) checkExtensions() {
	for _, x := range e.extensions {
		if x.DeletionTimestamp != nil {
			continue
		}
		wanted, installed := x.Spec.Source.Catalog, x.Status.Install.Bundle.Version
		if installed != "" && !isExact(wanted.Version) {
			e.report(AutomaticUpgrades, x.ref, V1, "%s is upgraded whenever a catalog gains a version that its range (%s) allows", wanted.PackageName, cmp.Or(wanted.Version, "any")).
				fix("To choose each upgrade, pin it to the installed version.").run(patchExtension(x.ref, fields{"version": installed})).namespace = x.Spec.Namespace
		}
		var f *Finding
		if c := setback(x.Status.Conditions); c != nil {
			f = e.report(ExtensionFailing, x.ref, V1, "%s", explained(c.Reason, c.Message)).fix(removeCause).after(x.ref, resolve.UpgradeEdgeMissing)
			e.afterMentioned(f, c.Message)
			if c.Reason == "Blocked" {
				for _, hold := range olm.Holds() {
					f.after(x.ref, hold.Code())
				}
			}
		} else if len(x.Status.Conditions) == 0 && e.overdue(x.CreationTimestamp.Time) {
			f = e.report(ExtensionFailing, x.ref, V1, "no controller has looked at it in %s", e.since(x.CreationTimestamp.Time))
			e.afterControllers(f.fix(startController), "operator-controller-controller-manager", olm.Controller)
		} else {
			continue
		}
		f.look(kubectl("describe", x.ref)).namespace = x.Spec.Namespace
		for _, c := range e.catalogsOf(x) {
			f.after(c.ref, CatalogUnreachable)
		}
		for _, d := range e.deployments {
			if d.Labels[labelV1Owner] == x.Name {
				f.afterWorkload(d.ref)
			}
		}
	}
}
