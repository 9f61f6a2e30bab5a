package olmv0

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/testkit"
)

// quiet waits until the controller has made no write in the namespace for a while, and returns how many it has made.
func (n *tenant) quiet() int {
	n.t.Helper()
	const while = 2 * time.Second
	count, since := len(n.writes()), time.Now()
	testkit.Eventually(n.t, func() error {
		writes := n.writes()
		if len(writes) != count {
			count, since = len(writes), time.Now()
		}
		if time.Since(since) < while {
			return fmt.Errorf("it is still writing: %v", writes[len(writes)-1])
		}
		return nil
	})
	return count
}

func TestAKilledControllersUpgradeIsFinishedAndTheRestIsLeftAlone(t *testing.T) {
	n := soleTenant(t)
	resting := n.neighbour()
	resting.install(db1.with(func(o *operator) { o.spec = admissionWebhook("db") }))
	n.install(app1)
	resting.await("Operator/db.$NS", "{.status.components.refs[*].conditions[*].type}", "Succeeded Installed CatalogSourcesUnhealthy CatalogPolled")
	resting.await("OperatorGroup/main", `{.metadata.annotations.olm\.providedAPIs}`, "Db.v1.$ID.test")

	rig.faults.Store(n.ns, http.StatusServiceUnavailable)
	n.publish(app1, app2)
	n.phase("app.v1.0.0", "Replacing/BeingReplaced")
	before := resting.quiet()
	rig.kill()
	rig.faults.Delete(n.ns)
	startController(t)

	// The next controller waits out the dead one's lock, beside the other tests.
	t.Parallel()
	n.phase("app.v2.0.0", "Succeeded")
	n.awaitGone(kindCSV + "/app.v1.0.0")
	n.want("Deployment/app", podImage+" "+ownerNames, "app:2.0.0 app.v2.0.0")
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete Complete")
	if writes := resting.writes()[before:]; len(writes) > 0 {
		t.Errorf("a restart and the time since wrote %v", writes)
	}
}

func TestADeadCatalogBlocksOnlyItsOwnPackages(t *testing.T) {
	n := newTenant(t)
	n.catalog("dead", catalogs.Source{Fault: errors.New("nothing is there")})
	n.subscribe("db", "source: dead, sourceNamespace: $NS")
	n.install(app1)
	n.says("db", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "UnhealthyCatalogSourceFound: …$NS/dead…")
	n.says("db", v1alpha1.SubscriptionResolutionFailed, "ErrorPreventedResolution: …nothing is there")
	n.publishAs("dead", "", db1)
	n.phase("db.v1.0.0", "Succeeded")
	n.says("db", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "AllCatalogSourcesHealthy…")
}

func TestABusyRegistryIsWaitedFor(t *testing.T) {
	n := newTenant(t)
	var busy atomic.Bool
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if busy.Load() && strings.Contains(r.URL.Path, "/manifests/") {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	pushed := app1.with(func(o *operator) { o.bundleImage = server.Listener.Addr().String() + "/app:1" })
	image := must(crane.Image(map[string][]byte{"manifests/csv.yaml": []byte(n.expand(app1.csv())), "manifests/crd.yaml": []byte(n.expand(app1.crd()))}))(t)
	check(t, crane.Push(image, pushed.bundleImage, crane.WithAuth(authn.Anonymous)))

	busy.Store(true)
	n.group(ownNamespace)
	n.publish(pushed)
	n.subscribe("app")
	n.says("app", v1alpha1.SubscriptionBundleUnpackFailed, "BundleUnpackFailed: …"+pushed.bundleImage+"…")
	busy.Store(false)
	n.phase("app.v1.0.0", "Succeeded")
	n.says("app", v1alpha1.SubscriptionBundleUnpackFailed, "")
}

func TestAFailedPlanIsTriedAgain(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1)
	rig.faults.Store(n.ns, http.StatusForbidden)
	n.subscribe("app")
	n.says("app", v1alpha1.SubscriptionInstallPlanFailed, "InstallComponentFailed: …out of order…")
	rig.faults.Delete(n.ns)
	n.phase("app.v1.0.0", "Succeeded")
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete")
	n.says("app", v1alpha1.SubscriptionInstallPlanFailed, "")
}

