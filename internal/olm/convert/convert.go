// Package convert rewrites the objects of OLM v0, and of OLM v1's early
// releases, as ClusterExtensions and ClusterCatalogs. It does no I/O.
package convert

import (
	"cmp"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/release"
)

const kindGroup = "OperatorGroup"

// conversion is one set of objects that belong together.
type conversion struct {
	objects   []*unstructured.Unstructured
	namespace string
	found     finding.List
}

// Objects converts those that it knows, in place, and passes on the rest. An
// OperatorGroup becomes part of its Subscriptions' extensions. namespace is for objects that name none.
func Objects(objects []*unstructured.Unstructured, namespace string) ([]*unstructured.Unstructured, finding.List, error) {
	c := &conversion{namespace: namespace}
	for _, object := range objects {
		if isV0(object, v1alpha1.SubscriptionKind, v1alpha1.CatalogSourceKind, kindGroup) && object.GetNamespace() == "" {
			object = object.DeepCopy()
			object.SetNamespace(namespace)
		}
		c.objects = append(c.objects, object)
	}
	var results []*unstructured.Unstructured
	made := map[release.Ref]release.Ref{}
	for i, object := range c.objects {
		converted, passed := c.convert(object)
		if passed {
			results = append(results, objects[i])
		}
		if converted == nil {
			continue
		}
		result, err := Untyped(converted)
		if err != nil {
			return nil, nil, err
		}
		ref := release.RefOf(result)
		if first, taken := made[ref]; taken {
			c.found = append(c.found, NotExpressible.On(release.RefOf(object).String(), "both it and %s would become %s, which has no namespace", first, ref).WithFix("Rename one."))
		}
		results, made[ref] = append(results, result), release.RefOf(object)
	}
	return results, c.found.Sorted(), nil
}

func isV0(object *unstructured.Unstructured, kinds ...string) bool {
	return object.GroupVersionKind().Group == v1alpha1.GroupName && (len(kinds) == 0 || slices.Contains(kinds, object.GetKind()))
}

func isEarly(object *unstructured.Unstructured, kinds ...string) bool {
	gvk := object.GroupVersionKind()
	return gvk.Version == "v1alpha1" && slices.Contains(kinds, gvk.Kind) &&
		slices.Contains([]string{api.Group, "catalogd.operatorframework.io", "operators.operatorframework.io"}, gvk.Group)
}

func (c *conversion) all(kind, namespace string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o *unstructured.Unstructured) bool { return !isV0(o, kind) || o.GetNamespace() != namespace })
}

// convert returns what an object becomes, which may be nothing, or that it stays as it is.
func (c *conversion) convert(object *unstructured.Unstructured) (converted any, passed bool) {
	var found finding.List
	switch {
	case isV0(object, v1alpha1.SubscriptionKind):
		converted, found = Subscription(object, c.contextOf(object))
	case isV0(object, v1alpha1.CatalogSourceKind):
		var catalog *api.ClusterCatalog
		if catalog, found = CatalogSource(object); catalog != nil {
			converted = catalog
		}
	case isV0(object, kindGroup) && len(c.all(v1alpha1.SubscriptionKind, object.GetNamespace())) > 0:
	case isEarly(object, api.KindExtension, "Operator"):
		converted, found = earlyExtension(object, c.namespace)
	case isEarly(object, api.KindCatalog, "Catalog"):
		converted, found = earlyCatalog(object)
	case isV0(object):
		passed, found = true, finding.List{LeftUnconverted.On(release.RefOf(object).String(), "is passed on as it is: it has no place in OLM v1, or no Subscription here uses it")}
	default:
		passed = true
	}
	c.found = append(c.found, found...)
	return converted, passed
}

func (c *conversion) contextOf(sub *unstructured.Unstructured) Context {
	about, namespace := release.RefOf(sub).String(), sub.GetNamespace()
	var known Context
	switch groups := c.all(kindGroup, namespace); {
	case len(groups) == 1:
		var found finding.List
		known.Scope, found = Group(groups[0])
		c.found = append(c.found, found...)
	case len(groups) > 1:
		c.found = append(c.found, NotExpressible.On(about, "namespace %s has %d OperatorGroups", namespace, len(groups)).WithFix("Pass only the one that counts."))
	case namespace != "operators" && namespace != "openshift-operators":
		// Those two come with a group for all namespaces.
		c.found = append(c.found, GroupUnknown.On(about, "no file has the OperatorGroup of namespace %s, which says what it watches", namespace).
			WithFix("Pass that file too, or watch all namespaces with %s.", GroupUnknown.Allow("")))
	}
	known.Catalog, _, _ = unstructured.NestedString(sub.Object, "spec", "source")
	home, _, _ := unstructured.NestedString(sub.Object, "spec", "sourceNamespace")
	switch {
	case slices.ContainsFunc(c.all(v1alpha1.CatalogSourceKind, cmp.Or(home, namespace)), func(o *unstructured.Unstructured) bool { return o.GetName() == known.Catalog }):
	case known.Catalog == "operatorhubio-catalog" && home == "olm":
		// Both are there by default.
		known.Catalog = "operatorhubio"
	default:
		c.found = append(c.found, LeftUnconverted.On(about, "no file has its CatalogSource, %s/%s", home, known.Catalog).
			WithFix("Convert that too: the ClusterExtension selects a ClusterCatalog named %s.", known.Catalog))
	}
	return known
}
