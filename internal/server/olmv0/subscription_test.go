package olmv0

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/testkit"
)

const (
	history    = "{range .status.conditions[*]}{.phase}/{.reason} {end}"
	progress   = "{.status.state} {.status.currentCSV} {.status.installedCSV}"
	planPhase  = "{.status.phase}"
	podImage   = "{.spec.template.spec.containers[0].image}"
	ownerNames = "{.metadata.ownerReferences[*].name}"
	itemNames  = "{.items[*].metadata.name}"
)

func TestASubscriptionInstallsUpgradesAndLeavesData(t *testing.T) {
	n := newTenant(t)
	first := app1.with(func(o *operator) {
		o.clusterRules = "{apiGroups: [''], resources: [nodes], verbs: [get]}"
		o.shipped = []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}", "{apiVersion: v1, kind: Secret, metadata: {name: key}}"}
	})
	n.install(first)
	n.want(kindCSV+"/app.v1.0.0", history, "Pending/RequirementsUnknown InstallReady/AllRequirementsMet Installing/InstallSucceeded …Succeeded/InstallSucceeded ")
	n.want(kindCSV+"/app.v1.0.0", `{.metadata.annotations.olm\.operatorGroup} {.metadata.annotations.olm\.targetNamespaces} {.metadata.finalizers[*]} {.metadata.annotations.operatorframework\.io/properties}`,
		`main $NS operators.coreos.com/csv-cleanup {"properties":[…olm.gvk…`)
	n.want("Deployment/app", `{.metadata.labels.olm\.owner} {.metadata.labels.olm\.owner\.kind} {.metadata.labels.tier} {.spec.revisionHistoryLimit} `+ownerNames,
		"app.v1.0.0 ClusterServiceVersion control 1 app.v1.0.0")
	n.want("Deployment/app", `{.spec.template.metadata.annotations.team} {.spec.template.metadata.annotations.olm\.targetNamespaces} {.spec.template.spec.containers[0].env[*]}`,
		`blue $NS {"name":"OPERATOR_CONDITION_NAME","value":"app.v1.0.0"}`)
	n.want("Role?olm.permissions.hash", itemNames+" {.items[*].metadata.ownerReferences[*].name}", "app.v1.0.0-app-… app.v1.0.0")
	n.want("ClusterRole?olm.owner.namespace=$NS,olm.permissions.hash", itemNames+" {.items[*].rules[*].resources[*]}", "app.v1.0.0-… nodes")
	n.want("ClusterRole/apps.$ID.test-v1-edit", "{.rules[0].verbs[*]} "+ownerNames, "create update patch delete apps.$ID.test")

	plan := n.planOf("app", "app.v1.0.0")
	n.await(plan, planPhase+" {.spec.approval} {.spec.generation} {.status.conditions[*].status} "+ownerNames, "Complete Automatic 1 True app")
	n.want(plan, "{range .status.plan[*]}{.resource.kind}={.status} {end}", "ClusterServiceVersion=Created CustomResourceDefinition=Created …BundleSecret=Created ")
	n.await("Subscription/app", progress+" {.status.conditions[*].type} {.status.conditions[0].status}", "AtLatestKnown app.v1.0.0 app.v1.0.0 CatalogSourcesUnhealthy CatalogPolled False")
	n.await("Operator/app.$NS", "{.status.components.refs[*].kind}", "…ClusterServiceVersion ConfigMap CustomResourceDefinition Deployment InstallPlan OperatorCondition … Subscription")

	n.apply("{apiVersion: $ID.test/v1, kind: App, metadata: {name: mine}, spec: {size: big}}")
	n.publish(first, app2, app3)
	n.phase("app.v3.0.0", "Succeeded")
	n.awaitGone(kindCSV+"/app.v1.0.0", kindCSV+"/app.v2.0.0", "ConfigMap/old")
	n.want("Deployment/app", podImage+" "+ownerNames, "app:3.0.0 app.v3.0.0")
	n.want("ClusterRole?olm.owner.namespace=$NS,olm.permissions.hash", itemNames, "")
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete Complete Complete")

	n.delete("Subscription/app")
	n.await("InstallPlan?", itemNames, "")
	n.want("Deployment/app", podImage, "app:3.0.0")
	n.delete(kindCSV + "/app.v3.0.0")
	n.awaitGone(kindCSV+"/app.v3.0.0", "Deployment/app", "ServiceAccount/app", "OperatorCondition/app.v3.0.0")
	n.want("App/mine", "{.spec.size}", "big")
	n.want("ClusterRole/apps.$ID.test-v1-edit", "{.kind}", "ClusterRole")
	n.delete("Operator/app.$NS")
	n.await("Operator/app.$NS", "{.status.components.refs[*].kind}", "CustomResourceDefinition")
}

