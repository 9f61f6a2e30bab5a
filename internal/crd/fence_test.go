package crd_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

const unsized = "properties: {colour: {type: string}}"

func (w *world) create(version, name, spec string) error {
	_, err := w.in(version).Create(w.Context(), crdtest.Widget(w.crd, version, name, spec), metav1.CreateOptions{})
	return err
}

func (w *world) patch(name, patch string, subresources ...string) error {
	_, err := w.in("v1").Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	return err
}

func (w *world) wantFenced(err error) {
	w.Helper()
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "while davit changes or deletes this CRD") {
		w.Errorf("the write was not refused by a fence: %v", err)
	}
}

func (w *world) wantUnfenced() {
	w.Helper()
	if live := w.live(); fence.IsUp(live) {
		w.Errorf("a fence is left: %+v", live.Spec.Versions)
	}
}

func TestAFenceRefusesOnlyWhatWouldBeLost(t *testing.T) {
	const (
		open  = "x-kubernetes-preserve-unknown-fields: true"
		inner = "{type: object, properties: {p: {type: string}, q: {type: string}}}"
		less  = "{type: object, properties: {p: {type: string}}}"
	)
	a := func(schema string) string { return "properties: {colour: {type: string}, a: " + schema + "}" }
	for _, tc := range []struct{ name, old, next, refused, accepted string }{
		{"a field", a("{type: integer}"), unsized, "a: 1", "colour: red"},
		{"an integer or string", a("{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}"), unsized, "a: 1", "{}"},
		{"a field with a default", a("{type: string, default: x}"), unsized, "a: z", "{}"},
		{"a field in its parent's default", a("{type: object, default: {q: x}, properties: {q: {type: string}}}"), a("{type: object}"), "a: {q: z}", "{}"},
		{"in a list", a("{type: array, items: " + inner + "}"), a("{type: array, items: " + less + "}"), "a: [{q: x}]", "a: [{p: x}]"},
		{"in a map", a("{type: object, additionalProperties: " + inner + "}"), a("{type: object, additionalProperties: " + less + "}"), "a: {k: {q: x}}", "a: {k: {p: x}}"},
		{"a map's keys", a("{type: object, additionalProperties: {type: string}}"), a(less), "a: {k: x}", "a: {}"},
		{"unknown fields", a("{type: object, " + open + "}"), a(less), "a: {k: x}", "colour: red"},
		{"under a field that is newly declared", open, "{" + open + ", " + a(less) + "}", "a: {k: x}", ""},
		{"unknown fields with a default", a("{type: object, default: {}, " + open + "}"), a(less), "a: {k: x}", ""},
		{"unknown fields in a list", a("{type: array, items: {type: object, " + open + "}}"), a("{type: array, items: " + less + "}"), "a: [{k: x}]", "colour: red"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, v("v1*", tc.old))
			w.must(w.create("v1", "early", tc.refused))
			before := w.live()
			_, err := fence.Around(before, crdtest.Widgets(w.crd.Spec.Group, v("v1*", tc.next))).Raise(t.Context(), w.client, before)
			w.must(err)
			w.wantFenced(w.create("v1", "late", tc.refused))
			if tc.accepted != "" {
				w.must(w.create("v1", "other", tc.accepted))
				w.must(w.patch("early", `{"spec": {"colour": "blue"}}`))
			}
			w.must(w.patch("early", `{"metadata": {"finalizers": ["example.com/x"]}}`))
			w.must(w.patch("early", `{"status": {"ready": true}}`, "status"))
			w.must(fence.Lift(t.Context(), w.client, w.crd.Name))
			if after := w.live(); !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
				t.Errorf("lifting left %+v", after.Spec)
			}
		})
	}
}

func TestAFenceOnACRDThatKeepsEverything(t *testing.T) {
	t.Parallel()
	schemaless := v("v1*", "{}")
	schemaless.Schema.OpenAPIV3Schema.Properties, schemaless.Schema.OpenAPIV3Schema.XPreserveUnknownFields = nil, new(true)
	w := newWorld(t, schemaless)
	w.must(w.create("v1", "early", "size: 1"))
	before := w.live()
	_, err := fence.Around(before, crdtest.Widgets(w.crd.Spec.Group, v("v1*", sized))).Raise(t.Context(), w.client, before)
	w.must(err)
	w.wantFenced(w.patch("early", `{"spec": {"unlisted": 1}}`))
	w.must(w.patch("early", `{"metadata": {"finalizers": ["example.com/x"]}}`))
	if after := fence.Without(w.live()); !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		t.Errorf("lifting leaves %+v", after.Spec)
	}
}

func TestAFenceAgainstNewObjectsLetsFinalizersWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized))
	w.must(w.create("v1", "early", "size: 1"))
	w.must(w.patch("early", `{"metadata": {"finalizers": ["example.com/x"]}}`))
	before := w.live()
	_, err := fence.AgainstNewObjects(before).Raise(t.Context(), w.client, before)
	w.must(err)
	w.wantFenced(w.create("v1", "late", "size: 1"))
	w.must(w.patch("early", `{"metadata": {"finalizers": null}}`))

	// That is how a killed deletion leaves it.
	plan, err := w.migrator().PlanMigration(t.Context(), w.live(), "")
	w.must(err)
	w.must(w.migrator().Run(t.Context(), plan))
	if after := w.live(); !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		t.Errorf("lifting left %+v", after.Spec)
	}
}

func TestAnObjectCreatedAsItsCRDIsDeletedIsRefusedOrSurvives(t *testing.T) {
	for _, before := range []string{http.MethodPatch, http.MethodDelete} {
		t.Run(before, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, v("v1*", sized))
			var created []error
			client := w.through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method == before && len(created) == 0 {
					created = append(created, w.create("v1", "late", "size: 1"))
				}
				return next.RoundTrip(r)
			})
			err := removal.Delete(t.Context(), client, nil, removal.Target{CRD: w.live()})
			if before == http.MethodDelete {
				w.must(err)
				w.wantFenced(created[0])
				return
			}
			wantError(t, err, "default/late was created after")
			w.wantOnlyIn("v1", 1)
			w.wantUnfenced()
		})
	}
}

func TestAMigrationIsJudgedAgainBehindAFence(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1*", sized), v("v2", unsized))
	m := w.migrator()
	plan, err := m.PlanMigration(t.Context(), w.live(), "v2")
	w.must(err)
	w.must(w.create("v1", "early", "size: 1"))
	wantError(t, m.Run(t.Context(), plan), "would lose .spec.size")
	w.wantOnlyIn("v1", 1)
	w.wantUnfenced()

	w.must(w.patch("early", `{"spec": {"size": null}}`))
	var late error
	m.Checked = func(context.Context, *versions.CRD) error {
		late = w.create("v1", "late", "size: 1")
		return nil
	}
	w.must(m.Run(t.Context(), plan))
	w.wantFenced(late)
	w.wantOnlyIn("v2", 1)
	w.wantUnfenced()
}

func TestRetiringTheOnlyVersionThatShowsAFieldIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, v("v1", sized), v("v2*-", sized), v("v3", unsized))
	w.must(w.create("v1", "w0", "size: 1"))
	plan, err := w.migrator().PlanRetirement(t.Context(), w.live(), "v1", "", migrate.Unserved)
	if err != nil || !plan.Findings.Blocking().Has(check.ValueDropped) {
		t.Errorf("got %+v, %v", plan, err)
	}
}
