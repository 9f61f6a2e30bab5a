package engine_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/helmrecord"
)

func (w *world) planToHelm() *engine.Change {
	w.t.Helper()
	return must(w.engine.PlanDisown(w.t.Context(), engine.Request{}, w.id(), &engine.Helm{
		Describe: func(context.Context, *release.Release) (finding.List, error) { return nil, nil },
		Records: func(ctx context.Context, revisions []release.HelmRevision) ([]*unstructured.Unstructured, finding.List, error) {
			return helmrecord.Records(ctx, w.admin, revisions)
		},
	}))(w.t)
}

func (w *world) chart(version string, documents ...string) *release.Release {
	rel := w.release(version, documents...)
	rel.Components[0].Chart = &release.Chart{Release: w.id(), Revision: 1, Metadata: map[string]any{"name": "app", "version": version}}
	return rel
}

func TestAKilledHandOverToHelmIsFinished(t *testing.T) {
	for name, at := range map[string]struct {
		nth              int32
		method, resource string
	}{
		"before Helm's record": {1, http.MethodPost, "/secrets"},
		"between two objects":  {2, http.MethodPatch, "/configmaps"},
		"before its own goes":  {1, http.MethodDelete, "/secrets"},
		"after the body goes":  {2, http.MethodDelete, "/secrets"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.install(w.chart("1.0.0", configMap("one", "a: b"), configMap("two", "a: b")))
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			if _, err := w.stalling(at.nth, at.method, at.resource, kill).Apply(ctx, w.planToHelm(), engine.ApplyOptions{}); err == nil {
				t.Fatal("the run was not killed")
			}
			w.apply(w.planToHelm())

			for _, name := range []string{"one", "two"} {
				if live := w.configMap(name).get(); release.HelmReleaseOf(live) != w.id() || len(release.MarkOf(live).Owners) > 0 {
					t.Errorf("%s has the annotations %v", name, live.GetAnnotations())
				}
			}
			records := must(w.admin.Typed.CoreV1().Secrets(w.ns).List(t.Context(), metav1.ListOptions{}))(t).Items
			if len(records) != 1 || records[0].Name != "sh.helm.release.v1.app.v1" {
				t.Errorf("%d Secrets are left, want only Helm's first record", len(records))
			}
			if _, err := w.engine.Record(t.Context(), w.id()); !errors.Is(err, engine.ErrNotInstalled) {
				t.Errorf("the record is still there: %v", err)
			}
		})
	}
}

func TestHelmGetsAnUnfinishedRevisionAsFailed(t *testing.T) {
	w := newWorld(t)
	w.install(w.chart("1.0.0", configMap("one", "a: old"), configMap("dropped", "a: b")))
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	if _, err := w.stalling(1, http.MethodPatch, "/configmaps", kill).Apply(ctx, w.plan(w.chart("2.0.0", configMap("one", "a: new"))), engine.ApplyOptions{}); err == nil {
		t.Fatal("the run was not killed")
	}
	w.apply(w.planToHelm())
	w.at("/v1/secrets", "sh.helm.release.v1.app.v1").want("metadata.labels.status", "deployed")
	w.at("/v1/secrets", "sh.helm.release.v1.app.v2").want("metadata.labels.status", "failed")
	if got := release.HelmReleaseOf(w.configMap("dropped").get()); got != w.id() {
		t.Errorf("what only the deployed revision has belongs to %v", got)
	}
}
