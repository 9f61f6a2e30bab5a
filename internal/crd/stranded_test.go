package crd_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/testkit"
)

// strand stores an object in v1, as a server that lags would, and plans a migration.
func (w *world) strand(spec string) (plan *migrate.Plan) {
	w.Helper()
	object := crdtest.Widget(w.crd, "v1", "late", spec)
	object.SetUID("late")
	value, err := json.Marshal(object)
	w.must(err)
	put, err := json.Marshal(map[string][]byte{"key": []byte("/registry/" + w.crd.Spec.Group + "/widgets/default/late"), "value": value})
	w.must(err)
	response, err := w.cluster.EtcdClient.Post(w.cluster.EtcdEndpoint+"/v3/kv/put", "application/json", bytes.NewReader(put))
	w.must(err)
	w.must(response.Body.Close())
	testkit.Eventually(w, func() error {
		if _, err := migrate.NeedsRepair(w.Context(), w.client, w.live()); objects.Stranded(err) != "v1" {
			return fmt.Errorf("listing gives: %w", err)
		}
		return nil
	})
	plan, err = w.migrator().PlanMigration(w.Context(), w.live(), "")
	w.must(err)
	return plan
}

func TestAnObjectInARemovedVersionIsRescued(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v2*", sized))
	w.fill("v2", 2)
	w.must(w.migrator().Run(t.Context(), w.strand("size: 7")))
	w.wantOnlyIn("v2", 3)
	if got := fmt.Sprint(versions.Names(w.live()), w.get("v2", "late").Object["spec"], migrate.Managers(w.live())); got != "[v2] map[size:7] [helm]" {
		t.Errorf("the versions, the spec and the managers: %s", got)
	}
}

func TestARescueDropsNoValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v2*", sized))
	wantError(t, w.migrator().Run(t.Context(), w.strand("shape: round")), "would lose .spec.shape")
	if got := fmt.Sprint(w.get("v1", "late").Object["spec"]); got != "map[shape:round]" {
		t.Errorf("the spec is %s", got)
	}
}

func TestRestoreRepointsWhatOutlivedItsOwner(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file, secrets := w.backUp(), w.client.Typed.CoreV1().Secrets(metav1.NamespaceDefault)
	// The finalizer keeps the parent's dependents from the garbage collector until the restore meets it.
	_, err := w.in("v1").Patch(t.Context(), "parent", types.MergePatchType, []byte(`{"metadata":{"finalizers":["example.com/hold"]}}`), metav1.PatchOptions{})
	w.must(err)
	unsaved, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Name: w.crd.Name, OwnerReferences: w.get("v1", "child").GetOwnerReferences(),
	}}, metav1.CreateOptions{})
	w.must(err)
	w.must(w.in("v1").Delete(t.Context(), "parent", metav1.DeleteOptions{}))
	plan, err := backup.PlanRestore(t.Context(), w.client, file, false)
	w.must(err)
	release := sync.OnceFunc(func() {
		_, _ = w.in("v1").Patch(t.Context(), "parent", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	})
	_, err = backup.Restore(t.Context(), w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/widgets/parent") {
			defer release()
		}
		return next.RoundTrip(r)
	}), plan, nil)
	w.must(err)
	w.wantFamily()
	// A garbage collector that knows the kind already may have been first.
	if now, err := secrets.Get(t.Context(), unsaved.Name, metav1.GetOptions{}); err == nil && now.DeletionTimestamp == nil &&
		!slices.ContainsFunc(now.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == w.get("v1", "parent").GetUID() }) {
		t.Errorf("the Secret's owners are %v", now.OwnerReferences)
	}
}

func TestRestoreCreatesWhatVanishesMeanwhile(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file := w.backUp()
	w.must(w.in("v1").Delete(t.Context(), "parent", metav1.DeleteOptions{}))
	collect := sync.OnceFunc(func() { _ = w.in("v1").Delete(t.Context(), "child", metav1.DeleteOptions{}) })
	_, err := restore(t.Context(), w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPatch {
			collect()
		}
		return next.RoundTrip(r)
	}), file, false)
	w.must(err)
	w.wantFamily()
}
