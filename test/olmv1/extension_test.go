package olmv1_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/testcluster"
)

func TestInstallFollowPinAndDelete(t *testing.T) {
	u := newUser(t)
	u.publish(line("1.0.0")...)
	const account = "serviceAccount: {name: installer}"
	u.apply(installer, extension("app", `channels: [stable], version: ">=1.0.0"`, account))

	u.says(app, "True/Retrying: RightsMissing: …in the whole cluster: …get configmaps; …create,patch customresourcedefinitions.apiextensions.k8s.io named apps.$NS.test"+
		"…in $NS: …create,delete,patch deployments.apps named app…--installer-rbac installer")
	u.want(appExtension, condition("Installed"), "False/Failed: …")
	u.want("CustomResourceDefinition/apps.$NS.test", "{.kind}", "gone")
	roles, _ := u.davit(0, "render $NS-app -n $NS --catalog $REGISTRY/main:latest --installer-rbac installer")
	u.apply(roles)
	u.rests(app, "1.0.0")
	u.want(appExtension, "{.status.install.bundle.name} "+condition("Installed"), "$NS-app.v1.0.0 True/Succeeded: …")
	u.want(appDeployment, `{.metadata.labels.olm\.operatorframework\.io/owner-name} {.metadata.ownerReferences[0].kind}`, "$NS-app ClusterExtension")
	u.apply(appResource)

	// A changed interval brings a poll at once, where a test would otherwise wait a minute.
	u.push("main", line("1.0.0", "1.1.0", "1.2.0"))
	u.patch("ClusterCatalog/$NS-main", `{"spec": {"source": {"image": {"pollIntervalMinutes": 1}}}}`)
	u.rests(app, "1.2.0")
	history, _ := u.davit(0, "history $NS-app -n $NS")
	if !strings.Contains(history, "1.1.0") {
		t.Errorf("an edge was skipped:\n%s", history)
	}

	u.apply(extension("app", `channels: [stable], version: "1.2.0"`, account))
	u.rests(app, "1.2.0")
	u.push("main", line("1.0.0", "1.1.0", "1.2.0", "1.3.0"), `{schema: olm.deprecations, package: $NS-app, entries: [{reference: {schema: olm.bundle, name: $NS-app.v1.2.0}, message: It leaks}]}`)
	u.patch("ClusterCatalog/$NS-main", `{"spec": {"source": {"image": {"pollIntervalMinutes": 2}}}}`)
	u.await(appExtension, condition("BundleDeprecated")+condition("Progressing"), "True/Deprecated: It leaksTrue/Succeeded: …")
	u.want(appDeployment, image, "app:1.2.0")

	u.delete(appExtension)
	u.awaitGone(appExtension, appDeployment)
	u.want("App/one", "{.spec.size}", "large")
}

func TestFaultsComeTogether(t *testing.T) {
	u := newUser(t)
	u.publish(line("1.0.0", "1.1.0")...)
	u.apply(strings.Replace(extension("app", "channels: [stabel], version: 9.x", "serviceAccount: {name: nobody}"), "namespace: $NS", "namespace: $NS-absent", 1))
	u.says(app, `True/Retrying: AccountMissing: …ChannelNotFound: …Its channels are stable…NamespaceMissing: …`+
		`VersionNotFound: …no bundles found for package "$NS-app" matching version "9.x" in channels [stabel]…Choose from 1.1.0, 1.0.0.`)
}