func TestAManualNeighbourHoldsBackNobodyElse(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1, app2, db1)
	n.subscribe("app", manual, "startingCSV: app.v1.0.0")
	plan := n.planOf("app", "app.v1.0.0")
	n.subscribe("db")
	n.phase("db.v1.0.0", "Succeeded")
	n.want(plan, planPhase+" {.spec.approved} {.status.message}", "RequiresApproval false …Install app 1.0.0:…create Deployment/$NS/app…")
	n.want("Subscription/app", progress, "UpgradePending app.v1.0.0 ")
	n.says("app", v1alpha1.SubscriptionInstallPlanPending, "RequiresApproval: …davit approve…")

	n.patch(plan, `{"spec": {"approved": true, "approval": "Automatic"}}`)
	next := n.planOf("app", "app.v2.0.0")
	n.want("Subscription/app", progress, "UpgradePending app.v2.0.0 app.v1.0.0")
	n.await(next, "{.status.message}", "…Upgrade app from 1.0.0 to 2.0.0:…update Deployment/$NS/app: …image…")
	n.delete(next)
	n.await("InstallPlan?operators.coreos.com/app.$NS", "{.items[?(@.spec.approved==false)].status.phase}", "RequiresApproval")
}

func TestAPlanThatChangesNeedsApprovalAgain(t *testing.T) {
	n := newTenant(t)
	first := app1.with(func(o *operator) { o.fields = []string{"size", "colour"} })
	n.install(first)
	other := n.neighbour()
	n.subscribe("app", manual)
	n.publish(first, app2)
	harmless := n.planOf("app", "app.v2.0.0")

	// A new finding, which the approver has not seen.
	other.apply("{apiVersion: $ID.test/v1, kind: App, metadata: {name: theirs}, spec: {colour: red}}")
	n.approve(harmless)
	n.awaitGone(harmless)
	n.says("app", conditionBlocked, "ValueDropped: …App objects that would lose …colour: 1…davit crd backup…")
	blocked := n.planOf("app", "app.v2.0.0")
	n.await(blocked, planPhase+" {.status.message}", "RequiresApproval blocking ValueDropped…")
	n.patch("Subscription/app", `{"metadata": {"annotations": {"davit.dev/allow": "ValueDropped@2.0.0"}}}`)
	n.approve(blocked)
	n.says("app", v1alpha1.SubscriptionInstallPlanFailed, "InstallComponentFailed: ValueDropped…")
	for _, object := range []string{"Subscription/app", blocked} {
		if status := n.get(object, "{.status}"); matches(status, "…theirs…") || matches(status, "…"+other.ns+"…") {
			t.Errorf("%s names another namespace's object: %s", object, status)
		}
	}

	// Other content under the same name.
	n.publish(first, app2.with(func(o *operator) { o.fields = first.fields }))
	n.awaitGone(blocked)
	n.says("app", v1alpha1.SubscriptionInstallPlanPending, "RequiresApproval…")
	n.want("Deployment/app", podImage, "app:1.0.0")
	n.approve(n.planOf("app", "app.v2.0.0"))
	n.phase("app.v2.0.0", "Succeeded")
	other.want("App/theirs", "{.spec.colour}", "red")
}

func TestADependencyGetsASubscriptionAndInheritsManual(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1.with(func(o *operator) { o.needs = "db" }), db1)
	n.subscribe("app", manual)
	plan := n.planOf("app", "app.v1.0.0")
	n.want(plan, "{.spec.clusterServiceVersionNames[*]}", "app.v1.0.0 db.v1.0.0")
	n.approve(plan)
	n.phase("app.v1.0.0", "Succeeded")
	n.await("Subscription/db-stable-main-$NS", `InstallPlan/{.metadata.annotations.olm\.generated-by} {.spec.installPlanApproval} {.spec.startingCSV} `+progress,
		plan+" Manual db.v1.0.0 AtLatestKnown db.v1.0.0 db.v1.0.0")
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete")
}

