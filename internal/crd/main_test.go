package crd_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

const sized = "properties: {size: {type: integer}, colour: {type: string}}"

var v = crdtest.Version

// world is one CRD, in a group of its own, on a real API server.
type world struct {
	testing.TB
	cluster *testcluster.Cluster
	client  *kube.Client
	// crd is the CRD as it was created.
	crd *versions.CRD
}

func newGroup() string { return strings.ToLower(rand.Text()[:10]) + ".example.com" }

func newWorld(t testing.TB, marked ...crdtest.MarkedVersion) *world {
	return worldOn(t, testcluster.Get(t), crdtest.Widgets(newGroup(), marked...))
}

func worldOn(t testing.TB, cluster *testcluster.Cluster, crd *versions.CRD) *world {
	t.Helper()
	w := &world{TB: t, cluster: cluster, crd: crd}
	w.client = w.through(nil)
	_, err := w.client.CRDs.Create(t.Context(), crd, metav1.CreateOptions{FieldManager: "helm"})
	w.must(err)
	// The server delays each create by two seconds while a CRD is new.
	testkit.Eventually(t, func() error {
		live := w.live()
		if !apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established) {
			return errors.New("not established")
		}
		apihelpers.FindCRDCondition(live, apiextensionsv1.Established).LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		_, err := w.client.CRDs.UpdateStatus(t.Context(), live, metav1.UpdateOptions{})
		return err
	})
	testkit.Eventually(t, func() error {
		_, err := objects.First(t.Context(), w.client, crd, 1)
		return err
	})
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// through returns a client whose requests pass through a function.
func (w *world) through(intercept func(*http.Request, http.RoundTripper) (*http.Response, error)) *kube.Client {
	config := rest.CopyConfig(w.cluster.Config)
	if intercept != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) { return intercept(r, next) })
		})
	}
	client, err := kube.New(config)
	w.must(err)
	return client
}

// dyingAfter returns a client and context that end once the server has
// committed so many writes. Locks are spared, or each next run would wait one out.
func (w *world) dyingAfter(writes int32) (context.Context, *kube.Client) {
	ctx, kill := context.WithCancel(w.Context())
	var made atomic.Int32
	return ctx, w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		counts := r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/leases") && !r.URL.Query().Has("dryRun")
		if err == nil && counts && made.Add(1) >= writes {
			response.Body.Close()
			kill()
			return nil, context.Canceled
		}
		return response, err
	})
}

func (w *world) migrator() *migrate.Migrator {
	return &migrate.Migrator{Client: w.client, Settle: 100 * time.Millisecond}
}

func (w *world) live() *versions.CRD {
	w.Helper()
	crd, err := migrate.Get(w.Context(), w.client, w.crd.Name)
	w.must(err)
	return crd
}

func (w *world) edit(change func(*versions.CRD) *versions.CRD) {
	w.Helper()
	w.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		_, err := w.client.CRDs.Update(w.Context(), change(w.live()), metav1.UpdateOptions{FieldManager: "helm"})
		return err
	}))
}

func (w *world) storeIn(version string) {
	w.edit(func(crd *versions.CRD) *versions.CRD { return versions.WithStorage(crd, version) })
}

func (w *world) in(version string) dynamic.ResourceInterface {
	return w.client.In(versions.Resource(w.crd, version), metav1.NamespaceDefault)
}

func (w *world) apply(object *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	return w.in(object.GroupVersionKind().Version).Apply(w.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager})
}

// fill applies the objects w0, w1 and so on, as the manager "gitops".
func (w *world) fill(version string, n int) {
	w.Helper()
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	w.must(kube.Each(w.Context(), numbers, func(_ context.Context, i int) error {
		_, err := w.apply(crdtest.Widget(w.crd, version, fmt.Sprint("w", i), fmt.Sprint("size: ", i)), "gitops")
		return err
	}))
}

func (w *world) get(version, name string) *unstructured.Unstructured {
	w.Helper()
	object, err := w.in(version).Get(w.Context(), name, metav1.GetOptions{})
	w.must(err)
	return object
}

// etcd counts the objects by the version that etcd itself stores them in.
func (w *world) etcd() map[string]int {
	w.Helper()
	prefix := "/registry/" + w.crd.Spec.Group + "/widgets"
	counts := map[string]int{}
	// In pages, because etcd's gateway limits the size of a reply.
	for from := []byte(prefix + "/"); ; {
		query, err := json.Marshal(map[string]any{"key": from, "range_end": []byte(prefix + "0"), "limit": 1000})
		w.must(err)
		response, err := w.cluster.EtcdClient.Post(w.cluster.EtcdEndpoint+"/v3/kv/range", "application/json", bytes.NewReader(query))
		w.must(err)
		var reply struct {
			KVs  []struct{ Key, Value []byte }
			More bool
		}
		w.must(json.NewDecoder(response.Body).Decode(&reply))
		w.must(response.Body.Close())
		for _, kv := range reply.KVs {
			var stored metav1.TypeMeta
			w.must(json.NewDecoder(bytes.NewReader(kv.Value)).Decode(&stored))
			counts[stored.GroupVersionKind().Version]++
			from = append(kv.Key, 0)
		}
		if !reply.More {
			return counts
		}
	}
}

func (w *world) wantOnlyIn(version string, n int) {
	w.Helper()
	if got := w.etcd(); len(got) != 1 || got[version] != n {
		w.Errorf("etcd holds %v, want %d in %s", got, n, version)
	}
	w.wantStored(version)
}

func (w *world) wantStored(names ...string) {
	w.Helper()
	if got := w.live().Status.StoredVersions; !slices.Equal(got, names) {
		w.Errorf("storedVersions is %v, want %v", got, names)
	}
}

func retire(ctx context.Context, m *migrate.Migrator, name, version string, until migrate.Stage) error {
	crd, err := migrate.Get(ctx, m.Client, name)
	if err != nil {
		return err
	}
	plan, err := m.PlanRetirement(ctx, crd, version, "", until)
	if err != nil {
		return err
	}
	return m.Run(ctx, plan)
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}
