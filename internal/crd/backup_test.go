package crd_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/backup"
	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// waived is the CRD as it is now, with consent to delete all its objects.
func (w *world) waived() removal.Target {
	return removal.Target{CRD: w.live(), Consent: removal.Consent{Waived: true}}
}

func (w *world) backUp() string {
	w.Helper()
	summary, err := backup.Write(w.Context(), w.client, filepath.Join(w.TempDir(), "widgets.jsonl"), w.live())
	w.must(err)
	return summary.File
}

func restore(ctx context.Context, client *kube.Client, file string, overwrite bool) (finding.List, error) {
	plan, err := backup.PlanRestore(ctx, client, file, overwrite)
	if err != nil {
		return nil, err
	}
	later, err := backup.Restore(ctx, client, plan, nil)
	return append(plan.Findings, later...), err
}

// newFamily has a parent with a status, and a child that sorts before it.
func newFamily(t *testing.T) *world {
	w := newWorld(t, v("v1*", sized))
	parent, err := w.apply(crdtest.Widget(w.crd, "v1", "parent", "size: 9007199254740993"), "gitops")
	w.must(err)
	_, err = w.in("v1").Patch(t.Context(), "parent", types.MergePatchType, []byte(`{"status":{"id":"db-17"}}`), metav1.PatchOptions{}, "status")
	w.must(err)
	child := crdtest.Widget(w.crd, "v1", "child", "size: 1")
	child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: parent.GetAPIVersion(), Kind: "Widget", Name: "parent", UID: parent.GetUID()}})
	_, err = w.apply(child, "operator")
	w.must(err)
	return w
}

func (w *world) wantFamily() {
	w.Helper()
	parent, child := w.get("v1", "parent"), w.get("v1", "child")
	if got := fmt.Sprint(parent.Object["spec"], parent.Object["status"], parent.GetAnnotations(), child.GetAnnotations()); got != "map[size:9007199254740993] map[id:db-17] map[] map[]" {
		w.Errorf("the parent's spec and status, and the annotations: %s", got)
	}
	if owners := child.GetOwnerReferences(); len(owners) != 1 || owners[0].UID != parent.GetUID() {
		w.Errorf("the child's owners are %v, want %s", owners, parent.GetUID())
	}
}

func TestBackupDeleteRestore(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file := w.backUp()
	saved, err := backup.Open(file)
	w.must(err)
	w.must(removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: w.live(), Consent: removal.Consent{Saved: saved}}))
	if left := w.etcd(); len(left) > 0 {
		t.Fatalf("etcd still holds %v", left)
	}

	if found, err := restore(t.Context(), w.client, file, false); err != nil || len(found) > 0 {
		t.Fatalf("got %v, %v", found, err)
	}
	w.wantFamily()
	// The field's manager can change it without a conflict, as before.
	_, err = w.apply(crdtest.Widget(w.crd, "v1", "parent", "size: 2"), "gitops")
	w.must(err)

	changed := w.get("v1", "parent")
	if found, err := restore(t.Context(), w.client, file, false); err != nil || !found.Has(backup.ObjectKept) || !reflect.DeepEqual(changed, w.get("v1", "parent")) {
		t.Fatalf("a restore over a changed object: %v, %v", found, err)
	}
	_, err = restore(t.Context(), w.client, file, true)
	w.must(err)
	w.wantFamily()
}

func TestRestoreKilledAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file := w.backUp()
	for writes := int32(1); ; writes++ {
		w.must(removal.DeleteObjects(t.Context(), w.client, nil, w.waived()))
		ctx, client := w.dyingAfter(writes)
		if _, err := restore(ctx, client, file, false); ctx.Err() == nil {
			if err != nil || writes < 6 {
				t.Fatalf("a whole run made %d writes and gave %v", writes-1, err)
			}
			return
		}
		_, err := restore(t.Context(), w.client, file, false)
		w.must(err)
		w.wantFamily()
	}
}

func TestFormatVersion1StillRestores(t *testing.T) {
	t.Parallel()
	w := &world{TB: t, cluster: testcluster.Get(t), crd: crdtest.Widgets("fixture.example.com")}
	w.client = w.through(nil)
	found, err := restore(t.Context(), w.client, filepath.Join("backup", "testdata", "v1.jsonl"), false)
	w.must(err)
	w.wantFamily()
	orphan, err := w.client.In(versions.Resource(w.crd, "v1"), "long-gone").Get(t.Context(), "orphan", metav1.GetOptions{})
	if err != nil || len(orphan.GetOwnerReferences()) > 0 || !found.Has(backup.OwnerMissing) {
		t.Errorf("an object whose namespace and owner are gone: %v, %v, %v", orphan, found, err)
	}
	w.must(removal.Delete(t.Context(), w.client, nil, w.waived()))
}

