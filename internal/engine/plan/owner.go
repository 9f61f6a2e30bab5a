package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/release"
)

// Owner is an object whose deletion takes an install's objects with it. It is
// never recorded: a UID outlives neither its object nor a restore of the cluster.
type Owner struct {
	metav1.OwnerReference
	// Namespace is empty for a cluster-scoped owner. Any other owns only what is in its namespace.
	Namespace string
}

func formerDrivers(r *record.Record, present *release.Driver) []release.Ref {
	var former []release.Ref
	for _, revision := range r.Revisions {
		if driver := revision.Info.Driver; driver != nil && (present == nil || driver.Ref != present.Ref) {
			former = append(former, driver.Ref)
		}
	}
	return former
}

// Under returns the claim with the CRD that is to own the object, which may be nil.
func (c *Claim) Under(crd *unstructured.Unstructured) *Claim {
	if crd == nil {
		return c
	}
	owned := *c
	owned.crd = &metav1.OwnerReference{APIVersion: crd.GetAPIVersion(), Kind: crd.GetKind(), Name: crd.GetName(), UID: crd.GetUID()}
	return &owned
}

// owner is nil for an object that must outlive the install, or that another install shares.
func (c *Claim) owner(mark release.Mark) *metav1.OwnerReference {
	owner := c.By.Options.Owner
	if c.crd != nil || owner == nil || c.Keep || c.HoldsData() || len(mark.Holders) > 1 || cmp.Or(owner.Namespace, c.Namespace) != c.Namespace {
		return c.crd
	}
	return &owner.OwnerReference
}

// rightlyOwned is false if the object lacks its owner, or has one that should no longer take it along.
func (c *Claim) rightlyOwned(live *unstructured.Unstructured, mark release.Mark) bool {
	owners := live.GetOwnerReferences()
	if wanted := c.owner(mark); wanted != nil {
		return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == wanted.UID })
	}
	return !c.By.Revised || !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(c.By.former, func(driver release.Ref) bool { return driver.Kind == owner.Kind && driver.Name == owner.Name })
	})
}
