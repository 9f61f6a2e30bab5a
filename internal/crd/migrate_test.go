package crd_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestRetireLeavesOnlyTheNewVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 20)
	// One manager's updates in two versions are two entries, which must become one.
	for version, patch := range map[string]string{"v1": `{"spec":{"colour":"red"}}`, "v2": `{"metadata":{"labels":{"a":"b"}}}`} {
		_, err := w.in(version).Patch(t.Context(), "w1", types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "editor"})
		w.must(err)
	}
	w.must(retire(t.Context(), w.migrator(), w.crd.Name, "v1", migrate.Removed))

	w.wantOnlyIn("v2", 20)
	if got := versions.Names(w.live()); !slices.Equal(got, []string{"v2"}) {
		t.Errorf("versions: %v", got)
	}
	_, err := w.apply(crdtest.Widget(w.crd, "v2", "w0", "colour: blue"), "another")
	w.must(err)
	for spec, owner := range map[string]string{"size: 99": "gitops", "colour: blue": "editor"} {
		_, err = w.apply(crdtest.Widget(w.crd, "v2", "w1", spec), "another")
		wantError(t, err, `conflict with "`+owner)
	}
}

func TestKilledAtAnyWriteTheNextRunFinishes(t *testing.T) {
	t.Parallel()
	for writes := int32(1); ; writes++ {
		w := newWorld(t, v("v1*", sized), v("v2", sized))
		w.fill("v1", 2)
		dying := w.migrator()
		ctx, client := w.dyingAfter(writes)
		dying.Client = client
		if err := retire(ctx, dying, w.crd.Name, "v1", migrate.Removed); ctx.Err() == nil {
			if err != nil || writes < 7 {
				t.Fatalf("a whole run made %d writes and gave %v", writes-1, err)
			}
			return
		}
		if stored := w.live().Status.StoredVersions; w.etcd()["v1"] > 0 && !slices.Contains(stored, "v1") {
			t.Fatalf("killed after %d writes, storedVersions is %v with objects left in v1", writes, stored)
		}
		w.must(retire(t.Context(), w.migrator(), w.crd.Name, "v1", migrate.Removed))
		w.wantOnlyIn("v2", 2)
		_, err := w.apply(crdtest.Widget(w.crd, "v2", "w0", "colour: blue"), "another")
		w.must(err)
	}
}

func TestOfTwoRunsAtOnceBothFinish(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 3)
	plan, err := w.migrator().PlanRetirement(t.Context(), w.live(), "v1", "", migrate.Removed)
	w.must(err)
	other := make(chan error)
	go func() { other <- w.migrator().Run(t.Context(), plan) }()
	w.must(errors.Join(w.migrator().Run(t.Context(), plan), <-other))
	w.wantOnlyIn("v2", 3)

	w.edit(func(crd *versions.CRD) *versions.CRD {
		crd.Spec.Versions = []versions.Version{v("v2*", "{}").Version}
		return crd
	})
	if err := w.migrator().Run(t.Context(), plan); !errors.Is(err, migrate.ErrChanged) {
		t.Errorf("a plan for another schema: got %v, want ErrChanged", err)
	}
}

// deny has admission refuse updates of one object, until the result is called.
func (w *world) deny(name string) (allow func()) {
	ctx, api, meta := w.Context(), w.client.Typed.AdmissionregistrationV1(), metav1.ObjectMeta{Name: w.crd.Name}
	_, err := api.ValidatingAdmissionPolicies().Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{w.crd.Spec.Group}, APIVersions: []string{"*"}, Resources: []string{"widgets"}},
		}}}},
		Validations: []admissionv1.Validation{{Expression: fmt.Sprintf("object.metadata.name != %q", name), Message: "frozen"}},
	}}, metav1.CreateOptions{})
	w.must(err)
	_, err = api.ValidatingAdmissionPolicyBindings().Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}, metav1.CreateOptions{})
	w.must(err)
	await := func(denied bool) {
		testkit.Eventually(w, func() error {
			_, err := w.in("v1").Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			if (err != nil) != denied {
				return fmt.Errorf("the policy has not caught up: %w", err)
			}
			return nil
		})
	}
	await(true)
	return func() {
		w.must(api.ValidatingAdmissionPolicyBindings().Delete(ctx, meta.Name, metav1.DeleteOptions{}))
		await(false)
	}
}

