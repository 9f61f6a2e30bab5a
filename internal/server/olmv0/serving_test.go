package olmv0

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/olm/model"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestACertificateIsRenewedWhenItsTimeComes(t *testing.T) {
	n := newTenant(t)
	n.install(hooked(app1))
	const secret = "Secret/app-service-cert"
	service := "app-service." + n.ns
	aged, due, err := certs.Renew(release.Certificate{
		DNSNames: []string{"app-service", service, service + ".svc", service + ".svc.cluster.local"},
		Lifetime: 24*time.Hour + 5*time.Second, RenewBefore: 24 * time.Hour, CAKey: "olmCAKey",
	}, nil, time.Now())
	check(t, err)
	n.patch(secret, model.JSON(map[string]any{"data": aged.Object["data"]}))

	testkit.Eventually(t, func() error {
		// A certificate made before then would mean that the aged one was taken for damaged.
		if made := must(time.Parse(time.RFC3339, n.get(kindCSV+"/app.v1.0.0", "{.status.certsLastUpdated}")))(t); made.Before(due.RenewAt) {
			return fmt.Errorf("the certificate is of %s, and was due at %s", made, due.RenewAt)
		}
		return nil
	})
	n.phase("app.v1.0.0", "Succeeded")
	n.want("Deployment/app", "{.spec.template.metadata.annotations.olmcahash}", n.get(secret, "{.metadata.annotations.olmcahash}"))
	trusted := n.get("ValidatingWebhookConfiguration?olm.owner.namespace=$NS", "{.items[*].webhooks[*].clientConfig.caBundle}")
	n.want(secret, "{.data.olmCAKey}", trusted)
	if both := decoded(t, trusted); !matches(string(both), "-----BEGIN…"+string(decoded(t, due.CABundle))) {
		t.Errorf("the old pods' CA is not trusted beside the new one:\n%s", both)
	}
}

func decoded(t *testing.T, text string) []byte { return must(base64.StdEncoding.DecodeString(text))(t) }

