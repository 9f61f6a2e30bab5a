package oracle_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/testcluster"
)

const (
	configMap          = "ConfigMap"
	secret             = "Secret"
	service            = "Service"
	pod                = "Pod"
	claim              = "PersistentVolumeClaim"
	namespace          = "Namespace"
	deployment         = "Deployment"
	statefulSet        = "StatefulSet"
	roleBinding        = "RoleBinding"
	clusterRoleBinding = "ClusterRoleBinding"
	crd                = "CustomResourceDefinition"
	// All sequences share the CRDs of Widget, which is namespaced, and of Tenant, which is not.
	widget = "Widget"
	tenant = "Tenant"
	// The CRD of Note changes, so each sequence has its own, in a group named after its namespace.
	note = "Note"

	sharedGroup  = "shared.example.com"
	growingClass = "growing"
	fixedClass   = "fixed"
)

type object = *unstructured.Unstructured

// key names an object.
type key struct{ kind, namespace, name string }

func keyOf(o object) key { return key{o.GetKind(), o.GetNamespace(), o.GetName()} }

func (k key) String() string { return k.kind + " " + strings.TrimPrefix(k.namespace+"/"+k.name, "/") }

// outlivesInstall reports whether no run may delete an object of this kind.
func (k key) outlivesInstall() bool { return k.kind == claim || k.kind == namespace || k.kind == crd }

// sorted returns the keys in a fixed order, without which a seed could not be replayed.
func sorted[V any](m map[key]V) []key {
	return slices.SortedFunc(maps.Keys(m), func(a, b key) int { return cmp.Compare(a.String(), b.String()) })
}

func client(cluster *testcluster.Cluster, k key) dynamic.ResourceInterface {
	group := map[string]string{
		deployment: "apps", statefulSet: "apps", crd: "apiextensions.k8s.io",
		roleBinding: "rbac.authorization.k8s.io", clusterRoleBinding: "rbac.authorization.k8s.io",
		widget: sharedGroup, tenant: sharedGroup, note: k.namespace + ".example.com",
	}[k.kind]
	return cluster.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural(k.kind)}).Namespace(k.namespace)
}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// parse panics on bad YAML, since all of it is written in this package.
func parse(format string, args ...any) object {
	o := &unstructured.Unstructured{}
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	if err == nil {
		err = o.UnmarshalJSON(data)
	}
	if err != nil {
		panic(fmt.Sprintf("%v in:\n%s", err, format))
	}
	return o
}

// openCRD returns a CRD whose objects may have any field.
func openCRD(group, kind, scope string) object {
	return parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: %[4]s, names: {plural: %[1]s, kind: %[3]s}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural(kind), group, kind, scope)
}

// fields has an object's values by their dotted paths. The length of a list is at its path plus ".#".
type fields map[string]string

// Paths that several rules read.
const (
	claimSize         = "spec.resources.requests.storage"
	claimTemplateName = "spec.volumeClaimTemplates.0.metadata.name"
	claimTemplateSize = "spec.volumeClaimTemplates.0." + claimSize
	whenScaled        = "spec.persistentVolumeClaimRetentionPolicy.whenScaled"
	whenDeleted       = "spec.persistentVolumeClaimRetentionPolicy.whenDeleted"
	updateStrategy    = "spec.updateStrategy.type"
	noteBodySchema    = "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.body.type"
)

func fieldsOf(o object) fields {
	f := fields{}
	if o != nil {
		for name, value := range o.Object {
			f.add(name, value)
		}
	}
	return f
}

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if name != "managedFields" {
				f.add(path+"."+name, child)
			}
		}
	case []any:
		f[path+".#"] = fmt.Sprint(len(value))
		for i, child := range value {
			f.add(fmt.Sprint(path, ".", i), child)
		}
	case nil:
	default:
		f[path] = fmt.Sprint(value)
	}
}

// number reads a count or a quantity. One that is missing is 0.
func (f fields) number(path string) int64 {
	quantity := resource.MustParse(cmp.Or(f[path], "0"))
	return quantity.Value()
}

func (f fields) under(path string) fields {
	part := maps.Clone(f)
	maps.DeleteFunc(part, func(p, _ string) bool { return p != path && !strings.HasPrefix(p, path+".") })
	return part
}

// differ reports whether anything at or under one of the paths is not the same in both.
func differ(a, b fields, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return !maps.Equal(a.under(path), b.under(path)) })
}