func TestOneDeniedRewriteKeepsTheStoredVersion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 5)
	allow := w.deny("w3")
	plan, err := w.migrator().PlanMigration(t.Context(), w.live(), "v2")
	w.must(err)
	wantError(t, plan.Findings.Err(), "RewriteDenied: CustomResourceDefinition/"+w.crd.Name+": Widget default/w3")

	w.storeIn("v2")
	wantError(t, w.migrator().Migrate(t.Context(), w.crd.Name), "Widget default/w3: ")
	w.wantStored("v1", "v2")
	if got := w.etcd(); got["v1"] != 1 || got["v2"] != 4 {
		t.Errorf("etcd holds %v, want all but one migrated", got)
	}
	allow()
	w.must(w.migrator().Migrate(t.Context(), w.crd.Name))
	w.wantOnlyIn("v2", 5)
}

// midRun returns a migrator that calls do once the first object is rewritten.
func (w *world) midRun(do func()) *migrate.Migrator {
	m, once := w.migrator(), sync.OnceFunc(do)
	m.Progress = func(p migrate.Progress) {
		if p.Done > 0 {
			once()
		}
	}
	return m
}

func TestStorageMovedMidRunIsNotTrimmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 40)
	w.storeIn("v2")
	if err := w.midRun(func() { w.storeIn("v1") }).Migrate(t.Context(), w.crd.Name); !errors.Is(err, migrate.ErrChanged) {
		t.Fatalf("got %v, want ErrChanged", err)
	}
	w.wantStored("v1", "v2")
}

func TestStorageMovedAwayAndBackIsSweptAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 1)
	w.storeIn("v2")
	w.must(w.midRun(func() {
		w.storeIn("v1")
		testkit.Eventually(t, func() error {
			if _, err := w.in("v1").Patch(t.Context(), "w0", types.MergePatchType, []byte("{}"), metav1.PatchOptions{}); err != nil || w.etcd()["v1"] == 0 {
				return fmt.Errorf("not yet back in v1: %w", err)
			}
			return nil
		})
		w.storeIn("v2")
	}).Migrate(t.Context(), w.crd.Name))
	w.wantOnlyIn("v2", 1)
}

func TestObjectsWrittenMeanwhileAndTerminatingOnesAreMigrated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 40)
	held := crdtest.Widget(w.crd, "v1", "held", "size: 1")
	held.SetFinalizers([]string{"example.com/hold"})
	_, err := w.apply(held, "gitops")
	w.must(errors.Join(err, w.in("v1").Delete(t.Context(), "held", metav1.DeleteOptions{})))
	w.storeIn("v2")

	w.must(w.midRun(func() {
		_, created := w.apply(crdtest.Widget(w.crd, "v1", "a-late-one", "size: 1"), "gitops")
		_, changed := w.apply(crdtest.Widget(w.crd, "v1", "w9", "size: 900"), "gitops")
		if err := errors.Join(created, changed, w.in("v1").Delete(t.Context(), "w8", metav1.DeleteOptions{})); err != nil {
			t.Error(err)
		}
	}).Migrate(t.Context(), w.crd.Name, "v1"))
	w.wantOnlyIn("v2", 41)
	if spec := w.get("v2", "w9").Object["spec"]; fmt.Sprint(spec) != "map[size:900]" {
		t.Errorf("the concurrent write was undone: %v", spec)
	}
	if needed, err := migrate.NeedsRepair(t.Context(), w.client, w.live(), "v1"); needed || err != nil {
		t.Errorf("managedFields still name v1: %v, %v", needed, err)
	}
}

func refusal(status *apierrors.StatusError) *http.Response {
	status.ErrStatus.Kind, status.ErrStatus.APIVersion = "Status", "v1"
	body, _ := json.Marshal(status.ErrStatus)
	return &http.Response{
		StatusCode: int(status.ErrStatus.Code),
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(strings.NewReader(string(body))),
	}
}

func TestExpiredTokensAndABusyServerLoseNoObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 25)
	var pages, patches atomic.Int32
	m := w.migrator()
	m.Client = w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		query := r.URL.Query()
		switch {
		case r.Method == http.MethodPatch && patches.Add(1)%3 == 0:
			return refusal(apierrors.NewTooManyRequests("busy", 0)), nil
		case query.Get("limit") != "500":
		case query.Has("continue") && pages.Add(1)%5 == 2:
			expired := apierrors.NewResourceExpired("too old")
			if pages.Load() > 2 {
				expired.ErrStatus.Continue = query.Get("continue")
			}
			return refusal(expired), nil
		default:
			query.Set("limit", "4")
			r = r.Clone(r.Context())
			r.URL.RawQuery = query.Encode()
		}
		return next.RoundTrip(r)
	})
	var names []string
	for object, err := range objects.All(t.Context(), m.Client, w.crd, "v1") {
		w.must(err)
		names = append(names, object.GetName())
	}
	if len(names) != 25 || len(slices.Compact(slices.Sorted(slices.Values(names)))) != 25 || pages.Load() < 7 {
		t.Errorf("over %d pages, listed %v", pages.Load(), names)
	}
	w.storeIn("v2")
	w.must(m.Migrate(t.Context(), w.crd.Name))
	w.wantOnlyIn("v2", 25)
}

