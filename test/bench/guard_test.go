package bench

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// guardedCluster returns a fresh cluster, its client and its guard.
func guardedCluster(b *testing.B, program string) (*testcluster.Cluster, *kube.Client, *server) {
	cluster := freshCluster(b)
	client, err := kube.New(cluster.Config)
	check(b, err)
	free, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	check(b, err)
	check(b, free.Close())
	run(b, program, "guard", "install", "--url", "https://"+free.Addr().String(), "-y")
	s := serve(b, program, "guard", "serve", "--address", free.Addr().String())
	check(b, guard.Await(b.Context(), client, guard.Options{}, time.Minute))
	return cluster, client, s
}

// clusterWithIdleWebhook returns a cluster whose webhook allows each update of a CRD unread. No webhook can cost less.
func clusterWithIdleWebhook(b *testing.B) *testcluster.Cluster {
	uid := regexp.MustCompile(`"uid":"[^"]+"`)
	idle := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		review, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {%s, "allowed": true}}`, uid.Find(review[:200]))
	}))
	b.Cleanup(idle.Close)
	cluster := freshCluster(b)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: idle.Certificate().Raw}))
	run(b, peer(b, "kubectl"), "create", "--kubeconfig", cluster.Kubeconfig, "-f", write(b, filepath.Join(b.TempDir(), "idle.yaml"), fmt.Appendf(nil, `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: idle}, webhooks: [{name: idle.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %q}, matchConditions: [{name: changed, expression: object.spec.versions != oldObject.spec.versions}],
  rules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE]}]}]}`, idle.URL, ca)))
	return cluster
}

// BenchmarkGuardUpgrade applies the CRDs of two versions of a chart in turn, to a cluster with the guard and to two without.
func BenchmarkGuardUpgrade(b *testing.B) {
	program, kubectl := davit(b), peer(b, "kubectl")
	if os.Getenv("DAVIT_TEST_CHARTS") == "" {
		b.Skip("needs two versions of real charts: set DAVIT_TEST_CHARTS")
	}
	crdsOf := func(version string) string {
		return filepath.Join(os.Getenv("DAVIT_TEST_CHARTS"), monitoring, version, "charts", "crds", "crds")
	}
	plain, idle := freshCluster(b), clusterWithIdleWebhook(b)
	guarded, _, s := guardedCluster(b, program)
	var with, without, least times
	for round := range 11 {
		for cluster, took := range map[*testcluster.Cluster]*times{plain: &without, idle: &least, guarded: &with} {
			args := []string{"apply", "--server-side", "-f", crdsOf([]string{"old", "new"}[round%2]), "--kubeconfig", cluster.Kubeconfig}
			if round%2 == 1 {
				took.run(b, kubectl, args...)
			} else {
				run(b, kubectl, args...)
			}
			// The server goes on to publish the schemas, which would be charged to the next run.
			time.Sleep(3 * time.Second)
		}
	}
	report(row{work: "Upgrading " + monitoring + "'s CRDs behind the guard", unit: "s", ours: with.median(), beside: "no guard", theirs: without.median(), limit: 1.3})
	report(row{work: "The same behind a webhook that does nothing", unit: "s", ours: least.median(), beside: "no guard", theirs: without.median()})
	report(row{work: "The guard's peak memory with those", unit: "MiB", ours: s.peakMiB()})
}

// BenchmarkGuardVerdict times a refusal, and then takes the guard's memory with ten times the objects.
func BenchmarkGuardVerdict(b *testing.B) {
	const sized = "properties: {size: {type: integer}, colour: {type: string}, tags: {type: array, items: {type: string}}}"
	_, client, s := guardedCluster(b, davit(b))
	crd, err := client.CRDs.Create(b.Context(), crdtest.Widgets("example.com", crdtest.Version("v1*", sized)), metav1.CreateOptions{})
	check(b, err)
	widgets, stored := client.In(versions.Resource(crd, "v1"), metav1.NamespaceDefault), 0
	fill := func(count int) {
		var names []string
		for ; stored < count; stored++ {
			names = append(names, fmt.Sprint("w", stored))
		}
		check(b, kube.Each(b.Context(), names, func(ctx context.Context, name string) error {
			return kube.RetryIf(ctx, func(error) bool { return true }, func() error {
				_, err := widgets.Create(ctx, crdtest.Widget(crd, "v1", name, "{size: 2, colour: red, tags: [a, b, c]}"), metav1.CreateOptions{})
				return err
			})
		}))
	}
	next, err := versions.ToUnstructured(crdtest.Widgets("example.com", crdtest.Version("v1*", "properties: {size: {type: integer}, tags: {type: array, items: {type: string}}}")))
	check(b, err)
	verdict := func() time.Duration {
		start := time.Now()
		testkit.Eventually(b, func() error {
			_, err := client.Apply(b.Context(), next.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"), next, metav1.PatchOptions{FieldManager: "bench"})
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), fmt.Sprint(stored, " Widget objects")) {
				return fmt.Errorf("the answer is %w", err)
			}
			return nil
		})
		return time.Since(start)
	}
	list := func() time.Duration {
		start := time.Now()
		for options := (metav1.ListOptions{Limit: 500}); ; {
			page, err := widgets.List(b.Context(), options)
			check(b, err)
			if options.Continue = page.GetContinue(); options.Continue == "" {
				return time.Since(start)
			}
		}
	}
	fill(10_000)
	var judged, listed times
	for range 9 {
		judged, listed = append(judged, verdict()), append(listed, list())
	}
	report(row{work: "The guard's verdict on 10,000 objects", unit: "s", ours: judged.median(), beside: "a bare paged list", theirs: listed.median(), limit: 1.5})
	fill(100_000)
	b.Logf("the verdict on 100,000 objects took %s", verdict())
	report(row{work: "The guard's peak memory with 100,000 objects", unit: "MiB", ours: s.peakMiB(), beside: "the target", theirs: 150, limit: 1})
}