func TestASubscriptionCanBeErasedOrRecreatedWithNoRestart(t *testing.T) {
	n := newTenant(t)
	const config, installed = "config: {env: [{name: LEVEL, value: high}]}", "AtLatestKnown app.v1.0.0 app.v1.0.0"
	n.install(app1, config)
	n.want("Deployment/app", "{.metadata.generation} {.spec.template.spec.containers[0].env[*].value}", "… high app.v1.0.0")
	pods := n.pods()
	n.await("InstallPlan?", "{.items[*].status.phase}", "Complete")
	n.patch("Subscription/app", `[{"op": "remove", "path": "/status"}]`, "status")
	n.await("Subscription/app", progress+" {.status.installPlanRef.name}", installed+" install-…")

	n.delete("Subscription/app")
	n.await("InstallPlan?", itemNames, "")
	n.quiet()
	n.subscribe("app", config)
	n.await("Subscription/app", progress, installed)
	n.quiet()
	if now := n.pods(); now != pods {
		t.Errorf("the pods were %s, and are %s", pods, now)
	}

	n.subscribe("app", "config: {env: [{name: LEVEL, value: low}]}")
	n.await("Deployment/app", "{.spec.template.spec.containers[0].env[*].value}", "low app.v1.0.0")
}

func TestHandEditsArePutBackWithNoCatalog(t *testing.T) {
	n := newTenant(t)
	n.install(app1.with(func(o *operator) {
		o.shipped = []string{"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}"}
	}))
	n.delete("CatalogSource/main")
	n.patch("Deployment/app", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other:1"}]`)
	n.await("Deployment/app", podImage, "app:1.0.0")
	n.delete("ConfigMap/settings")
	n.await("ConfigMap/settings", "{.data.a}", "b")
	n.delete("Deployment/app")
	n.await("Deployment/app", "{.status.readyReplicas}", "1")
	n.phase("app.v1.0.0", "Succeeded")

	// The CSV is the input, so an edit of that does roll out.
	n.patch(kindCSV+"/app.v1.0.0", `[{"op": "replace", "path": "/spec/install/spec/deployments/0/spec/template/spec/containers/0/image", "value": "app:fixed"}]`)
	n.await("Deployment/app", podImage, "app:fixed")
	n.want("ConfigMap/settings", "{.data.a}", "b")
}

func TestASecondSubscriptionWaitsForTheClusterWideOneAndADeletedNamespaceLeavesOnlyCRDs(t *testing.T) {
	n := newTenant(t)
	// Its copies reach every test, so no other has its name.
	wide := operator{pkg: "wide", version: "1.0.0", spec: admissionWebhook("wide")}
	n.group("")
	n.publish(wide)
	n.subscribe("wide")
	n.phase("wide.v1.0.0", "Succeeded")
	n.want("ClusterRole?olm.owner.namespace=$NS,olm.permissions.hash", "{.items[*].rules[*].resources[*]}", "configmaps namespaces")

	second := n.neighbour()
	second.phase("wide.v1.0.0", "Succeeded/Copied")
	second.group(ownNamespace)
	second.publish(wide)
	second.subscribe("wide")
	second.await("Subscription/wide", "{.status.conditions[*].message}", "…wide…"+n.ns+"…")
	second.want("Deployment/wide", "{.kind}", "gone")

	n.delete("Namespace/$NS")
	second.phase("wide.v1.0.0", "Succeeded/InstallSucceeded")
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "ValidatingWebhookConfiguration"} {
		n.await(kind+"?olm.owner.namespace=$NS", itemNames, "")
	}
	(&tenant{t: t, ns: metav1.NamespaceSystem}).await("RoleBinding?olm.owner.namespace="+n.ns, itemNames, "")
	(&tenant{t: t, ns: metav1.NamespaceDefault}).awaitGone(kindCSV + "/wide.v1.0.0")

	second.delete("Namespace/$NS")
	second.awaitGone("ClusterRole/wides.$ID.test-v1-admin", "Operator/wide.$NS", "Operator/wide.$ID")
	n.want("CustomResourceDefinition/wides.$ID.test", "{.metadata.deletionTimestamp}", "")
}

func TestAPackageThatMakesNoLabelIsNotWrittenAgainAndAgain(t *testing.T) {
	n := newTenant(t)
	n.group(ownNamespace)
	n.publish(app1)
	n.apply("{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: typo}, spec: {name: my app, source: main, sourceNamespace: $NS}}")
	n.says("typo", v1alpha1.SubscriptionResolutionFailed, "ConstraintsNotSatisfiable: PackageNotFound…")
	n.apply("{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: capital}, spec: {name: App, source: main, sourceNamespace: $NS}}")
	n.says("capital", v1alpha1.SubscriptionResolutionFailed, "ConstraintsNotSatisfiable: PackageNotFound…")
	n.quiet()
	for _, write := range n.writes() {
		if write.Code == http.StatusUnprocessableEntity {
			t.Errorf("the server refused %s", write)
		}
	}
}
