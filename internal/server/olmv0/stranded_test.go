package olmv0

import (
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/testkit"
)

func (n *tenant) setUpgradeable(csv, status string) {
	n.t.Helper()
	n.await("OperatorCondition/"+csv, "{.kind}", "OperatorCondition")
	n.patch("OperatorCondition/"+csv,
		`{"spec": {"conditions": [{"type": "Upgradeable", "status": "`+status+`", "reason": "Busy", "message": "busy", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`)
	n.await("OperatorCondition/"+csv, "{.status.conditions[*].status}", status)
}

func TestAHeldBackCSVWhoseBundleIsLostMakesWay(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	deployment := n.get("Deployment/app", "{.metadata.uid}")
	n.subscribe("app", manual)
	n.setUpgradeable("app.v1.0.0", "False")
	n.publish(app1, app2)
	n.approve(n.planOf("app", "app.v2.0.0"))
	n.phase("app.v2.0.0", "Pending/OperatorConditionNotUpgradeable")

	// The publisher takes it back.
	next := app3.with(func(o *operator) { o.replaces = "1.0.0" })
	n.publish(app1, next)
	plan := n.planOf("app", "app.v3.0.0")
	n.awaitGone(kindCSV + "/app.v2.0.0")
	n.await("Event?", `{.items[?(@.reason=="InstallPlanWithdrawn")].message}`, "app.v2.0.0 was never installed…")
	n.approve(plan)
	n.phase("app.v3.0.0", "Pending/OperatorConditionNotUpgradeable")

	// Other content under the same name is not what was approved.
	n.publish(app1, next.with(func(o *operator) { o.image = "app:rebuilt" }))
	n.setUpgradeable("app.v1.0.0", "True")
	n.awaitGone(plan)
	n.says("app", v1alpha1.SubscriptionInstallPlanPending, "RequiresApproval…")
	n.want("Deployment/app", podImage, "app:1.0.0")
	n.approve(n.planOf("app", "app.v3.0.0"))
	n.phase("app.v3.0.0", "Succeeded")
	n.want("Deployment/app", "{.metadata.uid} "+podImage, deployment+" app:rebuilt")
}

func TestAFirstCSVThatCouldNotBeInstalledMakesWayAndOneThatRunsDoesNot(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1.with(func(o *operator) { o.modes = []string{"AllNamespaces"} }))
	n.subscribe("app")
	n.phase("app.v1.0.0", "Failed/UnsupportedOperatorGroup")
	n.publish(app2.with(func(o *operator) { o.replaces = "" }))
	n.phase("app.v2.0.0", "Succeeded")
	n.want(kindCSV+"/app.v1.0.0", "{.kind}", "gone")

	// As after a restore without records or statuses.
	records := &tenant{t: t, ns: kube.SystemNamespace}
	n.group("targetNamespaces: ['']")
	n.phase("app.v2.0.0", "Failed/NoTargetNamespaces")
	records.delete("Secret/" + recordName(t, n.ns))
	n.patch(kindCSV+"/app.v2.0.0", `[{"op": "remove", "path": "/status"}]`, "status")
	n.publish(db1)
	n.await("Subscription/app", "{.status.conditions[*].message}", "…"+n.awaitCatalogWith("db")+"…")
	n.group(ownNamespace)
	n.says("app", conditionBlocked, "BundleUnknown…")
	n.want(kindCSV+"/app.v2.0.0", "{.kind} {.metadata.deletionTimestamp}", kindCSV+" ")
	n.want("Deployment/app", podImage, "app:2.0.0")
}

// awaitCatalogWith waits until the catalog "main" has a package, and returns its digest.
func (n *tenant) awaitCatalogWith(pkg string) string {
	var c *catalogs.Catalog
	testkit.Eventually(n.t, func() error {
		c = rig.store.Get(catalogs.Key{Namespace: n.ns, Name: "main"})
		_, err := c.Package(n.t.Context(), pkg)
		return err
	})
	return c.Content.Digest
}

func TestAnOperatorIsLookedAfterWhileItsSuccessorIsRefused(t *testing.T) {
	n := newTenant(t)
	first := app1.with(func(o *operator) { o.fields = []string{"size", "colour"} })
	n.install(first)
	n.setUpgradeable("app.v1.0.0", "False")
	n.publish(first, app2)
	n.phase("app.v2.0.0", "Pending/OperatorConditionNotUpgradeable")
	n.apply("{apiVersion: $ID.test/v1, kind: App, metadata: {name: mine}, spec: {colour: red}}")
	n.setUpgradeable("app.v1.0.0", "True")
	n.phase("app.v2.0.0", "Failed/InstallComponentFailed: ValueDropped")
	// The last release wrote the same status without the code.
	n.patch(kindCSV+"/app.v2.0.0", `[{"op": "remove", "path": "/status/requirementStatus"}]`, "status")
	n.await(kindCSV+"/app.v2.0.0", findingCode, "ValueDropped")
	n.delete("Deployment/app")
	n.await("Deployment/app", podImage+" "+ownerNames, "app:1.0.0 app.v1.0.0")
	n.delete("App/mine")
	n.patch("Subscription/app", `{"spec": {"config": {"annotations": {"again": "now"}}}}`)
	n.phase("app.v2.0.0", "Succeeded")
	n.want(kindCSV+"/app.v2.0.0", findingCode, "")
}

// recordName names the head of the one record of a namespace.
func recordName(t *testing.T, namespace string) string {
	heads := must(rig.admin.Typed.CoreV1().Secrets(kube.SystemNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: record.HeadLabel}))(t)
	for _, head := range heads.Items {
		if r, err := record.Open(&head); err == nil && r.Install.Namespace == namespace {
			return head.Name
		}
	}
	t.Fatalf("%s has no record", namespace)
	return ""
}
