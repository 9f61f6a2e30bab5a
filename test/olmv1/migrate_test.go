package olmv1_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

const (
	v0Catalog = `{apiVersion: operators.coreos.com/v1alpha1, kind: CatalogSource, metadata: {name: $NS-source, namespace: $NS},
  spec: {sourceType: grpc, image: "$REGISTRY/main:latest"}}`
	appCSV = "ClusterServiceVersion/$NS-app.v1.0.0"
	config = "{env: [{name: LEVEL, value: debug}]}"
)

func v0Group(spec string) string {
	return "{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: main, namespace: $NS}, spec: {" + spec + "}}"
}

func v0Subscription(spec string) string {
	return `{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: $NS-app, namespace: $NS},
  spec: {name: $NS-app, channel: stable, source: $NS-source, sourceNamespace: $NS, ` + spec + "}}"
}

func withWebhook(operators []operator) []operator {
	for i := range operators {
		operators[i].spec = webhook
	}
	return operators
}

// running is what a hand-over must leave as it is.
func (u *user) running() string {
	return u.pods() + u.get(appDeployment, " {.metadata.uid} {.spec.template}") + u.get("Secret/app-service-cert", " {.data}") + u.get("App/one", " {.metadata.uid}")
}

func (u *user) rights() string {
	var rules []string
	for _, rule := range must(must(rig.admin.As(release.ID{Namespace: u.ns, Name: "app"}))(u.t).Rights(u.t.Context(), u.ns))(u.t) {
		rules = append(rules, rule.String())
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(rules))), "\n")
}

func TestMigrateAndBack(t *testing.T) {
	u := newUser(t)
	u.push("main", withWebhook(line("1.0.0", "1.1.0")))
	u.apply(v0Catalog, v0Group("targetNamespaces: [$NS]"), v0Subscription("installPlanApproval: Manual, startingCSV: $NS-app.v1.0.0, config: "+config))
	u.await("Subscription/$NS-app", "{.status.installPlanRef.name}", "install-…")
	refusal, _ := u.davit(3, "olm migrate $NS-app -n $NS -y")
	u.same("the refusal", refusal, "…NotAtRest…")
	// A plan whose findings change is replaced and asks again, and other tests' operators can change them.
	testkit.Eventually(t, func() error {
		plan := u.get("Subscription/$NS-app", "{.status.installPlanRef.name}")
		_, err := u.of("InstallPlan", u.ns).Patch(t.Context(), plan, types.MergePatchType, []byte(`{"spec": {"approved": true}}`), metav1.PatchOptions{})
		return errors.Join(err, u.differs(appCSV, u.get(appCSV, "{.kind}"), "ClusterServiceVersion"))
	})
	u.await(appCSV, "{.status.phase}", "Succeeded")
	u.apply(appResource)
	before, rights := u.running(), u.rights()

	u.patch("Subscription/$NS-app", `{"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}}`)
	refusal, _ = u.davit(3, "olm migrate $NS-app -n $NS -y")
	u.same("the refusal", refusal, "…TrackedByGitOps…davit olm convert…")
	u.patch("Subscription/$NS-app", `{"metadata": {"labels": null}}`)
	plan, _ := u.davit(0, "olm migrate $NS-app -n $NS --dry-run")
	u.same("the plan", plan, "…create…ClusterCatalog…create…ClusterExtension…version 1.0.0, watches $NS…delete…Subscription…")
	u.want(appExtension, "{.kind}", "gone")

	for range 2 {
		u.davit(0, "olm migrate $NS-app -n $NS -y")
	}
	u.rests(app, "1.0.0")
	u.awaitGone(appCSV, "Subscription/$NS-app")
	u.want("ClusterCatalog/$NS-source", "{.spec.priority}", "-2147483648")
	u.want(appExtension, "{.spec.source.catalog.version} {.spec.source.catalog.channels[*]} {.spec.config.inline}",
		`1.0.0 stable {"deploymentConfig":{"env":[{"name":"LEVEL","value":"debug"}]},"watchNamespace":"$NS"}`)
	u.await("OperatorCondition/$NS-app.v1.0.0", "{.metadata.ownerReferences[*].kind}", "ClusterExtension")
	u.same("what runs", u.running(), before)
	u.same("its rights", u.rights(), rights)

	u.davit(0, "olm migrate $NS-app --to v0 -y")
	u.awaitGone(appExtension)
	u.await(appCSV, "{.status.phase}", "Succeeded")
	u.want("Subscription/$NS-app", `{.metadata.annotations.davit\.dev/version} {.spec.config.env[0].value}`, "1.0.0 debug")
	u.same("what runs", u.running(), before)
	u.same("its rights", u.rights(), rights)

	u.patch("Subscription/$NS-app", `{"metadata": {"annotations": null}}`)
	u.await(appDeployment, image, "app:1.1.0")
}

