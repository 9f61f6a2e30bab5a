package guard_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/testkit"
)

// slowScans stalls the pages that a scan asks for until it is opened, and counts them.
type slowScans struct {
	next  http.RoundTripper
	open  <-chan struct{}
	pages *atomic.Int32
}

func (s slowScans) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/widgets") && request.URL.Query().Get("limit") == "500" {
		s.pages.Add(1)
		select {
		case <-s.open:
		case <-request.Context().Done():
		}
	}
	return s.next.RoundTrip(request)
}

// awaitAnswer sends a dry run of a change until the answer says something. An empty text stands for success.
func (w *widgets) awaitAnswer(spec, says string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		if err := w.change(spec, metav1.DryRunAll); (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			return fmt.Errorf("the answer is %w, want %q", err, says)
		}
		return nil
	})
}

func TestALongScanAnswersTheRetry(t *testing.T) {
	c := newCluster(t)
	open, pages := make(chan struct{}), &atomic.Int32{}
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowScans{next, open, pages} })
	c.startGuard(config, guard.Options{Mode: guard.Enforce})
	_, err := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Patch(t.Context(), guard.Configuration, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 6}]`), metav1.PatchOptions{})
	c.must(err)
	w := c.newWidgets("large")
	w.store("plain", "{size: 2}")

	c.refused(w.change(noBanner), "StillChecking", "still checking")
	close(open)
	w.awaitAnswer(noBanner, "")
	c.must(w.change(noBanner, metav1.DryRunAll))

	// The kept verdict follows what is written after the scan, with no new scan.
	w.store("late", "{banner: "+secret+"}")
	w.awaitAnswer(noBanner, "Widget default/late would lose .spec.banner")
	if pages.Load() != 1 {
		t.Errorf("%d scans answered the retries", pages.Load())
	}
	w.store("late", "{size: 1}")
	w.awaitAnswer(noBanner, "")
}

func (c *cluster) clientConfig() admissionv1.WebhookClientConfig {
	c.t.Helper()
	configuration, err := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(c.t.Context(), guard.Configuration, metav1.GetOptions{})
	c.must(err)
	return configuration.Webhooks[0].ClientConfig
}

// post sends a review to the guard over a new connection. It returns the answer, and the certificate that was served.
func (c *cluster) post(body string) (answer string, served *x509.Certificate) {
	c.t.Helper()
	config, roots := c.clientConfig(), x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CABundle)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, *config.URL, strings.NewReader(body))
	c.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return string(text), response.TLS.PeerCertificates[0]
}

func TestTheServer(t *testing.T) {
	c := newCluster(t)
	c.enforce()

	c.run("a bad review gets a clear error", func(c *cluster) {
		const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"operation": "UPDATE", "kind": {"version": "v1", "kind": %q}, "oldObject": %s}}`
		for body, says := range map[string]string{
			"{":                              "parse error",
			fmt.Sprintf(review, "Pod", "{}"): `this review is of \"Pod\"`,
			fmt.Sprintf(review, "CustomResourceDefinition", `{"spec": {"versions": []}}`): "is not a CRD with a storage version",
			strings.Repeat(" ", 7<<20): "too large",
		} {
			answer, _ := c.post(body)
			c.says(answer, `"allowed":false`, says)
		}
	})

	c.run("a new certificate fails no request", func(c *cluster) {
		w := c.newWidgets("renewed")
		_, before := c.post("{")
		_, err := c.Client.CoreV1().Secrets(guard.Name).Patch(c.t.Context(), guard.Secret().Name, types.MergePatchType, []byte(`{"data": null}`), metav1.PatchOptions{})
		c.must(err)
		testkit.Eventually(c.t, func() error {
			c.must(w.change(noBanner, metav1.DryRunAll))
			if _, served := c.post("{"); bytes.Equal(served.Raw, before.Raw) {
				return errors.New("it serves the old certificate")
			}
			return nil
		})
		c.must(w.change(noBanner))
	})
}

func TestAnEditedGuardIsReported(t *testing.T) {
	c := newCluster(t)
	c.enforce()
	configurations := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	add := func(path, value string) {
		_, err := configurations.Patch(t.Context(), guard.Configuration, types.JSONPatchType,
			fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/%s", "value": %s}]`, path, value), metav1.PatchOptions{})
		c.must(err)
	}
	add("namespaceSelector", `{"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}`)
	c.says(c.davit(0, "guard", "status", "-o", "json"), `"healthy": true`)
	for path, value := range map[string]string{"objectSelector": `{"matchLabels": {"a": "b"}}`, "matchConditions/-": `{"name": "never", "expression": "false"}`} {
		add(path, value)
		c.says(c.davit(3, "doctor"), "GuardAltered", "has been edited")
		c.says(c.davit(0, "guard", "install", "--url", *c.clientConfig().URL, "-y"), "undoes others' edits")
		c.davit(0, "guard", "status")
	}
}
