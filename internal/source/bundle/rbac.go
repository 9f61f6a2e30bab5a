package bundle

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

const defaultAccount = "default"

func accountOf(pod *corev1.PodSpec) string {
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, defaultAccount)
}

// accounts returns the service accounts that the bundle ships, runs as or gives rights to.
func (r *renderer) accounts() []string {
	strategy := r.bundle.CSV.Spec.InstallStrategy.StrategySpec
	var names []string
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		names = append(names, cmp.Or(permission.ServiceAccountName, defaultAccount))
	}
	for _, deployment := range strategy.DeploymentSpecs {
		names = append(names, accountOf(&deployment.Spec.Template.Spec))
	}
	for _, object := range r.bundle.Objects {
		if object.GetKind() == rbacv1.ServiceAccountKind {
			names = append(names, object.GetName())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *renderer) addAccounts() {
	for _, name := range r.accounts() {
		_, shipped := r.objects[release.Ref{Kind: rbacv1.ServiceAccountKind, Namespace: r.id.Namespace, Name: name}]
		if !shipped && name != defaultAccount {
			r.add(corev1.SchemeGroupVersion.WithKind(rbacv1.ServiceAccountKind), &corev1.ServiceAccount{ObjectMeta: r.namespaced(name)})
		}
	}
}

func (r *renderer) namespaced(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.id.Namespace, Name: name}
}

// addPermissions gives each account at most one ClusterRole, and one Role a namespace.
func (r *renderer) addPermissions() {
	strategy := r.bundle.CSV.Spec.InstallStrategy.StrategySpec
	local, global := rulesByAccount(strategy.Permissions), rulesByAccount(strategy.ClusterPermissions)
	for account, rules := range local {
		if len(r.watch) == 0 {
			global[account] = slices.Concat(global[account], rules, []rbacv1.PolicyRule{readNamespaces()})
			continue
		}
		rules = withoutURLs(rules)
		// Whatever it watches, an operator keeps its leader election Lease in its own namespace.
		for _, namespace := range append([]string{r.id.Namespace}, r.watch...) {
			r.grant(account, namespace, rules)
		}
	}
	for account, rules := range global {
		r.grant(account, "", rules)
	}
}

func readVerbs() []string { return []string{"get", "list", "watch"} }

func readNamespaces() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: readVerbs()}
}

func verbsByLevel() map[string][]string {
	return map[string][]string{"admin": {rbacv1.VerbAll}, "edit": {"create", "update", "patch", "delete"}, "view": readVerbs()}
}

// withoutURLs is for a Role: the API server refuses URLs there, where they could grant nothing.
func withoutURLs(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule rbacv1.PolicyRule) bool { return len(rule.NonResourceURLs) > 0 })
}

func rulesByAccount(permissions []v1alpha1.StrategyDeploymentPermissions) map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, permission := range permissions {
		account := cmp.Or(permission.ServiceAccountName, defaultAccount)
		rules[account] = append(rules[account], permission.Rules...)
	}
	return rules
}

// grant gives an account rules in a namespace, or in the cluster if that is empty.
func (r *renderer) grant(account, namespace string, rules []rbacv1.PolicyRule) {
	if len(rules) > 0 {
		r.addRole(metav1.ObjectMeta{Namespace: namespace, Name: r.roleName(account)}, rules, account)
	}
}

// addRole adds a Role and its binding, or their cluster-wide kinds if meta has no namespace.
func (r *renderer) addRole(meta metav1.ObjectMeta, rules []rbacv1.PolicyRule, accounts ...string) (role, binding release.Ref) {
	if meta.Namespace == "" {
		role = r.add(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
	} else {
		role = r.add(rbacv1.SchemeGroupVersion.WithKind("Role"), &rbacv1.Role{ObjectMeta: meta, Rules: rules})
	}
	return role, r.bind(meta, role.Kind, role.Name, accounts...)
}

// bind adds a RoleBinding, or a ClusterRoleBinding if meta has no namespace.
func (r *renderer) bind(meta metav1.ObjectMeta, roleKind, roleName string, accounts ...string) release.Ref {
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: roleName}
	subjects := make([]rbacv1.Subject, len(accounts))
	for i, account := range accounts {
		subjects[i] = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: r.id.Namespace, Name: account}
	}
	if meta.Namespace == "" {
		return r.add(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects})
	}
	return r.add(rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects})
}

// addUserRoles lets those who have a namespace's admin, edit or view role use
// the operator's namespaced APIs there.
func (r *renderer) addUserRoles() {
	resources := r.namespacedResources()
	if len(resources) == 0 {
		return
	}
	for level, verbs := range verbsByLevel() {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{
			Name:   userRolePrefix(r.bundle.Package) + level,
			Labels: map[string]string{rbacv1.GroupName + "/aggregate-to-" + level: "true"},
		}}
		for _, group := range slices.Sorted(maps.Keys(resources)) {
			names := slices.Compact(slices.Sorted(slices.Values(resources[group])))
			role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: names, Verbs: verbs})
		}
		r.add(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), role)
	}
}

// namespacedResources returns, by group, the owned CRDs that are shipped and
// namespaced. A CSV does not say what scope an APIService's resources have.
func (r *renderer) namespacedResources() map[string][]string {
	resources := map[string][]string{}
	for _, owned := range r.bundle.CSV.Spec.CustomResourceDefinitions.Owned {
		crd, shipped := r.objects[release.CRDRef(owned.Name)]
		if !shipped {
			continue
		}
		if scope, _, _ := unstructured.NestedString(crd.Manifest.Object, "spec", "scope"); scope == "Namespaced" {
			plural, group, _ := strings.Cut(owned.Name, ".")
			resources[group] = append(resources[group], plural)
		}
	}
	return resources
}