// A server that has not yet seen v2 come, and storage move there and back, names v1 as the storage version too.
func TestNoObjectIsWrittenWhileTheServerLags(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 2)
	w.storeIn("v2")
	w.storeIn("v1")
	var asked atomic.Int32
	m := w.migrator()
	m.Client = w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, w.crd.Spec.Group+"/v2") && asked.Add(1) <= 2 {
			return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Header: http.Header{}}, nil
		}
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/widgets/") && asked.Load() <= 2 {
			t.Errorf("%s was written before the server had caught up", r.URL.Path)
		}
		return next.RoundTrip(r)
	})
	w.must(m.Migrate(t.Context(), w.crd.Name))
	w.wantOnlyIn("v1", 2)
}

// Under load, discovery names the new storage version seconds before objects are stored in it.
func TestNoObjectIsWrittenUntilTheirHandlerHasSwitched(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 2)
	w.storeIn("v2")
	before := w.live()
	var asked atomic.Int32
	m := w.migrator()
	m.Client = w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.Header.Get("Accept"), "as=Table") && asked.Add(1) <= 3 {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"kind": "Table"}`)), Header: http.Header{}}, nil
		}
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/widgets/") && asked.Load() <= 3 {
			t.Errorf("%s was written before its handler had switched", r.URL.Path)
		}
		return next.RoundTrip(r)
	})
	w.must(m.Migrate(t.Context(), w.crd.Name))
	w.wantOnlyIn("v2", 2)
	after := w.live()
	if !reflect.DeepEqual(after.Spec, before.Spec) || strings.Contains(fmt.Sprint(after.ManagedFields), "davit-fence") {
		t.Errorf("the CRD is not as it was: %v", after)
	}
}

func TestNothingToMigrateWritesNothing(t *testing.T) {
	t.Parallel()
	w := worldOn(t, testcluster.Get(t).NewAdmin(t), crdtest.Widgets(newGroup(), v("v1*", sized), v("v2", sized)))
	w.fill("v1", 1)
	before := len(w.cluster.Writes(t))
	w.must(w.migrator().Migrate(t.Context(), w.crd.Name))
	w.must(w.migrator().RepairManagedFields(t.Context(), w.crd.Name, "v2"))
	if made := w.cluster.Writes(t)[before:]; len(made) > 0 {
		t.Errorf("writes: %v", made)
	}
}

// The steps are the engine's for an upgrade whose CRD drops versions that
// storedVersions and managedFields still name.
func TestDroppingVersionsThatAreStillNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1alpha1*", sized), v("v1", sized))
	w.fill("v1alpha1", 3)
	w.edit(func(crd *versions.CRD) *versions.CRD {
		return versions.WithServed(versions.WithStorage(crd, "v1"), "v1alpha1", false)
	})
	next := crdtest.Widgets(w.crd.Spec.Group, v("v1*", sized))
	found, err := migrate.Scan(t.Context(), w.client, w.live(), next)
	if err != nil || found.HasProblems() || !found.Has(check.StoredVersionDropped) {
		t.Fatalf("got %v, %v", found, err)
	}
	w.must(w.migrator().Migrate(t.Context(), w.crd.Name, "v1alpha1"))
	w.edit(func(crd *versions.CRD) *versions.CRD { return versions.Without(crd, "v1alpha1") })
	w.wantOnlyIn("v1", 3)
	_, err = w.apply(crdtest.Widget(w.crd, "v1", "w0", "colour: blue"), "another")
	w.must(err)
}

func TestManagedFieldsAreRepairedAfterACarelessRemoval(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1", sized), v("v2*", sized))
	w.fill("v1", 2)
	w.edit(func(crd *versions.CRD) *versions.CRD { return versions.Without(crd, "v1") })
	testkit.Eventually(t, func() error {
		_, err := w.in("v2").Apply(t.Context(), "w0", crdtest.Widget(w.crd, "v2", "w0", "colour: blue"), metav1.ApplyOptions{FieldManager: "another", DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			return errors.New("an apply still works")
		}
		return nil
	})
	plan, err := w.migrator().PlanMigration(t.Context(), w.live(), "")
	w.must(err)
	w.must(w.migrator().Run(t.Context(), plan))
	_, err = w.apply(crdtest.Widget(w.crd, "v2", "w0", "size: 7"), "another")
	wantError(t, err, `conflict with "gitops"`)
}

func TestChangesToAManagedCRDAreRecorded(t *testing.T) {
	t.Parallel()
	manifest := crdtest.Widgets(newGroup(), v("v1*", sized), v("v2", sized))
	release.Mark{Package: "shop", Owners: []release.ID{{Namespace: "shop", Name: "shop"}}}.Stamp(manifest)
	w := worldOn(t, testcluster.Get(t), manifest)
	w.must(retire(t.Context(), w.migrator(), w.crd.Name, "v1", migrate.Unserved))
	next, _ := versions.ApplyOverrides(w.live(), manifest)
	if old := versions.Find(next, "v1"); old.Served || old.Storage || !old.Deprecated {
		t.Errorf("the next apply would make v1 %+v", old)
	}
}

func TestViaCluster(t *testing.T) {
	t.Parallel()
	if os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("needs a control plane of its own; set DAVIT_TEST_ALL=1")
	}
	cluster := testcluster.Start(t, "--feature-gates=StorageVersionMigrator=true,InformerResourceVersion=true", "--runtime-config=storagemigration.k8s.io/v1alpha1=true")
	cluster.NeedControllers(t)
	w := worldOn(t, cluster, crdtest.Widgets(newGroup(), v("v1*", sized), v("v2", sized)))
	w.fill("v1", 10)
	w.storeIn("v2")
	m := w.migrator()
	m.ViaCluster = true
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	// The migrator waits until its cache has seen the newest revision, which a quiet resource never shows it.
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		patch := fmt.Appendf(nil, `{"spec":{"size":%d}}`, time.Now().Unix())
		_, _ = w.in("v2").Patch(ctx, "w0", types.MergePatchType, patch, metav1.PatchOptions{})
	}, time.Second)
	w.must(m.Migrate(ctx, w.crd.Name))
	w.wantOnlyIn("v2", 10)
}

// The API of kube-storage-version-migrator is a CRD. The test stands in for its controller.
func TestViaAMigratorOutOfTree(t *testing.T) {
	t.Parallel()
	api := crdtest.Widgets("migration.k8s.io", v("v1alpha1*", "x-kubernetes-preserve-unknown-fields: true"))
	api.Name, api.Annotations = "storageversionmigrations.migration.k8s.io", map[string]string{"api-approved.kubernetes.io": "unapproved"}
	api.Spec.Scope, api.Spec.Names.Plural, api.Spec.Names.Kind = "Cluster", "storageversionmigrations", "StorageVersionMigration"
	requests := worldOn(t, testcluster.Get(t), api).client.In(versions.Resource(api, "v1alpha1"), "")

	w := newWorld(t, v("v1*", sized), v("v2", sized))
	w.fill("v1", 2)
	w.storeIn("v2")
	m := w.migrator()
	m.ViaCluster = true
	answer := func(condition string) error {
		done := make(chan error, 1)
		go func() { done <- m.Migrate(t.Context(), w.crd.Name) }()
		var request unstructured.Unstructured
		testkit.Eventually(t, func() error {
			list, err := requests.List(t.Context(), metav1.ListOptions{})
			if err != nil || len(list.Items) == 0 {
				return errors.Join(errors.New("no request"), err)
			}
			request = list.Items[0]
			return nil
		})
		if got, want := fmt.Sprint(request.Object["spec"]), "map[resource:map[group:"+w.crd.Spec.Group+" resource:widgets version:v2]]"; got != want {
			t.Errorf("the request is for %s, want %s", got, want)
		}
		w.wantStored("v1", "v2")
		for _, name := range []string{"w0", "w1"} {
			_, err := w.in("v2").Update(t.Context(), w.get("v2", name), metav1.UpdateOptions{})
			w.must(err)
		}
		status := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True","lastUpdateTime":"2025-01-01T00:00:00Z","message":"as told"}]}}`, condition)
		_, err := requests.Patch(t.Context(), request.GetName(), types.MergePatchType, status, metav1.PatchOptions{}, "status")
		w.must(err)
		return <-done
	}
	testkit.Eventually(t, func() error {
		w.client.Forget()
		_, err := m.PlanMigration(t.Context(), w.live(), "")
		return err
	})
	wantError(t, answer("Failed"), "as told")
	w.must(answer("Succeeded"))
	w.wantOnlyIn("v2", 2)
}