func TestRestoreRefusesToLoseAField(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file := w.backUp()
	w.must(removal.DeleteObjects(t.Context(), w.client, nil, w.waived()))
	w.edit(func(crd *versions.CRD) *versions.CRD {
		crd.Spec.Versions = []versions.Version{v("v1*", "{}").Version}
		return crd
	})
	_, err := restore(t.Context(), w.client, file, false)
	wantError(t, err, "would lose .spec.size")
}

func TestBackupHoldsWhatOnlyAnOlderStoredVersionHas(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", "{}"))
	_, err := w.apply(crdtest.Widget(w.crd, "v1", "w0", "colour: mauve"), "gitops")
	w.must(err)
	w.storeIn("v2")
	plan, err := w.migrator().PlanMigration(t.Context(), w.live(), "")
	w.must(err)
	wantError(t, plan.Findings.Err(), "would lose .spec.colour")
	if text, err := os.ReadFile(w.backUp()); err != nil || !strings.Contains(string(text), `"colour":"mauve"`) {
		t.Errorf("the backup is %s, %v", text, err)
	}
}

func TestBackupIsPrivateWholeAndReplacesNothing(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	first := w.backUp()
	original, err := os.ReadFile(first)
	w.must(err)
	if info, err := os.Stat(first); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
		t.Errorf("got %v, %v", info, err)
	}
	w.must(removal.DeleteObjects(t.Context(), w.client, nil, w.waived()))
	second, err := backup.Write(t.Context(), w.client, first, w.live())
	w.must(err)
	broken := w.through(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errors.New("unplugged") })
	_, err = backup.Write(t.Context(), broken, first, w.live())
	wantError(t, err, "unplugged")

	now, _ := os.ReadFile(first)
	files, _ := os.ReadDir(filepath.Dir(first))
	if string(now) != string(original) || filepath.Base(second.File) != "widgets.2.jsonl" || len(files) != 2 {
		t.Errorf("the second is %s, and the folder holds %v", second.File, files)
	}
}

func TestDeleteSparesWhatTheBackupLacks(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	saved, err := backup.Open(w.backUp())
	w.must(err)
	w.fill("v1", 1)
	wantError(t, removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: w.live(), Consent: removal.Consent{Saved: saved}}), "Widget default/w0 was created after")
	if w.get("v1", "w0").GetDeletionTimestamp() != nil || versions.IsTerminating(w.live()) {
		t.Error("the new object or its CRD is being deleted")
	}
}

func TestCatchingUpSavesNewObjectsInPlaceOfTheirNamesakes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	w.fill("v1", 1)
	file := w.backUp()
	saved, err := backup.Open(file)
	w.must(err)
	w.must(w.in("v1").Delete(t.Context(), "w0", metav1.DeleteOptions{}))
	w.fill("v1", 2)
	w.must(saved.CatchUp(t.Context(), w.client, w.live()))

	plan, err := backup.PlanRestore(t.Context(), w.client, file, false)
	w.must(err)
	if got := plan.CRDs[0]; got.Unchanged != 2 || got.Create+got.Kept != 0 {
		t.Errorf("the backup does not match the cluster: %+v", got)
	}
}

func TestACRDThatHasGoneHasNoObjects(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	w.fill("v1", 1)
	stale := w.live()
	w.must(removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: stale, Consent: removal.Consent{Waived: true}}))
	testkit.Eventually(t, func() error {
		if _, err := objects.First(t.Context(), w.client, stale, 1); err == nil {
			return os.ErrExist
		}
		return nil
	})
	if count, err := objects.Count(t.Context(), w.client, stale); count != 0 || err != nil {
		t.Errorf("count = %d, %v", count, err)
	}
	w.must(removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: stale}))
}

func TestATerminatingCRDIsNoConsentToDeleteItsSuccessor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	earlier := w.live()
	w.must(removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: earlier}))
	earlier.DeletionTimestamp = new(metav1.Now())
	w = worldOn(t, w.cluster, w.crd)
	w.fill("v1", 1)
	wantError(t, removal.Delete(t.Context(), w.client, nil, removal.Target{CRD: earlier}), "created again")
	if w.get("v1", "w0").GetDeletionTimestamp() != nil || versions.IsTerminating(w.live()) {
		t.Error("the new CRD or its object is being deleted")
	}
}

