package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// Found is an install that upstream OLM made, as davit's controller will see it. It does no I/O.
type Found struct {
	ID release.ID
	// CSV is the newest of its chain, and Subscription may be nil.
	CSV          *v1alpha1.ClusterServiceVersion
	Subscription *v1alpha1.Subscription
	// Account is nil unless its group is scoped.
	Account *release.ID
	// Unrest is why the controller would change the install. It is empty for an operator at rest.
	Unrest string
	// Replaces is the CSV that has yet to give way to this one, if there is one.
	Replaces string

	csvs     []*csv
	operator *Operator
}

// Survey sorts upstream's CSVs, which must not be copies, into installs. Those at rest come first.
func Survey(namespaces []*corev1.Namespace, groups []*group, csvs []*csv, subs []*subscription) []*Found {
	slices.SortFunc(subs, ByAge)
	for _, c := range csvs {
		if i := slices.IndexFunc(subs, func(sub *subscription) bool {
			return sub.Namespace == c.Namespace && (sub.Status.InstalledCSV == c.Name || sub.Status.CurrentCSV == c.Name)
		}); i >= 0 {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, InstallAnnotation, subs[i].Spec.Package)
		}
	}
	w := NewSnapshot(namespaces, groups, csvs)
	var all []*Found
	for _, c := range w.CSVs {
		if id := w.InstallOf(c); !slices.ContainsFunc(all, func(f *Found) bool { return f.ID == id }) {
			all = append(all, w.found(id, subs))
		}
	}
	slices.SortStableFunc(all, func(a, b *Found) int { return cmp.Compare(min(len(a.Unrest), 1), min(len(b.Unrest), 1)) })
	return all
}

func (w *Snapshot) found(id release.ID, subs []*subscription) *Found {
	living, leaving := w.CSVsOf(id)
	chain, rivals := ChainOf(append(living, leaving...), "")
	c, s := chain[len(chain)-1], w.ScopeIn(id.Namespace)
	f := &Found{ID: id, CSV: c, Account: s.Account(), csvs: append(chain, rivals...), operator: &Operator{ID: id, CSV: c, Scope: s}}
	if i := slices.IndexFunc(subs, func(sub *subscription) bool { return InstallFor(sub) == id }); i >= 0 {
		f.Subscription, f.operator.Subscription = subs[i], subs[i]
		f.operator.Choice = &Choice{CSV: c.Name, Channel: subs[i].Spec.Channel, Catalog: release.ID{Namespace: subs[i].Spec.CatalogSourceNamespace, Name: subs[i].Spec.CatalogSource}}
	} else if c.Annotations[PropertiesAnnotation] != "" {
		// Its Subscription is gone, and its roles and CRDs still came with a bundle.
		f.operator.Choice = &Choice{CSV: c.Name}
	}
	switch trouble := cmp.Or(w.Exclusion(c), Malformed(c)); {
	case c.Status.Phase != v1alpha1.CSVPhaseSucceeded:
		f.Unrest = fmt.Sprintf("%s is %s (%s), and davit would install it", c.Name, cmp.Or(c.Status.Phase, "new"), cmp.Or(c.Status.Reason, "no reason given"))
	case trouble != nil:
		f.Unrest = fmt.Sprintf("davit would fail %s: %s", c.Name, trouble.Message)
	}
	if len(chain) > 1 {
		f.Replaces = chain[0].Name
	}
	return f
}

// Annotations returns the annotations that make the controller keep the CSV as it was found.
func (f *Found) Annotations() map[string]string {
	return map[string]string{InstallAnnotation: f.ID.Name, olm.AsFoundAnnotation: AsFoundAt(f.CSV)}
}

// Has reports whether upstream made an object for the install.
func (f *Found) Has(ref release.Ref, object metav1.Object) bool {
	labels, byHand := object.GetLabels(), f.operator.Choice == nil
	if crd := cmp.Or(crdOwning(ref, object), ref.Name); ref.IsCRD() || crd != ref.Name {
		return !byHand && f.CSV.OwnsCRD(crd) && (!ref.IsCRD() || f.cameWith(object))
	}
	if byHand && (ref.Kind == "ServiceAccount" || ref.Group == rbacv1.GroupName && !f.isServerRole(ref)) {
		// Whoever applied the CSV made these, and the controller would prune them.
		return false
	}
	return slices.ContainsFunc(f.csvs, func(c *csv) bool {
		// A role in a target namespace belongs to the copy of the CSV there.
		labelled := labels[bundle.LabelOwner] == c.Name && labels[bundle.LabelOwnerKind] == kindCSV &&
			cmp.Or(labels[v1alpha1.CopiedLabelKey], labels[bundle.LabelOwnerNamespace]) == c.Namespace
		return labelled || ref.Namespace == c.Namespace && (OwnedBy(object, c.UID) || ofCondition(object, c))
	})
}

