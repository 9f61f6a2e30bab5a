package engine_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/testkit"
)

// gate returns an admission webhook on widgets that answers only while the Deployment has replicas.
func (w *world) gate() string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		operator, err := w.admin.Typed.AppsV1().Deployments(w.ns).Get(r.Context(), "web", metav1.GetOptions{})
		if err != nil || *operator.Spec.Replicas == 0 || json.NewDecoder(r.Body).Decode(&review) != nil {
			panic(http.ErrAbortHandler)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Warnings: []string{"seen"}}
		_ = json.NewEncoder(reply).Encode(review)
	}))
	w.t.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: widgets.$NS.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    rules: [{apiGroups: [$NS.test], apiVersions: ["*"], resources: [widgets], operations: [UPDATE]}]}]}`, server.URL, ca)
}

func (w *world) gateObject() target {
	return w.at("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "$NS")
}

// awaitGate waits until the server calls the webhook.
func (w *world) awaitGate() {
	widget := w.widget("v1")
	testkit.Eventually(w.t, func() error {
		result := w.admin.Typed.Discovery().RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis", widget.resource.Group, "v1/namespaces", w.ns, "widgets", widget.name).Body([]byte("{}")).Do(w.t.Context())
		if len(result.Warnings()) == 0 {
			return errors.Join(errors.New("the webhook was not called"), result.Error())
		}
		return nil
	})
}

func TestAStoppedOperatorsWebhookDoesNotBarTheMigration(t *testing.T) {
	w := newWorld(t)
	gate := w.gate()
	w.install(w.release("1", crd("", version("v1", true, "size")), deployment("web:1", ""), gate))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	w.awaitGate()
	before := w.gateObject().field("webhooks")

	second := w.release("2", crd("", version("v2", true, "size")), deployment("web:2", ""), gate)
	w.install(second)
	w.crd().want("status.storedVersions", "[v2]")
	w.gateObject().want("webhooks", before)
	w.settled(second)
}

func TestAMigrationThatFailsRestartsTheOperator(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size")), deployment("web:1", "")))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	w.gateObject().apply("operator", w.gate())
	w.awaitGate()

	second := w.release("2", crd("", version("v2", true, "size")), deployment("web:2", ""))
	_, err := w.engine.Apply(t.Context(), w.plan(second), engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, "Widget $NS/one", "was rolled back to revision 1")
	w.deployment().want("status.readyReplicas", "1")
	w.widget("v1").want("spec.size", "large")
}

func TestAnObjectCreatedDuringAnUninstallKeepsItsCRD(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size")), deployment("web:1", "")))
	_, err := w.engine.Apply(t.Context(), w.planUninstall(w.id(), plan.Options{DeleteCRDs: true}), engine.ApplyOptions{
		Timeout: testkit.Timeout,
		Report: func(e progress.Event) {
			if e.Kind == progress.Written && e.Object.IsWorkload() {
				w.widget("v1").apply("user", widget("v1", "size: large"))
			}
		},
	})
	w.says(err, "created after the deletion was planned")
	w.widget("v1").want("spec.size", "large")
}

func TestAnUpgradeCanMendADeadConversionWebhook(t *testing.T) {
	w, hook := newWorld(t), newConverter(t)
	both := func(fields ...string) string {
		return crd(hook.conversion, version("v1", false, "size"), version("v2", true, fields...))
	}
	w.install(w.release("1", crd("", version("v1", true, "size")), deployment("web:1", "")))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	w.install(w.release("2", both("scale", "unused"), deployment("web:2", "")))
	hook.down.Store(true)

	cure := w.release("3", both("scale"), deployment("web:3", ""))
	// The server may still list from its cache, in which case nothing is in the way.
	if change := w.plan(cure); change.Findings.Err() != nil {
		w.refused(change, check.ObjectsUnreadable)
		if fix := change.Findings.Blocking()[0].Worded(testkit.Flags()).Fix; !strings.Contains(fix, "--skip-crds") {
			t.Errorf("the fix is %q", fix)
		}
	}
	cure.Components[0].Objects[0].External = true
	w.install(cure)
	hook.down.Store(false)
	w.widget("v2").eventually("spec.scale", "large")
	cure.Components[0].Objects[0].External = false
	w.install(cure)
	w.settled(cure)
}

func TestABackupThatWouldLackValuesExcusesNoLoss(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "colour"))))
	w.widget("v1").apply("user", widget("v1", "colour: red"))
	hidden := strings.Replace(version("v1", false, "size", "colour"), "served: true", "served: false", 1)
	w.crd().apply("someone", crd("", hidden, version("v2", true, "size")))
	w.widget("v2").eventually("kind", "Widget")
	options := plan.Options{DeleteCRDs: true, Backup: filepath.Join(t.TempDir(), "widgets.backup")}
	w.refused(w.planUninstall(w.id(), options), backup.BackupPartial, "stored in v1")
}

func TestObjectsBehindADeadConversionWebhookCanBeUninstalled(t *testing.T) {
	w, hook := newWorld(t), newConverter(t)
	w.install(w.release("1", crd(hook.conversion, version("v1", true, "size"), version("v2", false, "scale")), widget("v1", "size: large")))
	hook.down.Store(true)
	w.apply(w.planUninstall(w.id()))
	w.widget("v1").wantGone()
}
