// Package rights works out what a service account must be allowed in order to
// write an install's objects. The engine reads under its own identity, so the
// account needs no right to read. It does no I/O.
package rights

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Need is some rules that an account must have in a namespace, or everywhere if that is empty.
type Need struct {
	Namespace string
	Rules     []rbacv1.PolicyRule
	// Instead, if set, will do as well: the right to escalate a role, or to bind one.
	Instead []rbacv1.PolicyRule
}

// Needs is all that an account must have.
type Needs []Need

// ToInstall returns what it takes to create, change and remove a Release's objects. cluster is nil offline.
func ToInstall(rel *release.Release, cluster *release.Cluster) Needs {
	var needs Needs
	var objects []release.Object
	for _, component := range rel.Components {
		objects = append(objects, component.Objects...)
		for _, certificate := range component.Certificates {
			needs = append(needs, toWrite(certificate.Secret, schema.GroupResource{Resource: "secrets"}))
		}
	}
	roles := map[release.Ref][]rbacv1.PolicyRule{}
	for _, object := range objects {
		if ref := release.RefOf(object.Manifest); isRole(ref) {
			roles[ref] = typed[rbacv1.ClusterRole](object.Manifest).Rules
		}
	}
	for _, object := range objects {
		ref := release.RefOf(object.Manifest)
		resource, served := resourceOf(ref, cluster)
		if object.Privileged || object.External || object.Optional && !served {
			continue
		}
		needs = append(needs, toWrite(ref, resource))
		switch {
		case isRole(ref) && typed[rbacv1.ClusterRole](object.Manifest).AggregationRule != nil:
			needs = append(needs, Need{Rules: on(resource, ref.Name, "escalate")})
		case isRole(ref):
			needs = append(needs, Need{Namespace: ref.Namespace, Rules: roles[ref], Instead: on(resource, ref.Name, "escalate")})
		case ref.Group == rbacv1.GroupName:
			needs = append(needs, toBind(ref, typed[rbacv1.RoleBinding](object.Manifest).RoleRef, roles))
		}
	}
	return needs
}

// ToPrune returns what it takes to remove the entries that are not among those kept.
func ToPrune(had, kept []record.Entry, cluster *release.Cluster) Needs {
	var needs Needs
	for _, entry := range had {
		resource, served := resourceOf(entry.Ref, cluster)
		if !served || entry.Privileged || slices.ContainsFunc(kept, func(e record.Entry) bool { return e.Ref == entry.Ref }) {
			continue
		}
		verb := "delete"
		if entry.Keep || entry.IsDataKind() {
			verb = "patch"
		}
		needs = append(needs, Need{Namespace: entry.Namespace, Rules: on(resource, entry.Name, verb)})
	}
	return needs
}

func toWrite(ref release.Ref, resource schema.GroupResource) Need {
	verbs := []string{"create", "delete", "patch"}
	if ref.IsDataKind() {
		verbs = []string{"create", "patch"}
	}
	// An apply names the object that it creates, so even that right can be kept to one name.
	return Need{Namespace: ref.Namespace, Rules: on(resource, ref.Name, verbs...)}
}

func toBind(binding release.Ref, to rbacv1.RoleRef, roles map[release.Ref][]rbacv1.PolicyRule) Need {
	role := release.Ref{Group: rbacv1.GroupName, Kind: to.Kind, Name: to.Name}
	if to.Kind == "Role" {
		role.Namespace = binding.Namespace
	}
	resource, _ := resourceOf(role, nil)
	bind := on(resource, role.Name, "bind")
	if rules, own := roles[role]; own {
		return Need{Namespace: binding.Namespace, Rules: rules, Instead: bind}
	}
	return Need{Namespace: binding.Namespace, Rules: bind}
}

func isRole(ref release.Ref) bool {
	return ref.Group == rbacv1.GroupName && (ref.Kind == "Role" || ref.Kind == "ClusterRole")
}

// typed leaves a malformed object for the server's dry run to refuse.
func typed[T any](manifest *unstructured.Unstructured) (object T) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, &object)
	return object
}

func resourceOf(ref release.Ref, cluster *release.Cluster) (resource schema.GroupResource, served bool) {
	if cluster != nil {
		if api, ok := cluster.Find(ref.GroupKind()); ok {
			return api.Resource.GroupResource(), true
		}
	}
	guessed, _ := meta.UnsafeGuessKindToResource(ref.GroupKind().WithVersion(""))
	return guessed.GroupResource(), cluster == nil
}

func on(resource schema.GroupResource, name string, verbs ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, ResourceNames: []string{name}, Verbs: verbs}}
}

// Namespaces lists where something is needed.
func (needs Needs) Namespaces() []string {
	return slices.Sorted(maps.Keys(needs.Lacking(nil)))
}

// Lacking returns, by namespace, what is missing from the rights that are granted
// there. Those of a namespace include what is granted everywhere.
func (needs Needs) Lacking(granted map[string][]rbacv1.PolicyRule) map[string][]rbacv1.PolicyRule {
	lacking := map[string][]rbacv1.PolicyRule{}
	for _, need := range needs {
		if covered, _ := validation.Covers(granted[need.Namespace], need.Instead); covered && need.Instead != nil {
			continue
		}
		if covered, missing := validation.Covers(granted[need.Namespace], need.Rules); !covered {
			lacking[need.Namespace] = append(lacking[need.Namespace], missing...)
		}
	}
	for namespace, rules := range lacking {
		lacking[namespace] = compact(rules)
	}
	return lacking
}

// Missing is the finding for an account that lacks some Needs.
var Missing = finding.Define(finding.Definition{
	Code: "RightsMissing", Severity: finding.Blocking, Unwaivable: true,
	Meaning: "A ClusterExtension's service account lacks rights that the install takes.",
})
