package engine_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

// driven returns rel with a ConfigMap of that name as its manager, and that manager's options.
func (w *world) driven(rel *release.Release, name string) (*release.Release, plan.Options) {
	w.t.Helper()
	w.configMap(name).apply("kubectl", configMap(name, ""))
	other := *rel
	other.Manager = &release.Manager{Ref: release.Ref{Kind: "ConfigMap", Namespace: w.ns, Name: name}}
	return &other, plan.Options{ManagerKind: "ConfigMap", Owner: &plan.Owner{
		Namespace:      w.ns,
		OwnerReference: metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: w.configMap(name).get().GetUID()},
	}}
}

func (t target) wantOwners(want string) {
	t.w.t.Helper()
	var names []string
	for _, owner := range t.get().GetOwnerReferences() {
		names = append(names, owner.Name)
	}
	if got := fmt.Sprint(names); got != want {
		t.w.t.Errorf("%s is owned by %s, want %s", t.name, got, want)
	}
}

func TestAnotherDoorIsRefusedUnlessItIsAHandOver(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1.0.0", configMap("settings", "a: b"), crd("", version("v1", true)))
	first, options := w.driven(rel, "first")
	w.install(first, options)
	w.configMap("settings").wantOwners("[first]")
	w.crd().wantOwners("[]")

	second, options := w.driven(rel, "second")
	w.install(second, options)
	w.configMap("settings").wantOwners("[second]")

	w.refused(w.plan(rel), plan.DrivenElsewhere, "kubectl edit", "second -n $NS")
	w.refused(w.planRollback(), plan.DrivenElsewhere)
	w.refused(w.planUninstall(w.id()), plan.DrivenElsewhere, "kubectl delete")

	w.install(rel, allow(plan.DrivenElsewhere))
	w.configMap("settings").wantOwners("[]")
	w.settled(rel)
	w.refused(w.plan(second, options), plan.DrivenElsewhere, "davit uninstall app -n $NS")
}

func TestAnAccountWritesAllButPrivilegedObjects(t *testing.T) {
	w := newWorld(t)
	account := w.at("/v1/serviceaccounts", "installer")
	account.apply("kubectl", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: installer}}")
	options := plan.Options{Account: &release.ID{Namespace: w.ns, Name: "installer"}}
	rel := w.release("1.0.0", crd("", version("v1", true)), configMap("kept", ""), configMap("settings", "a: b"))
	objects := rel.Components[0].Objects
	objects[0].Privileged = true
	objects[1].Privileged, objects[1].Keep, objects[1].CollectedWith = true, true, w.crd().name
	w.refused(w.plan(rel, options), plan.Rejected, "ConfigMap/$NS/settings", "system:serviceaccount:$NS:installer")

	for resource, document := range map[string]string{
		"roles":        "kind: Role, rules: [{apiGroups: [''], resources: [configmaps], resourceNames: [settings], verbs: [create, patch]}]",
		"rolebindings": "kind: RoleBinding, roleRef: {kind: Role, name: installer}, subjects: [{kind: ServiceAccount, name: installer}]",
	} {
		role := w.at("rbac.authorization.k8s.io/v1/"+resource, "installer")
		role.namespace = w.ns
		role.apply("kubectl", "{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: installer}, "+document+"}")
	}
	testkit.Eventually(t, func() error { return w.plan(rel, options).Findings.Err() })
	w.install(rel, options)
	w.configMap("kept").wantOwners("[" + w.crd().name + "]")

	account.delete()
	w.apply(w.planUninstall(w.id(), options))
	w.configMap("settings").wantGone()
	w.configMap("kept").want("kind", "ConfigMap")
}