// ofCondition is true of the Role and binding that let an operator write its OperatorCondition.
func ofCondition(object metav1.Object, c *csv) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.Kind == "OperatorCondition" && o.Name == c.Name })
}

func (f *Found) isServerRole(ref release.Ref) bool {
	return ref.Name == f.CSV.Name || slices.ContainsFunc([]string{"-service-cert", "-service-auth-reader", "-service-system:auth-delegator"},
		func(suffix string) bool { return strings.HasSuffix(ref.Name, suffix) })
}

// cameWith does not take a tenant's word that a CRD is its own: an InstallPlan must have written it.
func (f *Found) cameWith(crd metav1.Object) bool {
	for key, value := range crd.GetAnnotations() {
		if strings.HasPrefix(key, "operatorframework.io/installed-alongside-") &&
			slices.ContainsFunc(f.csvs, func(c *csv) bool { return value == c.Namespace+"/"+c.Name }) {
			return true
		}
	}
	return f.Account == nil
}

// crdOwning names the CRD whose per-API role an object is, if it is one. Upstream spells that owner's kind in lower case.
func crdOwning(ref release.Ref, object metav1.Object) string {
	for _, owner := range object.GetOwnerReferences() {
		if ref.Kind == "ClusterRole" && strings.EqualFold(owner.Kind, "CustomResourceDefinition") && strings.HasPrefix(ref.Name, owner.Name+"-") {
			return owner.Name
		}
	}
	return ""
}

// Releases returns the install as it is, given its objects, and as the controller would render it.
// rendered is nil if the CSV is not a member of a group.
func (f *Found) Releases(objects []release.Object) (found, rendered *release.Release, err error) {
	o, in := f.operator, Inputs{}
	if o.Subscription != nil {
		in.Config = o.Config()
	}
	for i := range objects {
		object := &objects[i]
		ref := release.RefOf(object.Manifest)
		object.Privileged = ref.Namespace != f.ID.Namespace && !object.Late || ref.Group == rbacv1.GroupName && ref.Name == f.CSV.Name
		for _, owned := range f.CSV.Spec.CustomResourceDefinitions.Owned {
			if ref.Kind == "ClusterRole" && strings.HasPrefix(ref.Name, owned.Name+"-") {
				object.Keep, object.CollectedWith = true, owned.Name
			}
		}
		if o.Choice != nil && object.CollectedWith == "" && f.isShipped(ref, object.Manifest) {
			in.Shipped = append(in.Shipped, object.Manifest)
		}
	}
	found = &release.Release{Info: InfoOf(f.ID, f.CSV, declaredProperties(f.CSV), o.Scope, o.Choice), Components: []release.Component{{Name: f.ID.Name, Objects: objects}}}
	found.Origin.Format, found.Manager, found.AsFound = release.FormatBundle, o.Manager(), true
	if found.Inputs, err = in.encode(); err != nil || o.Scope.Problem != nil {
		return found, nil, err
	}
	rendered, _, err = o.Render(in)
	return found, rendered, err
}

// isShipped tells a bundle's own objects from those that are rendered from its CSV.
func (f *Found) isShipped(ref release.Ref, object *unstructured.Unstructured) bool {
	switch {
	case ref.Group == rbacv1.GroupName:
		// Before there was a label, a generated name began with the CSV's.
		return object.GetLabels()[bundle.LabelPermissionsHash] == "" && !f.isServerRole(ref) &&
			!slices.ContainsFunc(f.csvs, func(c *csv) bool { return strings.HasPrefix(ref.Name, c.Name) })
	case ref.Kind == "ServiceAccount":
		return !slices.Contains((&bundle.Metadata{CSV: f.CSV}).Accounts(), ref.Name)
	case ref.Kind == "Secret":
		return object.GetAnnotations()["olmcahash"] == ""
	}
	return bundle.Supports(ref.Kind)
}

// AsFoundAt is the value of the annotation that keeps a CSV as found. An edit of the spec outdates it.
func AsFoundAt(c *csv) string { return strconv.FormatInt(c.Generation, 10) }
