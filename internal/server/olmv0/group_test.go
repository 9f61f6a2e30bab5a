package olmv0

import "testing"

func TestAGroupReachesItsTargets(t *testing.T) {
	n := newTenant(t)
	target := n.neighbour()
	n.group("targetNamespaces: [" + target.ns + ", $NS, $NS-later]")
	n.publish(app1)
	n.subscribe("app")
	n.phase("app.v1.0.0", "Succeeded")
	label := "olm.operatorgroup.uid/" + n.get("OperatorGroup/main", "{.metadata.uid}")
	n.await("OperatorGroup/main", `{.status.namespaces[2]} {.metadata.annotations.olm\.providedAPIs}`, "… App.v1.$ID.test")
	n.await("ClusterRole?olm.owner.kind=OperatorGroup,olm.owner.namespace=$NS", itemNames+" {.items[1].rules[*].verbs[*]}",
		"olm.og.main.admin-… olm.og.main.edit-… olm.og.main.view-… create update patch delete")
	target.want("RoleBinding?olm.permissions.hash", "{.items[*].subjects[*].namespace}", n.ns)
	target.phase("app.v1.0.0", "Succeeded/Copied")
	target.want(kindCSV+"/app.v1.0.0", `{.metadata.labels.olm\.copiedFrom} {.metadata.annotations.olm\.targetNamespaces}{.metadata.finalizers}`, n.ns+" ")
	target.patch(kindCSV+"/app.v1.0.0", `{"spec": {"displayName": "Edited"}}`)
	target.await(kindCSV+"/app.v1.0.0", "{.spec.displayName} {.status.reason}", "Test Copied")

	later := &tenant{t: t, ns: n.ns + "-later"}
	later.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")
	later.await("Role?olm.permissions.hash", itemNames, "app.v1.0.0-app-…")
	n.await("Namespace?"+label, itemNames, "…-later…")

	n.group(ownNamespace)
	target.awaitGone(kindCSV + "/app.v1.0.0")
	target.await("Role?olm.permissions.hash", itemNames, "")
	n.await("Namespace?"+label, itemNames, "$NS")
	n.await("Deployment/app", `{.spec.template.metadata.annotations.olm\.targetNamespaces}`, "$NS")

	n.delete("OperatorGroup/main")
	n.phase("app.v1.0.0", "Failed/NoOperatorGroup")
	n.await("Namespace?"+label, itemNames, "")
	n.await("ClusterRole?olm.owner.kind=OperatorGroup,olm.owner.namespace=$NS", itemNames, "")
	n.want("Deployment/app", "{.kind}", "Deployment")
}

func TestGroupsThatComeToMeetStopTheYoungerOperator(t *testing.T) {
	n := newTenant(t)
	n.install(app1)
	younger := &tenant{t: t, ns: n.ns + "-younger", id: n.id}
	younger.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}")
	younger.install(app1)
	n.await("CustomResourceDefinition?operators.coreos.com/app.$NS,operators.coreos.com/app."+younger.ns, itemNames, "apps.$ID.test")

	younger.group("targetNamespaces: [$NS, $ID]")
	younger.phase("app.v1.0.0", "Failed/InterOperatorGroupOwnerConflict: …"+n.ns)
	younger.awaitGone("Deployment/app")
	younger.await("OperatorGroup/main", `{.metadata.annotations.olm\.providedAPIs}`, "")
	n.phase("app.v1.0.0", "Succeeded")

	younger.group(ownNamespace + ", staticProvidedAPIs: true")
	younger.phase("app.v1.0.0", "Failed/CannotModifyStaticOperatorGroupProvidedAPIs")
	younger.patch("OperatorGroup/main", `{"metadata": {"annotations": {"olm.providedAPIs": "App.v1.$ID.test"}}}`)
	younger.phase("app.v1.0.0", "Succeeded")
	younger.want("Deployment/app", podImage, "app:1.0.0")
}

func TestCopiesOfClusterWideOperatorsCanBeSwitchedOff(t *testing.T) {
	n := soleTenant(t)
	other, everywhere := n.neighbour(), operator{pkg: "everywhere", version: "1.0.0"}
	n.group("")
	other.group("targetNamespaces: [$ID]")
	n.prepare(everywhere)
	other.prepare(db1)
	n.apply(everywhere.csv())
	other.apply(db1.csv())
	other.phase(everywhere.name(), "Succeeded/Copied")
	n.phase(db1.name(), "Succeeded/Copied")

	const condition = "{.status.conditions[*].reason} {.status.conditions[*].status}"
	n.apply("{apiVersion: operators.coreos.com/v1, kind: OLMConfig, metadata: {name: cluster}, spec: {features: {disableCopiedCSVs: true}}}")
	n.await("OLMConfig/cluster", condition, "CopiedCSVsDisabled True")
	other.want(kindCSV+"/"+everywhere.name(), "{.kind}", "gone")
	n.phase(db1.name(), "Succeeded/Copied")

	n.delete(kindCSV + "/" + everywhere.name())
	n.patch("OLMConfig/cluster", `{"spec": {"features": {"disableCopiedCSVs": false}}}`)
	n.await("OLMConfig/cluster", condition, "CopiedCSVsEnabled False")
}
