package guardserver

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// judgeDeletion lets a CRD go whose objects are all being deleted already.
func (s *server) judgeDeletion(ctx context.Context, crd *versions.CRD) finding.List {
	const examples = 3
	object := release.CRDRef(crd.Name).String()
	count, err := s.count(ctx, crd)
	var names []string
	if count > 0 {
		for stored, listErr := range objects.AllMeta(ctx, s.client, crd) {
			if err = listErr; err != nil || len(names) == examples {
				break
			}
			if stored.DeletionTimestamp == nil {
				names = append(names, objects.Name(stored))
			}
		}
	}
	switch {
	case err != nil:
		klog.FromContext(ctx).Error(err, "Cannot count the objects", "crd", crd.Name)
		return finding.List{removal.CRDHasObjects.On(object, "every %s would be deleted with it", crd.Spec.Names.Kind), unreadable(crd)}
	case len(names) == 0:
		return s.judgeOwned(ctx, crd)
	}
	return finding.List{removal.CRDHasObjects.On(object, "every %s would be deleted with it: %s", crd.Spec.Names.Kind, prose.SomeOf(names, max(count, len(names)))).
		Discreetly("every %s would be deleted with it: %d in all", crd.Spec.Names.Kind, count).
		WithFix("Whatever they own would go too. Keep the CRD, or delete its objects first.")}
}

// judgeOwned finds what the garbage collector would delete with a CRD, however many owners lie between. Roles do not count, since OLM makes some for each CRD.
// Another CRD does not count as an owner that stays, since one command often deletes several.
func (s *server) judgeOwned(ctx context.Context, crd *versions.CRD) finding.List {
	doomed := map[types.UID]bool{crd.UID: true}
	goes := func(owner metav1.OwnerReference) bool { return doomed[owner.UID] }
	stays := func(owner metav1.OwnerReference) bool {
		return !goes(owner) && owner.Kind != "CustomResourceDefinition"
	}
	var lost, unseen []string
	s.client.Forget()
	// The cluster is listed once for each level of owners, so that nothing of it is kept in memory.
	for known := 0; known < len(doomed); {
		known = len(doomed)
		var err error
		unseen, err = objects.EachOwned(ctx, s.client, func(object objects.Owned) {
			if !doomed[object.UID] && slices.ContainsFunc(object.Owners, goes) && !slices.ContainsFunc(object.Owners, stays) {
				if doomed[object.UID] = true; object.Group != rbacv1.GroupName {
					lost = append(lost, object.String())
				}
			}
		})
		if err != nil {
			return finding.List{unjudged(ctx, crd, errBusy)}
		}
	}
	if slices.Sort(lost); len(lost) == 0 && len(unseen) > 0 {
		// A refusal would let one broken operator keep every empty CRD, its own too.
		return finding.List{check.KindsUnlisted.On(release.CRDRef(crd.Name).String(), "whether it owns any %s is not known, since they cannot be listed", prose.Some(unseen, 3)).
			WithFix("If it does, take that owner out of their ownerReferences before they can be listed again.")}
	} else if len(lost) == 0 {
		return nil
	}
	return finding.List{removal.CRDHasObjects.On(release.CRDRef(crd.Name).String(), "what it owns would be deleted with it: %s", prose.Some(lost, 3)).
		Discreetly("what it owns would be deleted with it: %d in all", len(lost)).
		WithFix("Take the CRD out of the ownerReferences of what it owns first. The API server ignores the propagation policy Orphan for a CRD.")}
}