func TestACSVFollowsTheAvailabilityOfAnAPIService(t *testing.T) {
	onlyWithAll(t)
	n := newTenant(t)
	var down atomic.Bool
	const api = "{name: things, group: up.$ID.example, version: v1, kind: Thing"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path != n.expand("/apis/up.$ID.example/v1"):
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, n.expand(`{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "up.$ID.example/v1",
				"resources": [{"name": "things", "kind": "Thing", "namespaced": false, "verbs": ["get"]}]}`))
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	defer server.Close()
	n.group(ownNamespace)
	n.prepare(db1)
	n.apply(db1.with(func(o *operator) { o.spec = "apiservicedefinitions: {required: [" + api + "}]}," }).csv())
	n.phase("db.v1.0.0", "Pending/RequirementsNotMet: …APIService…NotPresent")
	n.publish(app1.with(func(o *operator) {
		o.spec = fmt.Sprintf("apiservicedefinitions: {owned: [%s, deploymentName: app, containerPort: %d}]},", api, server.Listener.Addr().(*net.TCPAddr).Port)
	}))
	n.subscribe("app", "config: {annotations: {team: green}}")
	n.phase("app.v1.0.0", "Installing/InstallWaiting: APIService/v1.up.$ID.example")
	n.want("APIService/v1.up.$ID.example", "{.metadata.annotations.team}", "green")

	// No container runs, so the test serves in the pod's place, with the pod's certificate.
	key := func(name string) []byte {
		return decoded(t, n.get("Secret/app-service-cert", "{.data.tls\\."+name+"}"))
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(key("crt"), key("key")))(t)}}
	server.StartTLS()
	n.patch("Service/app-service", `{"spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	n.phase("app.v1.0.0", "Succeeded")
	n.phase("db.v1.0.0", "Succeeded")

	// A change of the Service has the API server look again at once.
	down.Store(true)
	n.patch("Service/app-service", `{"metadata": {"annotations": {"state": "down"}}}`)
	n.phase("app.v1.0.0", "Failed/APIServiceResourceIssue")
	down.Store(false)
	n.patch("Service/app-service", `{"metadata": {"annotations": {"state": "up"}}}`)
	n.phase("app.v1.0.0", "Succeeded")

	n.delete("Subscription/app", kindCSV+"/app.v1.0.0")
	n.awaitGone("APIService/v1.up.$ID.example")
	n.phase("db.v1.0.0", "Pending/RequirementsNotMet")
}

// converter serves a conversion webhook that refuses until it is fixed, and returns its clientConfig.
func converter(t *testing.T, fixed *atomic.Bool) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusFailure, Message: "cannot convert"}}
		if fixed.Load() {
			review.Response.Result = metav1.Status{Status: metav1.StatusSuccess}
			for _, object := range review.Request.Objects {
				var fields map[string]any
				_ = json.Unmarshal(object.Raw, &fields)
				fields["apiVersion"] = review.Request.DesiredAPIVersion
				object.Raw = []byte(model.JSON(fields))
				review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, object)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, model.JSON(review))
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, model.JSON(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

func TestAnUpgradeWhoseConversionFailsIsRolledBack(t *testing.T) {
	onlyWithAll(t)
	n := newTenant(t)
	var fixed atomic.Bool
	const crd, schema = "CustomResourceDefinition/apps.$ID.test", "served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: string}}}}}}"
	next := app2.with(func(o *operator) {
		o.definition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: apps.$ID.test}, spec: {group: $ID.test, scope: Namespaced,
  names: {kind: App, plural: apps}, versions: [{name: v1, storage: false, ` + schema + `}, {name: v2, storage: true, ` + schema + `}],
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: ` + converter(t, &fixed) + `}}}}`
	})
	n.install(app1)
	n.apply("{apiVersion: $ID.test/v1, kind: App, metadata: {name: mine}, spec: {size: big}}")
	n.publish(app1, next)
	n.phase("app.v2.0.0", "Failed/InstallComponentFailed: …rolled back…")
	n.says("app", conditionBlocked, "InstallComponentFailed: app.v2.0.0: …rolled back…")
	n.want(crd, "{.spec.versions[*].name} {.status.storedVersions[*]} {.spec.conversion.strategy}", "v1 v1 None")
	n.want("Deployment/app", podImage+" "+ownerNames, "app:1.0.0 app.v1.0.0")
	n.want("App/mine", "{.spec.size}", "big")
	n.quiet()
	n.want("Deployment/app", podImage, "app:1.0.0")

	// What runs is repaired during the pause, which that does not end.
	revision := func() int {
		return must(engine.New(rig.admin, "").Record(t.Context(), release.ID{Namespace: n.ns, Name: "app"}))(t).Latest().Number
	}
	rolledBack := revision()
	n.patch("Deployment/app", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "other"}]`)
	n.await("Deployment/app", podImage, "app:1.0.0")
	n.delete("Deployment/app")
	n.await("Deployment/app", podImage+" "+ownerNames+" {.status.availableReplicas}", "app:1.0.0 app.v1.0.0 1")
	n.phase("app.v2.0.0", "Failed/InstallComponentFailed: …rolled back…")
	if now := revision(); now != rolledBack {
		t.Errorf("the repairs took it from revision %d to %d", rolledBack, now)
	}

	// A change of its inputs ends the pause before the next try.
	fixed.Store(true)
	n.subscribe("app", "config: {env: [{name: FIXED, value: 'yes'}]}")
	n.phase("app.v2.0.0", "Succeeded")
	n.awaitGone(kindCSV + "/app.v1.0.0")
	n.want(crd, "{.spec.versions[?(@.storage==true)].name}", "v2")
	n.want("App/mine", "{.spec.size}", "big")
	n.delete("App/mine")
}

// The other install is half made, or half removed: it has one of the two bindings.
func TestAServerYieldsTheNamesOfItsBindings(t *testing.T) {
	n := newTenant(t)
	taken := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "twin-service-auth-reader"},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: "extension-apiserver-authentication-reader"},
	}
	release.Mark{Package: "other", Owners: []release.ID{{Namespace: "elsewhere", Name: "other"}}}.Stamp(taken)
	bindings := rig.admin.Typed.RbacV1().RoleBindings(metav1.NamespaceSystem)
	taken = must(bindings.Create(t.Context(), taken, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { _ = bindings.Delete(context.WithoutCancel(t.Context()), taken.Name, metav1.DeleteOptions{}) })

	n.install(operator{pkg: "twin", version: "1.0.0", spec: admissionWebhook("twin")})
	if now := must(bindings.Get(t.Context(), taken.Name, metav1.GetOptions{}))(t); now.ResourceVersion != taken.ResourceVersion {
		t.Errorf("the other install's binding has become %v", now)
	}
}