func TestASubscriptionSaysWhatIsWrongWithItsGroup(t *testing.T) {
	n := newTenant(t)
	target := n.neighbour()
	n.publish(app1.with(func(o *operator) { o.modes = []string{"OwnNamespace"} }))
	n.subscribe("app")
	n.says("app", conditionBlocked, "NoOperatorGroup: …Create one…")
	n.await("Event?", `{.items[?(@.reason=="NoOperatorGroup")].involvedObject.kind}`, "Subscription")

	n.group("selector: {matchLabels: {picked-by: $NS}}")
	n.apply("{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: second}}")
	n.says("app", conditionBlocked, "TooManyOperatorGroups: …main, second…")
	n.await("OperatorGroup/main", "{.status.conditions[*].reason}", "MultipleOperatorGroupsFound")
	n.delete("OperatorGroup/second")
	n.says("app", conditionBlocked, "NoTargetNamespaces…")
	n.await("OperatorGroup/main", "{.status.conditions}", "")

	target.patch("Namespace/$NS", `{"metadata": {"labels": {"picked-by": "$ID"}}}`)
	n.says("app", conditionBlocked, "UnsupportedOperatorGroup: …supports OwnNamespace…")
	n.phase("app.v1.0.0", "Failed/UnsupportedOperatorGroup")
	n.group(ownNamespace)
	n.phase("app.v1.0.0", "Succeeded")
	n.says("app", conditionBlocked, "")
}

func TestASubscriptionSaysWhyItDoesNotMove(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.subscribe("app", "channel: stable")
	n.says("app", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "…: targeted catalogsource $NS/main missing…")
	n.publish(db1)
	n.says("app", v1alpha1.SubscriptionResolutionFailed, "ConstraintsNotSatisfiable: PackageNotFound…")

	n.patch("Subscription/app", `{"metadata": {"annotations": {"davit.dev/version": "<2"}}}`)
	n.publishAs("main", `{"schema": "olm.deprecations", "package": "app", "entries": [
		{"reference": {"schema": "olm.channel", "name": "stable"}, "message": "use fast"},
		{"reference": {"schema": "olm.bundle", "name": "app.v1.0.0"}, "message": "too old"}]}`, app1, app2)
	n.says("app", conditionHeld, "NewerVersionExcluded: app.v1.0.0 is installed and app.v2.0.0…")
	n.says("app", v1alpha1.SubscriptionDeprecated, ": olm.channel/stable: use fast; olm.bundle/app.v1.0.0: too old")
	n.says("app", v1alpha1.SubscriptionResolutionFailed, "")

	n.publish(app3.with(func(o *operator) { o.replaces = "" }))
	n.says("app", v1alpha1.SubscriptionDeprecated, "")
	n.patch("Subscription/app", `{"metadata": {"annotations": null}}`)
	n.says("app", conditionHeld, "UpgradeEdgeMissing…")

	plan := n.planOf("app", "app.v1.0.0")
	n.delete(kindCSV + "/app.v1.0.0")
	n.says("app", conditionBlocked, "ClusterServiceVersionDeleted…")
	n.want("Subscription/app", "{.status.state}", "UpgradePending")
	n.delete(plan)
	n.phase("app.v3.0.0", "Succeeded")
}

func TestACRDOfAnotherPackageIsNotTaken(t *testing.T) {
	n := newTenant(t)
	n.install(db1)
	other := n.neighbour()
	other.group(ownNamespace)
	rival := db1.with(func(o *operator) { o.fields = []string{"size", "shape"} })
	other.publish(app1.with(func(o *operator) { o.shipped = []string{rival.crd()} }))
	other.subscribe("app")
	other.says("app", conditionBlocked, "OwnedByOther: …CustomResourceDefinition/dbs.$ID.test: belongs to package db…")
	other.want(kindCSV+"/app.v1.0.0", "{.kind}", "gone")
	n.delete("Subscription/db", kindCSV+"/db.v1.0.0")
	other.phase("app.v1.0.0", "Succeeded")
}

