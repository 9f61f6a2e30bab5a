package engine_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

// eventually waits for a read that depends on the server having noticed a CRD change.
func (t target) eventually(path, value string) {
	t.w.t.Helper()
	testkit.Eventually(t.w.t, func() error {
		object, err := t.w.admin.Get(t.w.t.Context(), t.resource, t.namespace, t.name)
		if err != nil || object == nil {
			return fmt.Errorf("no object: %w", err)
		}
		if got, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...); fmt.Sprint(got) != value {
			return fmt.Errorf("%s = %v, want %s", path, got, value)
		}
		return nil
	})
}

func TestAStoredFieldIsNotDropped(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "colour", "unused"))))
	w.widget("v1").apply("user", widget("v1", "size: large, colour: red"))
	second := w.release("2", crd("", version("v1", true, "size", "colour")))
	approved := w.plan(second)
	w.widget("v1").patch("user", `{"spec": {"unused": "until now"}}`)
	_, err := w.engine.Apply(t.Context(), approved, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "changed since the plan", "spec.unused")
	w.widget("v1").want("spec.unused", "until now")
	w.widget("v1").patch("user", `{"spec": {"unused": null}}`)
	w.install(second)

	lossy := w.release("3", crd("", version("v1", true, "size")))
	w.refused(w.plan(lossy), check.ValueDropped, "spec.colour", "$NS/one")
	options := allow(check.ValueDropped)
	w.refused(w.plan(lossy, options), finding.BackupRequired)
	options.Backup = filepath.Join(t.TempDir(), "widgets.backup")
	w.wantRows(w.install(lossy, options), "backup CustomResourceDefinition", "update CustomResourceDefinition")
	if saved := must(os.ReadFile(options.Backup))(t); !strings.Contains(string(saved), `"colour":"red"`) {
		t.Errorf("the backup lacks the dropped value: %s", saved)
	}
}

func TestACRDThatWouldNeverBeServedIsRefused(t *testing.T) {
	w := newWorld(t)
	widgets := crd("", version("v1", true, "size"))
	w.install(w.release("1", widgets))
	renamed := strings.ReplaceAll(widgets, "widgets", "widgetry")
	w.refused(w.plan(w.release("2", renamed)), plan.CRDNameTaken, "widgets.$NS.test has the name Widget.")
}

func TestAPlaceholderCABundleDoesNotKeepACRDFromBeingServed(t *testing.T) {
	w := newWorld(t)
	const conversion = "conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: web}}}},"
	rel := w.release("1", crd(conversion, version("v1", true, "size")), widget("v1", "size: large"))
	w.install(rel)
	w.widget("v1").want("spec.size", "large")
	w.settled(rel)
}

func TestANewFieldAndItsFirstUseInOneRun(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size")), widget("v1", "size: large")))
	second := w.release("2", crd("", version("v1", true, "size", "colour")), widget("v1", "size: large, colour: red"))
	w.install(second)
	w.widget("v1").want("spec.colour", "red")
	w.settled(second)
}

func TestDroppingAStoredVersionMigrates(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "colour")), deployment("web:1", "")))
	w.widget("v1").apply("user", widget("v1", "size: large, colour: red"))
	w.deployment().patch("autoscaler", `{"spec": {"replicas": 2}}`, "scale")
	w.refused(w.plan(w.release("2", crd("", version("v2", true, "size")))), check.ValueDropped, "spec.colour")

	second := w.release("2", crd("", version("v2", true, "size", "colour")), deployment("web:1", ""))
	w.wantRows(w.install(second), "stop Deployment", "migrate CustomResourceDefinition", "update CustomResourceDefinition", "update Deployment")
	w.crd().want("status.storedVersions", "[v2]")
	w.deployment().want("status.readyReplicas", "2")
	w.widget("v2").apply("another", widget("v2", "size: small"))
	w.widget("v2").want("spec", "map[colour:red size:small]")
	w.settled(second)

	w.apply(w.planRollback())
	w.crd().want("status.storedVersions", "[v1]")
	w.widget("v1").eventually("spec", "map[colour:red size:small]")
}

