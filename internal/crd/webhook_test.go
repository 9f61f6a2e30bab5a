package crd_test

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/status"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// converter is a conversion webhook between v1's size and v2's replicas.
type converter struct {
	*httptest.Server
	refuses atomic.Bool
}

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	from, to := "size", "replicas"
	if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v1") {
		from, to = to, from
	}
	for _, raw := range review.Request.Objects {
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON(raw.Raw) != nil || c.refuses.Load() {
			review.Response.Result = metav1.Status{Status: metav1.StatusFailure, Message: "unknown version"}
			break
		}
		if spec, _ := object.Object["spec"].(map[string]any); spec[from] != nil {
			object.Object["spec"] = map[string]any{to: spec[from]}
		}
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: object})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// newHookedWorld has three objects stored in v1.
func newHookedWorld(t *testing.T) (*world, *converter) {
	c := &converter{}
	c.Server = httptest.NewTLSServer(c)
	t.Cleanup(c.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw})
	crd := crdtest.Widgets(newGroup(), v("v1*", sized), v("v2", "properties: {replicas: {type: integer}}"))
	w := worldOn(t, testcluster.Get(t), crdtest.WithWebhook(crd, c.URL, ca))
	w.fill("v1", 3)
	return w, c
}

func (w *world) wantReplicas() {
	w.Helper()
	testkit.Eventually(w, func() error {
		object, err := w.in("v2").Get(w.Context(), "w2", metav1.GetOptions{})
		if err == nil && fmt.Sprint(object.Object["spec"]) != "map[replicas:2]" {
			return fmt.Errorf("spec is %v", object.Object["spec"])
		}
		return err
	})
}

func TestProbeTellsARefusalFromAnAbsence(t *testing.T) {
	t.Parallel()
	w, webhook := newHookedWorld(t)
	probe := func(version string) *objects.ConversionError {
		_, err := objects.Probe(t.Context(), w.client, w.crd, "v1", version)
		failed, ok := errors.AsType[*objects.ConversionError](err)
		if !ok {
			w.must(err)
		}
		return failed
	}
	if failed := probe("v2"); failed != nil || status.Of(t.Context(), w.client, w.live(), false).Webhook != status.Healthy {
		t.Errorf("a working webhook: %v", failed)
	}
	if failed := probe("v3"); failed == nil || !failed.NotYet {
		t.Errorf("a version that is not served: %+v", failed)
	}
	webhook.refuses.Store(true)
	if failed := probe("v2"); failed == nil || failed.NotYet {
		t.Errorf("a webhook that refuses: %+v", failed)
	}
	webhook.Close()
	if failed := probe("v2"); failed == nil || !failed.NotYet {
		t.Errorf("a webhook that is down: %+v", failed)
	}
	if s := status.Of(t.Context(), w.client, w.live(), false); s.Webhook != status.Failing || s.Problem == "" {
		t.Errorf("status: %+v", s)
	}
	wantError(t, retire(t.Context(), w.migrator(), w.crd.Name, "v1", migrate.Removed), "ConversionFailing")
}

func TestRetireDropsAWebhookThatNothingNeeds(t *testing.T) {
	t.Parallel()
	w, webhook := newHookedWorld(t)
	w.must(retire(t.Context(), w.migrator(), w.crd.Name, "v1", migrate.Removed))
	webhook.Close()
	w.wantOnlyIn("v2", 3)
	w.wantReplicas()
	if versions.HasWebhook(w.live()) {
		t.Error("the webhook is still configured")
	}
}

func TestDetach(t *testing.T) {
	t.Parallel()
	wantDetached := func(w *world, storage string) {
		found, err := w.migrator().Detach(w.Context(), w.crd.Name)
		if live := w.live(); err != nil || len(found) > 0 || versions.HasWebhook(live) || !slices.Equal(versions.Served(live), []string{storage}) {
			w.Fatalf("got %v, %v, serving %v", found, err, versions.Served(live))
		}
		w.wantOnlyIn(storage, 3)
	}
	t.Run("while the webhook lives", func(t *testing.T) {
		w, webhook := newHookedWorld(t)
		w.storeIn("v2")
		wantDetached(w, "v2")
		webhook.Close()
		w.wantReplicas()
		_, err := w.apply(crdtest.Widget(w.crd, "v2", "w0", "replicas: 5"), "gitops")
		w.must(err)
	})
	t.Run("alive, with objects that cannot be rewritten", func(t *testing.T) {
		w, _ := newHookedWorld(t)
		w.edit(func(crd *versions.CRD) *versions.CRD {
			root := versions.Find(crd, "v2").Schema.OpenAPIV3Schema
			root.XValidations = apiextensionsv1.ValidationRules{{Rule: "self.spec != oldSelf.spec"}}
			return versions.WithStorage(crd, "v2")
		})
		testkit.Eventually(t, func() error {
			plan, err := w.migrator().PlanDetach(t.Context(), w.live())
			if err == nil && !plan.Findings.Blocking().Has(migrate.WebhookStillNeeded) {
				err = fmt.Errorf("the findings are %v", plan.Findings)
			}
			return err
		})
	})
	t.Run("dead, with one version stored", func(t *testing.T) {
		w, webhook := newHookedWorld(t)
		webhook.Close()
		wantDetached(w, "v1")
	})
	t.Run("dead, with two versions stored", func(t *testing.T) {
		w, webhook := newHookedWorld(t)
		webhook.Close()
		w.storeIn("v2")
		found, err := w.migrator().Detach(t.Context(), w.crd.Name)
		if err != nil || !found.Has(migrate.WebhookStillNeeded) || !versions.HasWebhook(w.live()) {
			t.Errorf("got %v, %v", found, err)
		}
	})
}