func TestMigrateAllWithAnAccount(t *testing.T) {
	u := soleUser(t)
	u.push("main", []operator{{name: "app", version: "1.0.0"}, {name: "db", version: "1.0.0"}})
	u.apply(installer, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: installer},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: installer, namespace: $NS}]}`,
		v0Catalog, v0Group("targetNamespaces: [$NS], serviceAccountName: installer"), v0Subscription(""), strings.ReplaceAll(v0Subscription(""), "-app", "-db"))
	u.await(appCSV, "{.status.phase}", "Succeeded")
	u.await("ClusterServiceVersion/$NS-db.v1.0.0", "{.status.phase}", "Succeeded")
	before := u.pods()
	u.davit(0, "olm migrate --all -y")
	u.rests(app, "1.0.0")
	u.rests("$NS-db", "1.0.0")
	u.want(appExtension, "{.spec.serviceAccount.name}", "installer")
	u.want("Subscription", "{.items}", "[]")
	u.same("the pods", u.pods(), before)
}

func TestMigrateSetsOffNoHeldUpgradeAndNoPruning(t *testing.T) {
	u := newUser(t)
	u.push("main", line("1.0.0"))
	u.apply(v0Catalog, v0Group(""), v0Subscription(""))
	u.await(appCSV, "{.status.phase}", "Succeeded")
	const held = "OperatorCondition/$NS-app.v1.0.0"
	u.await(held, "{.kind}", "OperatorCondition")
	u.patch(held, `{"spec": {"conditions": [{"type": "Upgradeable", "status": "False", "reason": "Busy", "message": "busy", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`)
	refusal, _ := u.davit(3, "olm migrate $NS-app -n $NS -y")
	u.same("the refusal", refusal, "…UpgradeHoldLost…davit.dev/version=1.0.0…")

	u.patch("Subscription/$NS-app", `{"metadata": {"annotations": {"davit.dev/version": "1.0.0"}, "labels": {"app.kubernetes.io/instance": "shop", "team": "data"}}}`)
	u.davit(0, "olm migrate $NS-app -n $NS -y --allow TrackedByGitOps")
	u.want(appExtension, "{.spec.source.catalog.version} {.metadata.labels}", `1.0.0 {"team":"data"}`)
}

func TestAnExtensionGoesToV0WithItsPods(t *testing.T) {
	u := newUser(t)
	u.publish(withWebhook(line("1.0.0"))...)
	u.apply(extension("app", "channels: [stable]", ""))
	u.rests(app, "1.0.0")
	u.apply(appResource)
	before := u.running()

	// This much is what a run leaves when it is killed half-way.
	u.apply(v0Group(""))
	u.patch(appExtension, `{"metadata": {"annotations": {"davit.dev/hand-over": "true"}}}`)
	u.says(app, "True/RollingOut: …leaves the install to a Subscription…")
	u.davit(0, "olm migrate $NS-app --to v0 -y")
	u.awaitGone(appExtension)
	u.await(appCSV, "{.status.phase}", "Succeeded")
	u.same("what runs", u.pods(), strings.Fields(before)[0])
	u.want(appDeployment, "{.metadata.ownerReferences[*].kind}", "ClusterServiceVersion")

	u.patch("Subscription/$NS-app", `{"spec": {"config": {"env": [{"name": "LEVEL", "value": "debug"}]}}}`)
	u.await(appDeployment, "{.spec.template.spec.containers[0].env[*].name}", "LEVEL OPERATOR_CONDITION_NAME")
	u.delete("Subscription/$NS-app", appCSV, "ClusterCatalog/$NS-main")
	must(0, rig.admin.Typed.CoreV1().RESTClient().Delete().AbsPath(u.expand("/apis/operators.coreos.com/v1alpha1/namespaces/olm/catalogsources/$NS-main")).Do(t.Context()).Error())(t)
}

func TestAHeldUpgradeStaysHeldAcrossMigrations(t *testing.T) {
	u := newUser(t)
	u.push("main", line("1.0.0"))
	u.apply(v0Catalog, v0Group(""), v0Subscription(""))
	u.await(appCSV, "{.status.phase}", "Succeeded")
	const subscription, cause = "Subscription/$NS-app", "…would upgrade $NS-app.v1.0.0 to $NS-app.v1.1.0…"
	const held = `{.status.conditions[?(@.type=="UpgradeHeld")].message}`
	u.patch(subscription, `{"spec": {"installPlanApproval": "Manual"}}`)
	u.push("main", line("1.0.0", "1.1.0"))
	u.patch("CatalogSource/$NS-source", `{"spec": {"updateStrategy": {"registryPoll": {"interval": "1h"}}}}`)
	u.await(subscription, "{.status.currentCSV}", "$NS-app.v1.1.0")
	u.patch(subscription, `{"metadata": {"annotations": {"davit.dev/held-upgrade": ""}}, "spec": {"installPlanApproval": "Automatic"}}`)
	u.await(subscription, held, cause)
	before := u.pods()

	u.davit(0, "olm migrate $NS-app -n $NS -y")
	u.says(app, "False/Blocked: UpgradeAwaitsApproval: "+cause)
	u.awaitGone(appCSV)
	u.davit(0, "olm migrate $NS-app --to v0 -y --timeout 2m")
	u.await(subscription, held, cause)
	u.same("the pods", u.pods(), before)

	u.davit(0, "approve $NS-app -n $NS -y")
	u.await(appDeployment, image, "app:1.1.0")
}

func TestConvertedFilesTakeOver(t *testing.T) {
	for _, prunedFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("pruned-first-", prunedFirst), func(t *testing.T) {
			u := newUser(t)
			u.push("main", withWebhook(line("1.0.0")))
			files := []string{v0Catalog, v0Group("targetNamespaces: [$NS]"), v0Subscription("config: " + config)}
			u.apply(files...)
			u.await(appCSV, "{.status.phase}", "Succeeded")
			u.apply(appResource)
			before := u.running()
			converted, _ := u.davit(0, "olm convert "+u.file(files...))
			prune := func() { u.delete("Subscription/$NS-app", "OperatorGroup/main", "CatalogSource/$NS-source") }

			if prunedFirst {
				prune()
				u.await(appCSV, "{.status.phase}", "Failed")
			}
			u.apply(converted)
			u.rests(app, "1.0.0")
			if u.awaitGone(appCSV); !prunedFirst {
				prune()
			}
			u.same("what runs", u.running(), before)

			u.push("main", withWebhook(line("1.0.0", "1.1.0")))
			u.patch("ClusterCatalog/$NS-source", `{"spec": {"source": {"image": {"pollIntervalMinutes": 1}}}}`)
			u.rests(app, "1.1.0")
			u.want(appDeployment, "{.spec.template.spec.containers[0].env[*].name}", "LEVEL")
		})
	}
}
