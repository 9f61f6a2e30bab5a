package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
)

// ownerOf returns where a manifest's owner would be, if its kind is served.
func ownerOf(cluster *release.Cluster, manifest *unstructured.Unstructured, owner metav1.OwnerReference) []Place {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	ref := release.Ref{Group: kind.Group, Kind: kind.Kind, Name: owner.Name}
	api, _ := cluster.Find(kind)
	if api.Namespaced {
		ref.Namespace = manifest.GetNamespace()
	}
	if ref.Name == "" || api.Namespaced && ref.Namespace == "" {
		return nil
	}
	return Locate(cluster, ref)
}

// accountOf returns the account whose token a Secret is.
func accountOf(manifest *unstructured.Unstructured) (release.Ref, bool) {
	ref := release.Ref{Kind: "ServiceAccount", Namespace: manifest.GetNamespace(), Name: manifest.GetAnnotations()[corev1.ServiceAccountNameKey]}
	return ref, ref.Name != "" && release.RefOf(manifest).IsCore("Secret") && text(manifest, "type") == string(corev1.SecretTypeServiceAccountToken)
}

// ownersOf returns the objects without which the cluster deletes a manifest's object at once.
func ownersOf(cluster *release.Cluster, manifest *unstructured.Unstructured) []Place {
	var places []Place
	for _, owner := range manifest.GetOwnerReferences() {
		places = append(places, ownerOf(cluster, manifest, owner)...)
	}
	if account, isToken := accountOf(manifest); isToken {
		places = append(places, Locate(cluster, account)...)
	}
	return places
}

// withoutMissingOwners takes from a manifest the owners that this cluster does not have, as in an export from another.
func (d *Draft) withoutMissingOwners(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	owners := manifest.GetOwnerReferences()
	existing := slices.DeleteFunc(slices.Clone(owners), func(owner metav1.OwnerReference) bool {
		return owner.UID != "" && !slices.ContainsFunc(ownerOf(d.state.Cluster, manifest, owner), func(at Place) bool {
			return d.state.Live[at.Ref] != nil && d.state.Live[at.Ref].GetUID() == owner.UID
		})
	})
	if len(existing) == len(owners) {
		return manifest
	}
	d.note(ChangeIgnored.On(release.RefOf(manifest).String(), "an owner in metadata.ownerReferences does not exist, and is left out: the garbage collector would delete the object").
		WithFix("Take it out of the source."))
	manifest = withOwnMetadata(manifest)
	if manifest.SetOwnerReferences(existing); len(existing) == 0 {
		manifest.SetOwnerReferences(nil)
	}
	return manifest
}

// checkTokens blocks on a token whose account does not exist, since Kubernetes would delete it.
func (d *Draft) checkTokens() {
	for o := range d.objects {
		// Each namespace gets a default account.
		if account, isToken := accountOf(o.Manifest); isToken && account.Name != "default" && d.state.Live[account] == nil && d.find(account) == nil {
			d.note(ObjectMalformed.On(o.String(), "it is the token of %s, which does not exist, so Kubernetes would delete it", account).
				WithFix("Add the account to the source, or correct the annotation %s.", corev1.ServiceAccountNameKey))
		}
	}
}