func TestConfigAndDrift(t *testing.T) {
	u := newUser(t)
	u.publish(operator{name: "app", version: "1.0.0", modes: []string{"OwnNamespace"}, spec: webhook})
	configure := func(inline string) {
		u.apply(extension("app", "", "config: {configType: Inline, inline: {"+inline+"}}"))
	}
	for inline, want := range map[string]string{
		"watchNamespaces: a":                   "ConfigInvalid: …watchNamespaces…",
		"deploymentConfig: {selector: {}}":     "ConfigInvalid: …takes no selector…",
		"deploymentConfig: {nodeSelector: 12}": "ConfigInvalid: …nodeSelector…",
		"watchNamespace: default":              "WatchUnsupported: …supports only OwnNamespace…",
	} {
		configure(inline)
		u.says(app, "False/InvalidConfiguration: "+want)
	}
	configure("deploymentConfig: {env: [{name: LEVEL, value: debug}]}")
	u.rests(app, "1.0.0")
	u.want(appDeployment, `{.spec.template.metadata.annotations.olm\.targetNamespaces} {.spec.template.spec.containers[0].env[0].value}`, "$NS debug")
	u.want("Secret/app-service-cert", "{.type}", "kubernetes.io/tls")

	// With no catalog, what is installed is still kept.
	u.patch("ClusterCatalog/$NS-main", `{"spec": {"availabilityMode": "Unavailable"}}`)
	u.await(appExtension, condition("Deprecated")+condition("Progressing"), "Unknown/DeprecationStatusUnknown: …True/Succeeded: …")
	u.patch(appDeployment, `{"spec": {"revisionHistoryLimit": 7}}`)
	u.await(appDeployment, "{.spec.revisionHistoryLimit}", "1")
	u.delete("Service/app-service")
	u.await("Service/app-service", "{.kind}", "Service")
	configure("watchNamespace: $NS")
	u.says(app, "True/Retrying: CatalogUnreadable: …its config has changed…")

	// An empty nodeSelector clears the bundle's own, so it is a change too.
	configure("deploymentConfig: {env: [{name: LEVEL, value: debug}]}")
	u.rests(app, "1.0.0")
	configure("deploymentConfig: {env: [{name: LEVEL, value: debug}], nodeSelector: {}}")
	u.says(app, "True/Retrying: CatalogUnreadable: …its config has changed…")

	// A catalog that is selected and cannot be read is not the same as none.
	configure("deploymentConfig: {env: [{name: LEVEL, value: debug}]}")
	u.rests(app, "1.0.0")
	u.apply(catalog("dead", ""))
	u.says(app, "True/Retrying: CatalogUnreadable: ClusterCatalog/$NS-dead…")
}

func TestCRDSafety(t *testing.T) {
	u := newUser(t)
	operators := line("1.0.0", "2.0.0", "3.0.0")
	operators[1].schema, operators[2].schema = "size: {type: string, enum: [small]}", "colour: {type: string}"
	u.publish(operators...)
	u.apply(extension("app", "version: 1.0.0", ""))
	u.rests(app, "1.0.0")
	u.apply(appResource, extension("app", "", ""))
	u.says(app, "False/Blocked: ObjectInvalid: …")
	u.want(appExtension, "{.status.install.bundle.version} "+condition("Installed"), "1.0.0 True/Succeeded: …")

	// What is installed is still repaired while its upgrade is refused.
	u.patch(appDeployment, `{"spec": {"revisionHistoryLimit": 7}}`)
	u.await(appDeployment, "{.spec.revisionHistoryLimit} "+image, "1 app:1.0.0")
	u.want(appExtension, condition("Progressing"), "False/Blocked: ObjectInvalid: …")

	u.apply(extension("app", "", "install: {preflight: {crdUpgradeSafety: {enforcement: None}}}"))
	u.says(app, "False/Blocked: ValueDropped: …No annotation allows a loss of data…")
	u.want(appDeployment, image, "app:2.0.0")
	u.want("App/one", "{.spec.size}", "large")

	u.patch(appExtension, `{"metadata": {"annotations": {"davit.dev/delete-crds": "true"}}}`)
	u.delete(appExtension)
	u.awaitGone(appExtension, "CustomResourceDefinition/apps.$NS.test")
}

func TestWhatIsRolledBackToIsRepaired(t *testing.T) {
	if os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("is slow: set DAVIT_TEST_ALL=1")
	}
	u := newUser(t)
	broken := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusFailure, Message: "cannot convert"}}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	defer broken.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: broken.Certificate().Raw})
	operators := line("1.0.0", "2.0.0")
	operators[1].converter = fmt.Sprintf("{url: %q, caBundle: %q}", broken.URL, base64.StdEncoding.EncodeToString(ca))
	u.publish(operators...)
	u.apply(extension("app", "version: 1.0.0", ""))
	u.rests(app, "1.0.0")
	u.apply(appResource, extension("app", "", ""))
	u.says(app, "True/Retrying: …rolled back…")
	history, _ := u.davit(0, "history $NS-app -n $NS -o json")

	u.delete(appDeployment)
	u.await(appDeployment, image+" {.status.availableReplicas}", "app:1.0.0 1")
	u.want(appExtension, "{.status.install.bundle.version} "+condition("Progressing"), "1.0.0 True/Retrying: …rolled back…")
	now, _ := u.davit(0, "history $NS-app -n $NS -o json")
	u.same("its history", now, history)
}

