package olmv0

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func admissionWebhook(pkg string) string {
	return fmt.Sprintf(`webhookdefinitions: [{type: ValidatingAdmissionWebhook, generateName: check.$ID.test, deploymentName: %s, containerPort: 9443,
  sideEffects: None, admissionReviewVersions: [v1], rules: [{apiGroups: [$ID.test], apiVersions: [v1], resources: [%[1]ss], operations: [CREATE]}]}],`, pkg)
}

func TestAHandAppliedCSVWaitsForItsRequirementsAndLosesThem(t *testing.T) {
	n := newTenant(t)
	const requirements = "{range .status.requirementStatus[*]}{.kind}={.status} {end}"
	n.apply(app1.csv())
	n.phase("app.v1.0.0", "Failed/NoOperatorGroup")
	n.group(ownNamespace)
	n.phase("app.v1.0.0", "Pending/RequirementsNotMet")
	n.want(kindCSV+"/app.v1.0.0", requirements, "CustomResourceDefinition=NotPresent ServiceAccount=NotPresent ")
	n.apply(app1.crd(), serviceAccount("app"))
	n.await(kindCSV+"/app.v1.0.0", requirements+"{.status.requirementStatus[1].dependents[*].status}", "CustomResourceDefinition=Present ServiceAccount=PresentNotSatisfied NotSatisfied")
	n.prepare(app1)
	n.phase("app.v1.0.0", "Succeeded")
	n.want("Role?olm.permissions.hash", itemNames, "")

	n.delete("ServiceAccount/app")
	n.phase("app.v1.0.0", "Pending/RequirementsNotMet")
	n.want(kindCSV+"/app.v1.0.0", history, "…Succeeded/InstallSucceeded Failed/RequirementsNotMet Pending/RequirementsNotMet ")
	n.prepare(app1)
	n.phase("app.v1.0.0", "Succeeded")

	// A Subscription adopts it.
	n.publish(app1, app2)
	n.subscribe("app")
	n.phase("app.v2.0.0", "Succeeded")
	n.awaitGone(kindCSV + "/app.v1.0.0")
}

func TestAnUnreadableObjectFailsAlone(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.apply(operator{pkg: "db", version: "one"}.csv())
	n.phase("db.vone", "Failed/InvalidInstallStrategy: the spec cannot be read")
	n.subscribe("cache", "config: {resources: {limits: {cpu: '1e1.5'}}}")
	n.says("cache", conditionBlocked, "ConfigUnreadable: …")
	n.apply(app1.csv())
	n.phase("app.v1.0.0", "Pending/RequirementsNotMet")
	n.delete(kindCSV + "/db.vone")
	n.awaitGone(kindCSV + "/db.vone")
}

func TestAnOperatorCanRefuseToBeReplaced(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.prepare(app1)
	n.apply(app1.csv())
	n.phase("app.v1.0.0", "Succeeded")
	n.want("Role/app.v1.0.0", "{.rules[*].resourceNames[*]} {.rules[*].verbs[*]}", "app.v1.0.0 get update patch")
	n.await("OperatorCondition/app.v1.0.0", "{.spec.serviceAccounts[*]} {.spec.deployments[*]} "+ownerNames, "app app app.v1.0.0")
	upgradeable := func(field, status string) {
		n.patch("OperatorCondition/app.v1.0.0", fmt.Sprintf(
			`{"spec": {%q: [{"type": "Upgradeable", "status": %q, "reason": "Busy", "message": "migrating", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`, field, status))
	}
	upgradeable("conditions", "False")
	n.await("OperatorCondition/app.v1.0.0", "{.status.conditions[*].status} {.status.conditions[*].observedGeneration}", "False 2")

	n.apply(app2.csv(), app3.with(func(o *operator) { o.replaces = "" }).csv())
	n.phase("app.v2.0.0", "Pending/OperatorConditionNotUpgradeable: …migrating")
	n.phase("app.v3.0.0", "Failed/OwnerConflict")
	n.delete(kindCSV + "/app.v3.0.0")
	n.awaitGone(kindCSV + "/app.v3.0.0")
	n.want("Deployment/app", podImage, "app:1.0.0")
	upgradeable("overrides", "True")
	n.phase("app.v2.0.0", "Succeeded")
	n.awaitGone(kindCSV + "/app.v1.0.0")
}

func TestDeletingAStuckSuccessorGoesBackAndFailForwardGoesOn(t *testing.T) {
	n := newTenant(t)
	broken := app2.with(func(o *operator) { o.image = "app:never-ready" })
	n.group(ownNamespace)
	n.prepare(app1)
	n.apply(app1.csv())
	n.phase("app.v1.0.0", "Succeeded")
	deployment := n.get("Deployment/app", "{.metadata.uid}")
	n.apply(broken.csv())
	n.phase("app.v2.0.0", "Installing/InstallWaiting: Deployment/$NS/app: ")
	n.phase("app.v1.0.0", "Replacing/BeingReplaced")
	n.delete(kindCSV + "/app.v2.0.0")
	n.awaitGone(kindCSV + "/app.v2.0.0")
	n.phase("app.v1.0.0", "Succeeded")
	n.want("Deployment/app", "{.metadata.uid} "+podImage+" "+ownerNames, deployment+" app:1.0.0 app.v1.0.0")

	// Kubernetes may never start the clock for a ReplicaSet that it has had before.
	broken = app2.with(func(o *operator) { o.image = "other:never-ready" })
	n.apply(strings.Replace(broken.csv(), "spec: {selector:", "spec: {progressDeadlineSeconds: 1, selector:", 1), app3.csv())
	n.phase("app.v2.0.0", "Failed/InstallCheckFailed")
	n.phase("app.v3.0.0", "Pending/")
	n.group(ownNamespace + ", upgradeStrategy: TechPreviewUnsafeFailForward")
	n.phase("app.v3.0.0", "Succeeded")
	n.awaitGone(kindCSV+"/app.v1.0.0", kindCSV+"/app.v2.0.0")
}