func TestACheckThatFailsMidRunRestoresTheOperator(t *testing.T) {
	w := newWorld(t)
	first := w.release("1", crd("", version("v1", true, "size", "colour")), deployment("web:1", ""))
	w.install(first)
	w.widget("v1").apply("user", widget("v1", "size: large"))
	change := w.plan(w.release("2", crd("", version("v2", true, "size")), deployment("web:2", "")))
	w.widget("v1").apply("user", widget("v1", "size: large, colour: red"))

	_, err := w.engine.Apply(t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "spec.colour", "rolled back to revision 1")
	w.widget("v1").want("spec.colour", "red")
	w.deployment().want("status.readyReplicas", "1")
	w.settled(first)
}

func TestRollbackKeepsANewerCRDThatHoldsMore(t *testing.T) {
	w := newWorld(t)
	first := w.release("1", crd("", version("v1", true, "size")), configMap("c", "version: one"))
	w.install(first)
	w.install(w.release("2", crd("", version("v1", true, "size", "colour")), configMap("c", "version: two")))
	w.widget("v1").apply("user", widget("v1", "colour: red"))
	change := w.apply(w.planRollback())
	w.wantRows(change, "update ConfigMap")
	if !change.Findings.Has(plan.NewerCRDKept) {
		t.Errorf("findings = %v", change.Findings)
	}

	// The rest is still repaired, with that CRD left as it is.
	if err := w.admin.Typed.CoreV1().ConfigMaps(w.ns).Delete(t.Context(), "c", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	w.wantRows(w.apply(w.plan(first)), "create ConfigMap")
	w.widget("v1").want("spec.colour", "red")
}

// converter is a conversion webhook between v1's spec.size and v2's spec.scale.
type converter struct {
	down, starting, refusing atomic.Bool
	// conversion is the CRD field that names it, followed by a comma.
	conversion string
}

func newConverter(t *testing.T) *converter {
	c := &converter{}
	server := httptest.NewTLSServer(c)
	t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	c.conversion = fmt.Sprintf("conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}},", server.URL, ca)
	return c
}

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || c.down.Load() {
		panic(http.ErrAbortHandler)
	}
	if c.starting.Load() {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	if c.refusing.Load() {
		review.Response.Result = metav1.Status{Status: metav1.StatusFailure, Message: "unknown version"}
	}
	from, to := `"scale":`, `"size":`
	if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v2") {
		from, to = to, from
	}
	for _, raw := range review.Request.Objects {
		object := &unstructured.Unstructured{}
		_ = object.UnmarshalJSON([]byte(strings.ReplaceAll(string(raw.Raw), from, to)))
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: object})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func TestANewVersionWaitsForItsWebhook(t *testing.T) {
	w, hook := newWorld(t), newConverter(t)
	first := w.release("1", crd("", version("v1", true, "size")), deployment("web:1", ""))
	w.install(first)
	w.widget("v1").apply("user", widget("v1", "size: large"))

	hook.starting.Store(true)
	second := w.release("2", crd(hook.conversion, version("v1", false, "size"), version("v2", true, "scale")), deployment("web:2", ""))
	run := must(w.engine.Start(t.Context(), w.plan(second).Plans[0], nil))(t)
	for !slices.ContainsFunc(must(run.Advance())(t), func(wait apply.Wait) bool { return strings.Contains(wait.Message, "unable to handle") }) {
		<-run.Wake()
	}
	w.crd().want("status.storedVersions", "[v1]")
	w.widget("v1").apply("user", widget("v1", "size: larger"))
	hook.starting.Store(false)
	for len(must(run.Advance())(t)) > 0 {
		<-run.Wake()
	}
	run.Close()
	w.crd().want("status.storedVersions", "[v1 v2]")
	w.widget("v2").apply("operator", widget("v2", "scale: largest"))
	w.settled(second)

	// Going back, the objects are migrated while the webhook still answers.
	w.wantRows(w.apply(w.planRollback()), "migrate CustomResourceDefinition", "update CustomResourceDefinition", "update Deployment")
	hook.down.Store(true)
	w.crd().want("status.storedVersions", "[v1]")
	w.crd().want("spec.conversion", "map[strategy:None]")
	w.widget("v1").apply("user", widget("v1", ""))
	w.widget("v1").want("spec.size", "largest")
	w.settled(first)
}