func TestAVersionThatNeverBecomesReady(t *testing.T) {
	u := newUser(t)
	operators := line("1.0.0", "2.0.0", "3.0.0")
	operators[1].image = "app:never-ready"
	u.publish(operators...)
	u.apply(extension("app", "version: 1.0.0", ""))
	u.rests(app, "1.0.0")
	u.apply(extension("app", "version: '>=1'", ""))
	u.says(app, "True/RollingOut: Deployment/$NS/app: …")
	u.await(appExtension, "{.status.install.bundle.version}", "2.0.0")
	// This range leaves out 3.0.0, from which there would be no way back.
	u.apply(extension("app", "version: '>=1 <3'", "progressDeadlineMinutes: 10"))
	u.await(appExtension, `{.status.conditions[?(@.type=="Progressing")].observedGeneration}`, "3")

	u.apply(extension("app", "version: 1.0.0", ""))
	u.rests(app, "1.0.0")
	u.want(appDeployment, image, "app:1.0.0")

	u.apply(extension("app", "version: 2.0.0", ""))
	u.await(appExtension, "{.status.install.bundle.version}", "2.0.0")
	u.apply(extension("app", "version: '>=2'", ""))
	u.rests(app, "3.0.0")
}

func TestABundleThatIsSlowToCome(t *testing.T) {
	u := newUser(t)
	answer := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-answer
		http.Error(w, "no such image", http.StatusNotFound)
	}))
	defer slow.Close()
	letGo := sync.OnceFunc(func() { close(answer) })
	defer letGo()
	operators := line("1.0.0", "2.0.0")
	operators[1].pulled = slow.Listener.Addr().String() + "/bundle:2"
	u.publish(operators...)
	u.apply(extension("app", "version: 1.0.0", ""))
	u.rests(app, "1.0.0")
	repaired := func() {
		u.patch(appDeployment, `{"spec": {"revisionHistoryLimit": 7}}`)
		u.await(appDeployment, "{.spec.revisionHistoryLimit}", "1")
		u.want(appExtension, "{.status.install.bundle.version}", "1.0.0")
	}

	u.apply(extension("app", "", ""))
	u.says(app, "True/RollingOut: Unpacking $NS-app.v2.0.0")
	repaired()
	letGo()
	u.says(app, "True/Retrying: …/bundle:2…")
	repaired()
}

func TestDependencies(t *testing.T) {
	u := newUser(t)
	u.publish(
		operator{name: "app", version: "1.0.0", needs: "db <2.0.0"},
		operator{name: "db", version: "1.0.0"}, operator{name: "db", version: "2.0.0", replaces: "1.0.0"},
	)
	u.apply(extension("app", "", ""))
	u.rests(app, "1.0.0")
	const db = "ClusterExtension/$NS-db"
	u.await(db, "{.spec.source.catalog.version}|{.status.install.bundle.version} "+condition("Progressing"), "|1.0.0 True/Succeeded: …chose 1.0.0, not 2.0.0…")

	u.delete(db)
	u.says("$NS-db", "…StillNeeded: …$NS/$NS-app depends on it…")
	u.delete(appExtension)
	u.awaitGone(appExtension, db, "Deployment/db")
}

func TestADependencyWatchesWhatItsDependentDoes(t *testing.T) {
	u := newUser(t)
	u.publish(
		operator{name: "app", version: "1.0.0", needs: "db >=1.0.0"},
		operator{name: "db", version: "1.0.0", needs: "disk >=1.0.0"}, operator{name: "disk", version: "1.0.0", modes: []string{"AllNamespaces"}},
	)
	roles, _ := u.davit(0, "render $NS-app -n $NS --watch default --catalog $REGISTRY/main:latest --installer-rbac installer")
	u.apply(installer, roles, extension("app", "", "serviceAccount: {name: installer}, config: {configType: Inline, inline: {watchNamespace: default}}"))
	u.rests(app, "1.0.0")
	const watched = `{.spec.template.metadata.annotations.olm\.targetNamespaces}`
	u.want("Deployment/db", watched, "default")
	u.want("Deployment/disk", watched, "")
}