func TestWhatIsEditedAfterTheBackupIsSavedAgain(t *testing.T) {
	t.Parallel()
	w := newFamily(t)
	file := w.backUp()
	saved, err := backup.Open(file)
	w.must(err)
	_, err = w.in("v1").Patch(t.Context(), "child", types.MergePatchType, []byte(`{"spec":{"size":2},"metadata":{"ownerReferences":null}}`), metav1.PatchOptions{})
	w.must(err)
	// The other is edited at the last moment that there is.
	var once sync.Once
	client := w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/parent") {
			once.Do(func() {
				if _, err := w.in("v1").Patch(r.Context(), "parent", types.MergePatchType, []byte(`{"spec":{"size":3}}`), metav1.PatchOptions{}); err != nil {
					t.Error(err)
				}
			})
		}
		return next.RoundTrip(r)
	})
	w.must(removal.DeleteObjects(t.Context(), client, nil, removal.Target{CRD: w.live(), Consent: removal.Consent{Saved: saved}}))

	_, err = restore(t.Context(), w.client, file, false)
	w.must(err)
	if got := fmt.Sprint(w.get("v1", "child").Object["spec"], w.get("v1", "parent").Object["spec"]); got != "map[size:2] map[size:3]" {
		t.Errorf("restored %s", got)
	}
}

// expiring is a context whose deadline passes when the test says so.
type expiring struct{ context.Context } //nolint:containedctx // it is a context

func (c expiring) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestDeleteNamesTheFinalizersInTheWay(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	held := crdtest.Widget(w.crd, "v1", "held", "size: 1")
	held.SetFinalizers([]string{"example.com/hold"})
	_, err := w.apply(held, "gitops")
	w.must(err)
	ctx, expire := context.WithCancel(t.Context())
	defer expire()
	err = removal.Delete(expiring{ctx}, w.client, func(*versions.CRD, removal.Remaining) { expire() }, w.waived())
	wantError(t, err, "finalizer example.com/hold is on 1, such as default/held")
	if versions.IsTerminating(w.live()) {
		t.Fatal("the CRD was deleted before its objects")
	}

	// The controller does its part once it is waited for.
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	w.must(removal.Delete(ctx, w.client, func(*versions.CRD, removal.Remaining) {
		unstructured.RemoveNestedField(held.Object, "metadata", "finalizers")
		_, err := w.apply(held, "gitops")
		w.must(err)
	}, w.waived()))
}

func TestObjectsThatWaitForALaterCRDsDoNotHoldUpItsTurn(t *testing.T) {
	t.Parallel()
	var holders []*world
	var targets []removal.Target
	for range objects.MaxSweeps {
		w := newWorld(t, v("v1*", sized))
		held := crdtest.Widget(w.crd, "v1", "held", "size: 1")
		held.SetFinalizers([]string{"example.com/hold"})
		_, err := w.apply(held, "gitops")
		w.must(err)
		holders, targets = append(holders, w), append(targets, w.waived())
	}
	last := newWorld(t, v("v1*", sized))
	last.fill("v1", 1)

	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	finalize := func(crd *versions.CRD, _ removal.Remaining) {
		if n, err := objects.Count(ctx, last.client, last.crd); err != nil || n > 0 {
			return
		}
		if _, err := last.client.In(versions.Resource(crd, "v1"), "default").Patch(ctx, "held", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}); err != nil {
			t.Error(err)
		}
	}
	last.must(removal.Delete(ctx, last.client, finalize, append(targets, last.waived())...))
	for _, w := range append(holders, last) {
		if _, err := w.client.CRDs.Get(ctx, w.crd.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("CRD %s: %v", w.crd.Name, err)
		}
	}
}

func TestABackupIsRestoredThoughANewerVersionLacksAField(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", unsized))
	w.fill("v1", 1)
	before, file := w.get("v1", "w0").Object["spec"], w.backUp()
	w.must(w.in("v1").Delete(t.Context(), "w0", metav1.DeleteOptions{}))

	found, err := restore(t.Context(), w.client, file, false)
	w.must(err)
	if after := w.get("v1", "w0").Object["spec"]; len(found.Blocking()) > 0 || !found.Has(check.FieldNotCarried) || !reflect.DeepEqual(before, after) {
		t.Errorf("got %v and %v, want %v and a warning", after, found, before)
	}
}