func TestAVersionThatOnlyTheNewWebhookCanDrop(t *testing.T) {
	w, hook := newWorld(t), newConverter(t)
	first := w.release("1", crd("", version("v1", true, "size")), deployment("web:1", ""))
	w.install(first)
	w.widget("v1").apply("user", widget("v1", "size: large"))
	only := crd(hook.conversion, version("v2", true, "scale"))
	w.refused(w.plan(w.release("2", only)), check.ValueDropped, "spec.size")

	hook.refusing.Store(true)
	second := w.release("2", only, deployment("web:2", ""))
	_, err := w.engine.Apply(t.Context(), w.plan(second), engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "unknown version", "rolled back to revision 1")
	w.crd().want("spec.conversion", "map[strategy:None]")
	w.settled(first)

	hook.refusing.Store(false)
	w.install(second)
	w.crd().want("status.storedVersions", "[v2]")
	w.widget("v2").want("spec.scale", "large")
	w.settled(second)
}

func TestCRDsAloneHoldStorageBackUntilConversionWorks(t *testing.T) {
	w, hook := newWorld(t), newConverter(t)
	w.install(w.release("1", crd("", version("v1", true, "size"))))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	hook.down.Store(true)
	unserved := strings.Replace(version("v1", false, "size"), "served: true", "served: false", 1)
	second := w.release("2", crd(hook.conversion, unserved, version("v2", true, "scale")))
	if change := w.install(second); !change.Findings.Has(plan.HeldBack) {
		t.Errorf("findings = %v", change.Findings)
	}
	w.crd().want("status.storedVersions", "[v1]")
	w.settled(second)
	w.widget("v1").want("spec.size", "large")

	hook.down.Store(false)
	w.widget("v2").eventually("spec.scale", "large")
	w.install(second)
	w.crd().want("status.storedVersions", "[v1 v2]")
}

func TestDeletingCRDs(t *testing.T) {
	w := newWorld(t)
	rel := w.release("1", crd("", version("v1", true, "size")), deployment("web:1", ""))
	w.install(rel)
	w.widget("v1").apply("user", widget("v1", "size: large"))
	w.widget("v1").patch("operator", `{"metadata": {"finalizers": ["test/clean-up"]}}`)
	options := plan.Options{DeleteCRDs: true}
	w.refused(w.planUninstall(w.id(), options), removal.CRDHasObjects, "--backup")

	options.Backup = filepath.Join(t.TempDir(), "widgets.backup")
	err := w.applyUntil(w.planUninstall(w.id(), options), engine.ErrTimeout, engine.ApplyOptions{}, func(e progress.Event) bool { return e.Kind == progress.Waiting })
	w.says(err, "timed out", "test/clean-up")
	w.deployment().want("status.readyReplicas", "1")

	w.widget("v1").patch("operator", `{"metadata": {"finalizers": null}}`)
	w.apply(w.planUninstall(w.id(), options))
	w.crd().wantGone()
	if saved := must(os.ReadFile(options.Backup))(t); !strings.Contains(string(saved), `"size":"large"`) {
		t.Errorf("the second run spoilt the backup: %s", saved)
	}
}

func TestSomeoneElsesCRDsAreCheckedAndAwaited(t *testing.T) {
	w := newWorld(t)
	needing := func(versions ...string) *release.Release {
		rel := w.release("1", crd("", versions...), deployment("web:1", ""))
		rel.Components[0].Objects[0].External = true
		return rel
	}
	rel := needing(version("v1", true, "size"))
	run := must(w.engine.Start(t.Context(), w.plan(rel).Plans[0], nil))(t)
	if waits := must(run.Advance())(t); len(waits) != 1 || !waits[0].Object.IsCRD() {
		t.Fatalf("waits = %v, want the CRD", waits)
	}
	w.deployment().wantGone()
	w.crd().apply("team", crd("", version("v1", true, "size")))
	for len(must(run.Advance())(t)) > 0 {
		<-run.Wake()
	}
	run.Close()
	w.settled(rel)
	w.refused(w.plan(needing(version("v2", true, "size"))), plan.VersionNotServed, "v2")
	w.wantRows(w.planUninstall(w.id()), "delete Deployment")
}