func TestTheDoorsKnowEachOther(t *testing.T) {
	u := newUser(t)
	u.publish(operator{name: "app", version: "1.0.0", needs: "db >=1.0.0"}, operator{name: "db", version: "1.0.0"})
	u.davit(0, "install $NS-db -n $NS --catalog $REGISTRY/main:latest -y")
	u.apply(extension("app", "", ""))
	u.rests(app, "1.0.0")
	u.want("ClusterExtension/$NS-db", "{.kind}", "gone")

	out, _ := u.davit(3, "install $NS-app -n $NS --catalog $REGISTRY/main:latest -y")
	u.same("the refusal", out, "…ClusterExtension/$NS-app…")
	for name, namespace := range map[string]string{"$NS-twin": "$NS", "$NS-far": "default"} {
		u.apply(strings.NewReplacer("{name: $NS-app}", "{name: "+name+"}", "namespace: $NS", "namespace: "+namespace).Replace(extension("app", "", "")))
		u.says(name, "False/Blocked: InstalledElsewhere: …ClusterExtension/$NS-app has it…")
		u.delete("ClusterExtension/" + name)
		u.awaitGone("ClusterExtension/" + name)
	}
	u.apply(v0Catalog, v0Group(""), v0Subscription(""))
	u.await("Subscription/$NS-app", "{.status.conditions[*].message}", "…ClusterExtension/$NS-app…")
	u.delete("Subscription/$NS-app")
	u.want(appDeployment, "{.metadata.ownerReferences[*].name}", app)

	u.apply(extension("db", "", ""))
	u.says("$NS-db", "False/Blocked: InstalledElsewhere: …from the command line…")
	u.davit(0, "uninstall $NS-db -n $NS -y --allow StillNeeded")
	u.rests("$NS-db", "1.0.0")
}

// It runs alone, because an API with no server slows everyone's discovery.
func TestAnOwnedAPIService(t *testing.T) {
	u := soleUser(t)
	u.publish(operator{name: "app", version: "1.0.0", spec: "apiservicedefinitions: {owned: [{group: served.$NS.test, version: v1, kind: Gauge, name: gauges, deploymentName: app}]},"})
	u.apply(extension("app", "", ""))
	const apiService = "APIService/v1.served.$NS.test"
	u.await(apiService, "{.spec.service.name} {.spec.caBundle}", "app-service LS0…")
	u.await(appExtension, condition("Installed"), "True/Succeeded: …")
	u.delete(appExtension)
	u.awaitGone(appExtension, apiService)
}

func TestARestartWritesNothing(t *testing.T) {
	u := soleUser(t)
	u.publish(operator{name: "app", version: "1.0.0", spec: webhook}, operator{name: "later", version: "1.0.0"})
	u.apply(extension("app", "", ""))
	u.rests(app, "1.0.0")
	writes := func() []testcluster.Request {
		return slices.DeleteFunc(rig.controller.Writes(t), func(r testcluster.Request) bool {
			// The server's port, and so the catalog's URL, is new with each start.
			return !strings.Contains(r.URI, u.ns) || strings.Contains(r.URI, "later") || r.Resource == "clustercatalogs"
		})
	}
	rig.stop()
	before := len(writes())
	startController()
	u.apply(extension("later", "", ""))
	u.rests("$NS-later", "1.0.0")
	if more := writes()[before:]; len(more) > 0 {
		t.Errorf("the controller wrote: %v", more)
	}
}

func TestOLMInstallAndUninstallKnowOfV1(t *testing.T) {
	u := newUser(t)
	plan, _ := u.davit(0, "olm install --image example.invalid/davit:v1 --allow InputsDropped --dry-run")
	u.same("the plan", plan, "…Service…catalogd-service…")
	u.same("the plan", plan, "…ClusterCatalog…operatorhubio…")
	u.apply(extension("app", "", ""))
	u.says(app, "True/Retrying: …")
	plan, _ = u.davit(0, "olm uninstall --dry-run")
	u.same("the plan", plan, "…FinalizerCleared…ClusterExtension/$NS-app…")
	plan, refusal := u.davit(3, "uninstall olm -n olm --delete-crds --allow CRDHasObjects --dry-run -o json")
	u.same("the refusal", plan+refusal, "…OperatorsRemain…ClusterExtension/$NS-app…")
}
