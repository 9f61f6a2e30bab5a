package olmv0

import (
	"fmt"
	"testing"
)

const (
	scoped = ", serviceAccountName: installer"
	// installerRules let an account install an operator that reads ConfigMaps.
	installerRules = readConfigMaps + `, {apiGroups: ['', apps, rbac.authorization.k8s.io],
  resources: [serviceaccounts, deployments, roles, rolebindings], verbs: [get, create, update, patch, delete]}`
)

func (n *tenant) installer() {
	n.t.Helper()
	n.apply(append(grant("installer", "installer", installerRules), serviceAccount("installer"))...)
}

func TestAScopedAccountBoundsABundle(t *testing.T) {
	n := newTenant(t)
	target := n.neighbour()
	n.group(ownNamespace + scoped)
	n.publish(app1)
	n.subscribe("app")
	n.says("app", conditionBlocked, "ServiceAccountNotFound…")
	n.await("OperatorGroup/main", "{.status.conditions[*].reason}", "ServiceAccountNotFound")
	n.apply(serviceAccount("installer"))
	n.phase("app.v1.0.0", "Failed/InstallComponentFailed: Rejected: …installer")
	n.want("CustomResourceDefinition/apps.$ID.test", "{.kind}", "gone")
	n.installer()
	n.phase("app.v1.0.0", "Succeeded")
	n.await("OperatorGroup/main", "{.status.serviceAccountRef.name}{.status.conditions}", "installer")
	n.want(n.planOf("app", "app.v1.0.0"), "{.status.attenuatedServiceAccountRef.name}", "installer")

	for _, c := range []struct {
		want string
		edit func(*operator)
	}{
		{"Rejected: …Role/$NS/app.v2.0.0-app-…secrets…", func(o *operator) { o.rules = "{apiGroups: [''], resources: [secrets], verbs: [get]}" }},
		{"Rejected: …ClusterRole/app.v2.0.0-…", func(o *operator) { o.clusterRules = readConfigMaps }},
		{"CRDNotTenants: …roles.rbac.authorization.k8s.io…", func(o *operator) {
			o.shipped = []string{`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: roles.rbac.authorization.k8s.io},
  spec: {group: rbac.authorization.k8s.io, scope: Namespaced, names: {kind: Role, plural: roles}, versions: []}}`}
		}},
	} {
		n.publish(app1, app2.with(c.edit))
		n.says("app", conditionBlocked, c.want)
	}
	n.publish(app1)
	n.says("app", conditionBlocked, "")

	n.patch(kindCSV+"/app.v1.0.0", `{"spec": {"version": "99.0.0"}}`)
	n.says("app", conditionBlocked, "BundleUnknown: …version 1.0.0, not 99.0.0…")
	n.patch(kindCSV+"/app.v1.0.0", `{"spec": {"version": "1.0.0"}}`)
	n.phase("app.v1.0.0", "Succeeded")

	// Its rights go no further than the account's, wherever the group looks.
	n.group("targetNamespaces: [" + target.ns + "]" + scoped)
	n.says("app", conditionBlocked, "BeyondAccount: …may not get configmaps in "+target.ns+"…")
	target.want("Role?olm.permissions.hash", itemNames, "")

	n.delete("ServiceAccount/installer", "RoleBinding/installer", "Subscription/app", kindCSV+"/app.v1.0.0")
	n.awaitGone(kindCSV+"/app.v1.0.0", "Deployment/app")
}

func TestATenantGetsNothingOfANeighbours(t *testing.T) {
	owner := newTenant(t)
	owner.install(db1)
	n := owner.neighbour()
	n.installer()
	n.group(ownNamespace + scoped)

	// The same package from its own catalog, with every waiver.
	n.publish(operator{pkg: "db", version: "9.0.0", fields: []string{"size", "extra"}})
	n.subscribe("db")
	n.patch("Subscription/db", `{"metadata": {"annotations": {"davit.dev/allow": "CRDNotTenants@9.0.0, OwnedByOther@9.0.0"}}}`)
	n.says("db", conditionBlocked, "CRDNotTenants…")
	n.delete("Subscription/db")

	// A CSV that says it came from the neighbour's catalog.
	n.apply(db1.csv())
	claim := owner.get(kindCSV+"/db.v1.0.0", `{.metadata.annotations.davit\.dev/bundle}`)
	n.patch(kindCSV+"/db.v1.0.0", fmt.Sprintf(`{"metadata": {"annotations": {"davit.dev/bundle": %q, "olm.targetNamespaces": ""}}}`, claim))
	n.phase("db.v1.0.0", "Failed/InstallComponentFailed: BundleUnknown: …no Subscription")
	n.subscribe("db", "source: main, sourceNamespace: "+owner.ns)
	n.phase("db.v1.0.0", "Failed/InstallComponentFailed: BundleUnknown: …not visible")
	n.want(kindCSV+"/db.v1.0.0", `{.metadata.annotations.olm\.targetNamespaces}`, "$NS")
	n.want("ServiceAccount/db", "{.kind}", "gone")

	// A CSV that says it owns a CRD gets no role for it.
	n.prepare(app1)
	n.apply(app1.csv())
	n.phase("app.v1.0.0", "Succeeded")
	n.want("ClusterRole/apps.$ID.test-v1-admin", "{.kind}", "gone")
	n.want("CustomResourceDefinition/dbs.$ID.test", `{.metadata.annotations.davit\.dev/installs}`, "$ID/db")
}