func TestFivePlansAreKeptAndEachSubscriptionsLatest(t *testing.T) {
	onlyWithAll(t)
	n := newTenant(t)
	n.install(db1)
	chain := []operator{db1, app1}
	for major := 2; major <= 6; major++ {
		chain = append(chain, operator{pkg: "app", version: fmt.Sprint(major, ".0.0"), replaces: fmt.Sprint(major-1, ".0.0")})
	}
	n.publish(chain...)
	n.subscribe("app", "startingCSV: app.v1.0.0")
	for generation := 3; generation <= 7; generation++ {
		n.await("InstallPlan?", fmt.Sprintf("{.items[?(@.spec.generation>=%d)].kind}", generation), "InstallPlan…")
	}
	n.phase("app.v6.0.0", "Succeeded")
	kept := strings.Fields(n.get("InstallPlan?", "{range .items[*]}{.spec.generation}:{.spec.clusterServiceVersionNames[0]} {end}"))
	if slices.Sort(kept); strings.Join(kept, " ") != "1:db.v1.0.0 4:app.v3.0.0 5:app.v4.0.0 6:app.v5.0.0 7:app.v6.0.0" {
		t.Errorf("the plans are %v", kept)
	}
}

func TestEveryFieldOfTheConfigRollsOutAndComesOffAgain(t *testing.T) {
	n := newTenant(t)
	n.install(hooked(app1))
	const pod = "{.spec.template}"
	plain := n.get("Deployment/app", pod)
	n.subscribe("app", `config: {envFrom: [{configMapRef: {name: settings}}], volumes: [{name: scratch, emptyDir: {}}], volumeMounts: [{name: scratch, mountPath: /scratch}],
  tolerations: [{key: spot, operator: Exists}], resources: {limits: {cpu: "0.5"}}, nodeSelector: {pool: infra}, annotations: {team: green, audit: 'yes'}, selector: {matchLabels: {app: other}},
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, podAffinityTerm: {topologyKey: zone}}]}}}`)
	n.await("Deployment/app", "{.spec.template.spec.nodeSelector.pool}", "infra")
	for field, want := range map[string]string{
		".metadata.annotations.team": "blue", ".metadata.annotations.audit": "yes", ".spec.tolerations[*].key": "spot", ".spec.affinity..weight": "7",
		".spec.containers[0].envFrom[*].configMapRef.name": "settings", ".spec.containers[0].resources.limits.cpu": "500m",
		".spec.volumes[*].name": "…scratch…", ".spec.containers[0].volumeMounts[*].mountPath": "…/scratch…",
	} {
		n.want("Deployment/app", "{.spec.template"+field+"}", want)
	}
	n.want("Deployment/app", "{.metadata.annotations.team}", "green")
	n.subscribe("app")
	n.await("Deployment/app", pod+"{.metadata.annotations.team}", plain)
	n.want("InstallPlan?", "{.items[*].spec.generation}", "1")
}

func TestAPlanThatTheServerRefusesIsSaidAndTriedAgain(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1)
	n.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {validations: [{expression: 'false', message: frozen}],
  matchConstraints: {resourceRules: [{apiGroups: [operators.coreos.com], apiVersions: ['*'], operations: [CREATE], resources: [installplans]}]}}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`)
	testkit.Eventually(t, func() error {
		plan := n.parse("{apiVersion: operators.coreos.com/v1alpha1, kind: InstallPlan, metadata: {name: trial}, spec: {approval: Manual, approved: false, clusterServiceVersionNames: []}}")
		if _, err := n.of("InstallPlan").Create(t.Context(), plan, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
			return errors.New("the policy is not in force")
		}
		return nil
	})
	n.subscribe("app")
	n.says("app", v1alpha1.SubscriptionBundleUnpackFailed, "EnsureInstallPlanFailed: …frozen")
	n.quiet()
	n.delete("ValidatingAdmissionPolicyBinding/$NS", "ValidatingAdmissionPolicy/$NS")
	n.phase("app.v1.0.0", "Succeeded")
	n.says("app", v1alpha1.SubscriptionBundleUnpackFailed, "")
}
