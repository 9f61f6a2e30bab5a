package olmv0

import (
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/davit-k8s/davit/internal/server/catalogs"
)

func TestOperatorsThatNeedExactVersionsUpgradeTogether(t *testing.T) {
	n := newTenant(t)
	with := func(o operator) []operator {
		db := o.with(func(o *operator) { o.pkg = "db" })
		return []operator{o.with(func(o *operator) { o.exactly = "db@" + o.version }), db}
	}
	offered := with(app1)
	n.group(ownNamespace)
	n.publish(offered...)
	n.subscribe("app")
	n.phase("app.v1.0.0", "Succeeded")
	offered = append(offered, with(app2)...)
	n.publish(offered...)
	n.phase("app.v2.0.0", "Succeeded")
	n.phase("db.v2.0.0", "Succeeded")

	// The Automatic one waits for the approval of the other.
	n.subscribe("app", manual)
	n.quiet()
	n.publish(append(offered, with(app3)...)...)
	plan := n.planOf("app", "app.v3.0.0")
	n.says("db-stable-main-$NS", conditionHeld, "OlderVersionChosen: …app 2.0.0 needs db 2.0.0…")
	n.approve(plan)
	n.phase("db.v3.0.0", "Succeeded")
	n.phase("app.v3.0.0", "Succeeded")
	n.says("app", v1alpha1.SubscriptionResolutionFailed, "")
}

func TestADependencyComesByPriorityAndComesBack(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	for name, priority := range map[string]int{"early": 0, "preferred": 10} {
		n.publishAs(name, "", db1)
		key := catalogs.Key{Namespace: n.ns, Name: name}
		spec := rig.store.Get(key).Spec
		spec.Priority = priority
		rig.store.Set(key, spec)
	}
	n.publish(app1.with(func(o *operator) { o.needs = "db" }))
	n.subscribe("app")
	n.phase("app.v1.0.0", "Succeeded")
	const dependency = "Subscription/db-stable-preferred-$NS"
	n.await(dependency, "{.status.installedCSV}", "db.v1.0.0")

	n.delete(dependency, kindCSV+"/db.v1.0.0")
	n.await(dependency, "{.status.installedCSV}", "db.v1.0.0")
	n.phase("db.v1.0.0", "Succeeded")
}

func TestAnAPIPassesFromOneOperatorToAnother(t *testing.T) {
	n := newTenant(t)
	// Both own the CRD of app: app in its first version, and db in its second.
	yields := app2.with(func(o *operator) { o.owns, o.needs = "spare", "app" })
	takes := operator{pkg: "db", version: "2.0.0", replaces: "1.0.0", owns: "app"}
	n.group(ownNamespace)
	n.publish(app1, db1)
	n.subscribe("app")
	n.subscribe("db")
	n.phase("app.v1.0.0", "Succeeded")
	n.phase("db.v1.0.0", "Succeeded")
	n.apply("{apiVersion: $ID.test/v1, kind: App, metadata: {name: mine}, spec: {size: big}}")
	n.publish(app1, yields, db1, takes)
	n.phase("app.v2.0.0", "Succeeded")
	n.phase("db.v2.0.0", "Succeeded")
	n.want("App/mine", "{.spec.size}", "big")
}

func TestARivalIsRemovedThroughItsSubscription(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1, operator{pkg: "db", version: "1.0.0", owns: "app"})
	n.subscribe("app")
	n.phase("app.v1.0.0", "Succeeded")
	n.subscribe("db")
	n.says("db", v1alpha1.SubscriptionResolutionFailed, "…kubectl delete subscription.operators.coreos.com/app clusterserviceversion.operators.coreos.com/app.v1.0.0 -n $NS…")
}

func TestAGroupCanShutOutTheGlobalCatalogs(t *testing.T) {
	n := soleTenant(t)
	global := &tenant{t: t, ns: "olm", id: n.id}
	global.publishAs(n.ns, "", app1)
	defer global.delete("CatalogSource/" + n.ns)
	n.apply(`{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, spec: {` + ownNamespace + `},
  metadata: {name: main, annotations: {` + excludeGlobalAnnotation + `: "true"}}}`)
	n.subscribe("app", "source: $NS, sourceNamespace: olm")
	n.says("app", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "NoCatalogSourcesFound: …missing…")
	n.group(ownNamespace)
	n.phase("app.v1.0.0", "Succeeded")
}
