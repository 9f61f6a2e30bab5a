package plan

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/release"
)

// Cession takes an install out of an object that stays in use. It changes nothing but metadata.
type Cession struct {
	Place
	By *Claimant
	// ToHelm gives the install's fields to Helm.
	ToHelm bool
	// Release, if set, is the Helm release that the object is marked with.
	Release release.ID
}

// Manager returns the field manager of the write. No install's apply undoes what it sets.
func (c *Cession) Manager() string {
	if c.ToHelm {
		return fields.Helm
	}
	return fields.Carrier
}

// Owners returns the managers of a live object, as the install sees them.
func (c *Cession) Owners(live *unstructured.Unstructured) fields.Owners {
	return fields.OwnersOf(live, c.By.FieldManager, fields.History{})
}

// Against returns what an object becomes, or nil if it is missing or stays as it is.
func (c *Cession) Against(live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return nil
	}
	mark, edited := release.MarkOf(live), withOwnMetadata(live)
	switch others := mark.Others(c.By.ID); {
	case !mark.OwnedBy(c.By.ID) && (len(others) > 0 || c.Release.Name == ""):
		return nil
	case len(others) > 0:
		mark.Owners = others
		if !c.IsDataKind() {
			// The last install out would otherwise delete it under the pods that this one leaves running.
			annotate(edited, map[string]string{helmPolicyAnnotation: "keep"})
		}
	default:
		mark = release.Mark{}
		c.bequeath(edited, c.Owners(live))
	}
	mark.Stamp(edited)
	if strays := ownersAmong(live, c.By.managers()); len(strays) > 0 {
		edited.SetOwnerReferences(slices.DeleteFunc(edited.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return slices.ContainsFunc(strays, func(stray metav1.OwnerReference) bool { return stray.UID == owner.UID })
		}))
	}
	if !release.MarkOf(live).OwnedBy(c.By.ID) && reflect.DeepEqual(edited.GetLabels(), live.GetLabels()) && reflect.DeepEqual(edited.GetAnnotations(), live.GetAnnotations()) {
		return nil
	}
	return edited
}

func (c *Cession) bequeath(object *unstructured.Unstructured, owners fields.Owners) {
	switch {
	case c.ToHelm:
		object.SetManagedFields(owners.CededTo(fields.Helm))
	case c.IsCore("Secret") || c.IsCore("ConfigMap") || c.IsDataKind() && !c.IsCRD():
		// With the record gone these values are data, which a later install must not take for its own.
		object.SetManagedFields(owners.Disowned())
	}
	if c.Release.Name != "" {
		labels := map[string]string{}
		maps.Copy(labels, object.GetLabels())
		labels["app.kubernetes.io/managed-by"] = "Helm"
		object.SetLabels(labels)
		annotate(object, release.HelmAnnotations(c.Release))
	}
}

func annotate(object *unstructured.Unstructured, more map[string]string) {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	maps.Copy(annotations, more)
	object.SetAnnotations(annotations)
}
