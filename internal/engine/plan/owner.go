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

func formerManagers(r *record.Record, present *release.Manager) []release.Ref {
	var former []release.Ref
	for _, revision := range r.Revisions {
		if manager := revision.Info.Manager; manager != nil && (present == nil || manager.Ref != present.Ref) {
			former = append(former, manager.Ref)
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

// owner is nil for an object that must outlive the install, or that another install shares. live may be nil.
func (c *Claim) owner(live *unstructured.Unstructured, mark release.Mark) *metav1.OwnerReference {
	owner := c.By.Options.Owner
	if c.crd != nil || owner == nil || c.Keep || c.IsDataKind() || c.servesOthers(live, mark) || cmp.Or(owner.Namespace, c.Namespace) != c.Namespace {
		return c.crd
	}
	return &owner.OwnerReference
}

// servesOthers reports whether another install shares the object, or it is a Secret with others' values.
func (c *Claim) servesOthers(live *unstructured.Unstructured, mark release.Mark) bool {
	return len(mark.Owners) > 1 || live != nil && c.IsCore("Secret") && !c.issued && len(secretValues(live, c.Owners(live))) > 0
}

func (c *Claim) hasItsOwner(live *unstructured.Unstructured, mark release.Mark) bool {
	wanted := c.owner(live, mark)
	return wanted == nil || slices.ContainsFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == wanted.UID })
}

// strayOwners returns the object's owner references to past and present managers whose deletion should no longer delete it.
func (c *Claim) strayOwners(live *unstructured.Unstructured, mark release.Mark) []metav1.OwnerReference {
	if len(live.GetOwnerReferences()) == 0 || c.By.AsFound {
		return nil
	}
	var managers []release.Ref
	if c.By.Revised {
		managers = slices.Clone(c.By.former)
	}
	if c.servesOthers(live, mark) {
		managers = c.By.managers()
		for _, id := range mark.Others(c.By.ID) {
			if info := c.By.Sharers[id].Info; info != nil && info.Manager != nil {
				managers = append(managers, info.Manager.Ref)
			}
		}
	}
	return ownersAmong(live, managers)
}

// managers returns the objects that drive the install, or did.
func (by *Claimant) managers() []release.Ref {
	if by.Manager == nil {
		return slices.Clone(by.former)
	}
	return append(slices.Clone(by.former), by.Manager.Ref)
}

func ownersAmong(live *unstructured.Unstructured, managers []release.Ref) []metav1.OwnerReference {
	return slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return !slices.ContainsFunc(managers, func(manager release.Ref) bool { return manager.Kind == owner.Kind && manager.Name == owner.Name })
	})
}