func TestWebhooksGetCertificatesThatAreReusedAndReplaced(t *testing.T) {
	n := newTenant(t)
	const configurations = "ValidatingWebhookConfiguration?olm.owner.namespace=$NS"
	n.install(hooked(app1))
	n.want("Service/app-service", "{.spec.ports[*].name} {.spec.selector.app}", "9443 app")
	n.want("Role/app-service-cert", "{.rules[*].resourceNames[*]}", "app-service-cert")
	n.await("ClusterRoleBinding?olm.owner.namespace=$NS", itemNames, "app-service-system:auth-delegator…")
	ca := n.get("Secret/app-service-cert", "{.data.olmCAKey}")
	n.want(configurations, "{.items[*].webhooks[*].name} {.items[*].webhooks[*].clientConfig.caBundle} {.items[*].webhooks[*].namespaceSelector.matchLabels}",
		"check.$ID.test "+ca+` {"olm.operatorgroup.uid/`+n.get("OperatorGroup/main", "{.metadata.uid}")+`":""}`)
	n.want("Deployment/app", "{.spec.template.metadata.annotations.olmcahash}", n.get("Secret/app-service-cert", "{.metadata.annotations.olmcahash}"))
	at := func(field string) time.Time {
		return must(time.Parse(time.RFC3339, n.get(kindCSV+"/app.v1.0.0", field)))(t)
	}
	if life := at("{.status.certsRotateAt}").Sub(at("{.status.certsLastUpdated}")); life != 729*24*time.Hour {
		t.Errorf("the certificate is renewed after %s, want 729 days", life)
	}

	n.publish(hooked(app1), hooked(app2))
	n.phase("app.v2.0.0", "Succeeded")
	n.want("Secret/app-service-cert", "{.data.olmCAKey} "+ownerNames, ca+" app.v2.0.0")

	n.delete("Secret/app-service-cert")
	n.await("Secret/app-service-cert", "{.kind}", "Secret")
	n.await("Deployment/app", "{.spec.template.metadata.annotations.olmcahash}", n.get("Secret/app-service-cert", "{.metadata.annotations.olmcahash}"))
	n.await(configurations, "{.items[*].webhooks[*].clientConfig.caBundle}", n.get("Secret/app-service-cert", "{.data.olmCAKey}"))
}

func TestAHandAppliedCSVSetsAndUnsetsConversion(t *testing.T) {
	n := newTenant(t)
	converter := operator{pkg: "converter", version: "1.0.0", modes: []string{"AllNamespaces"}, spec: `webhookdefinitions: [{type: ConversionWebhook,
  generateName: convert, deploymentName: converter, sideEffects: None, admissionReviewVersions: [v1], conversionCRDs: [converters.$ID.test]}],`}
	const crd, conversion = "CustomResourceDefinition/converters.$ID.test", "{.spec.conversion.strategy} {.spec.conversion.webhook.clientConfig.service.name}"
	n.group("")
	n.prepare(converter)
	n.apply(converter.csv())
	n.phase(converter.name(), "Succeeded")
	n.want(crd, conversion, "Webhook converter-service")
	n.delete(kindCSV + "/" + converter.name())
	n.awaitGone(kindCSV + "/" + converter.name())
	n.want(crd, conversion, "None ")
}

func TestAnAPIServiceMustBeAvailable(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1.with(func(o *operator) {
		o.spec = "apiservicedefinitions: {owned: [{name: things, group: served.$ID.example, version: v1, kind: Thing, deploymentName: app}]},"
	}))
	n.subscribe("app")
	n.phase("app.v1.0.0", "Installing/InstallWaiting: APIService/v1.served.$ID.example")
	n.want("APIService/v1.served.$ID.example", `{.spec.groupPriorityMinimum} {.spec.versionPriority} {.metadata.labels.olm\.owner}`, "2000 15 app.v1.0.0")
	n.delete("Subscription/app", kindCSV+"/app.v1.0.0")
	n.awaitGone("APIService/v1.served.$ID.example")
}

func TestADeploymentIsRepairedWhileItIsAwaited(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1.with(func(o *operator) { o.image = "app:never-ready" }))
	n.subscribe("app")
	n.phase("app.v1.0.0", "Installing/InstallWaiting")
	for range 2 {
		n.delete("Deployment/app")
		n.await("Deployment/app", podImage+" {.status.replicas}", "app:never-ready 1")
		n.patch("Deployment/app", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other:never-ready"}]`)
		n.await("Deployment/app", podImage, "app:never-ready")
	}
}
