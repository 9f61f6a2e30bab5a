package plan

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/release"
)

// operatorsOf returns the install's Deployments that may write the objects of
// some CRDs: those whose accounts its roles let, or if there are none, all those
// in a CRD's own component.
func (d *Draft) operatorsOf(crds []*object) []Place {
	var operators []release.Ref
	for _, crd := range crds {
		writers := d.writersOf(crd.crd.Live)
		var entitled, neighbours []release.Ref
		for _, entry := range d.state.Record.Inventory {
			live := d.state.Live[entry.Ref]
			if entry.Group != "apps" || entry.Kind != "Deployment" || live == nil || !release.MarkOf(live).OwnedBy(d.plan.Install) {
				continue
			}
			account, _, _ := unstructured.NestedString(live.Object, "spec", "template", "spec", "serviceAccountName")
			if writers[release.ID{Namespace: entry.Namespace, Name: cmp.Or(account, "default")}] {
				entitled = append(entitled, entry.Ref)
			}
			if slices.ContainsFunc(d.components, func(c *component) bool { return c.Name == entry.Component && slices.Contains(c.objects, crd) }) {
				neighbours = append(neighbours, entry.Ref)
			}
		}
		if len(entitled) == 0 {
			entitled = neighbours
		}
		operators = append(operators, entitled...)
	}
	slices.SortFunc(operators, release.Ref.Compare)
	return Locate(d.state.Cluster, slices.Compact(operators)...)
}

// writersOf returns the service accounts that the install's live bindings let write a CRD's objects.
func (d *Draft) writersOf(crd *versions.CRD) map[release.ID]bool {
	writers := map[release.ID]bool{}
	for _, live := range d.state.Live {
		if live == nil {
			continue
		}
		roleRef, binds := roleOf(live)
		if !binds || d.state.Live[roleRef] == nil {
			continue
		}
		var role rbacv1.Role
		var binding rbacv1.RoleBinding
		if runtime.DefaultUnstructuredConverter.FromUnstructured(d.state.Live[roleRef].Object, &role) != nil ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &binding) != nil ||
			!slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return letsWrite(rule, crd) }) {
			continue
		}
		for _, subject := range binding.Subjects {
			writers[release.ID{Namespace: cmp.Or(subject.Namespace, binding.Namespace), Name: subject.Name}] = true
		}
	}
	return writers
}

func letsWrite(rule rbacv1.PolicyRule, crd *versions.CRD) bool {
	resource := crd.Spec.Names.Plural
	return lists(rule.APIGroups, crd.Spec.Group) && lists(rule.Resources, resource, resource+"/status") &&
		lists(rule.Verbs, "create", "update", "patch")
}

func lists[T ~string](listed []T, wanted ...T) bool {
	return slices.ContainsFunc(listed, func(name T) bool { return name == "*" || slices.Contains(wanted, name) })
}

// gatesOf returns the install's own admission webhooks that, with no server,
// would refuse to let the objects of some CRDs be rewritten.
func (d *Draft) gatesOf(crds []*object) []OpenGate {
	var gates []OpenGate
	for _, entry := range d.state.Record.Inventory {
		live := d.state.Live[entry.Ref]
		// A mutating configuration has the same shape, as far as it is read here.
		var configuration admissionv1.ValidatingWebhookConfiguration
		if !entry.IsAdmission() || live == nil || !slices.Equal(release.MarkOf(live).Owners, []release.ID{d.plan.Install}) ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &configuration) != nil {
			continue
		}
		var closed []string
		for _, webhook := range configuration.Webhooks {
			if ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail &&
				slices.ContainsFunc(crds, func(o *object) bool { return seesUpdates(webhook.Rules, o.crd.Live) }) {
				closed = append(closed, webhook.Name)
			}
		}
		if places := Locate(d.state.Cluster, entry.Ref); len(closed) > 0 && len(places) > 0 {
			gates = append(gates, OpenGate{Place: places[0], Webhooks: closed})
		}
	}
	return gates
}

func seesUpdates(rules []admissionv1.RuleWithOperations, crd *versions.CRD) bool {
	resource := crd.Spec.Names.Plural
	return slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
		return lists(rule.APIGroups, crd.Spec.Group) && lists(rule.Resources, resource, resource+"/*", "*/*") &&
			lists(rule.Operations, admissionv1.Update)
	})
}
