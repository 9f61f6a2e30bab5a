package engine_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/fence"
	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

type crdTransport func(*http.Request) (*http.Response, error)

func (f crdTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// beforeCRDWrite calls do once, just before the first write to a CRD that matches reaches the server.
func (w *world) beforeCRDWrite(matches func(*http.Request) bool, do func()) {
	config, once := rest.CopyConfig(w.cluster.Config), sync.OnceFunc(do)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return crdTransport(func(r *http.Request) (*http.Response, error) {
			if strings.Contains(r.URL.Path, "/customresourcedefinitions/") && !r.URL.Query().Has("dryRun") && matches(r) {
				once()
			}
			return next.RoundTrip(r)
		})
	})
	w.engine = engine.New(must(kube.New(config))(w.t), w.ns)
}

func appliesCRD(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Content-Type"), "apply-patch")
}
func fencesCRD(r *http.Request) bool { return r.URL.Query().Get("fieldManager") == "davit-fence" }

func (w *world) paint(version string) error {
	widget := w.widget(version)
	_, err := w.admin.In(widget.resource, w.ns).Patch(w.t.Context(), widget.name, types.MergePatchType, []byte(`{"spec": {"colour": "red"}}`), metav1.PatchOptions{})
	return err
}

func (w *world) wantNoFence() {
	w.t.Helper()
	if text := w.crd().field("spec.versions"); strings.Contains(text, "davit") {
		w.t.Errorf("a fence is left: %s", text)
	}
}

func (w *world) applyFails(change *engine.Change, words ...string) {
	w.t.Helper()
	_, err := w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	w.says(err, words...)
}

// newWorldWithUnusedField has a widget that does not set colour.
func newWorldWithUnusedField(t *testing.T) *world {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size", "colour"))))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	return w
}

func TestAValueWrittenAfterTheLastCheckIsRefused(t *testing.T) {
	for name, next := range map[string]string{
		"the field is removed":     version("v1", true, "size"),
		"its version is dropped":   version("v2", true, "size"),
		"storage leaves it behind": version("v1", false, "size", "colour") + ", " + version("v2", true, "size"),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithUnusedField(t)
			var late error
			w.beforeCRDWrite(appliesCRD, func() { late = w.paint("v1") })
			second := w.release("2", crd("", next))
			w.install(second)
			if !apierrors.IsInvalid(late) {
				t.Errorf("the write got %v", late)
			}
			w.wantNoFence()
			w.settled(second)
		})
	}
}

func TestAValueWrittenBeforeTheFenceSurvives(t *testing.T) {
	w := newWorldWithUnusedField(t)
	w.beforeCRDWrite(fencesCRD, func() { _ = w.paint("v1") })
	w.applyFails(w.plan(w.release("2", crd("", version("v1", true, "size")))), "would lose .spec.colour", "rolled back to revision 1")
	w.widget("v1").want("spec.colour", "red")
	w.wantNoFence()
	w.settled(w.release("1", crd("", version("v1", true, "size", "colour"))))
}

func TestAWaivedLossIsSavedAsItLastStood(t *testing.T) {
	w := newWorldWithUnusedField(t)
	w.beforeCRDWrite(fencesCRD, func() { _ = w.paint("v1") })
	options := allow(check.ValueDropped)
	options.Backup = filepath.Join(t.TempDir(), "widgets.jsonl")
	w.install(w.release("2", crd("", version("v1", true, "size"))), options)
	if saved := must(os.ReadFile(options.Backup))(t); !strings.Contains(string(saved), `"colour":"red"`) {
		t.Errorf("the backup lacks the dropped value: %s", saved)
	}
}

func TestAnInterruptedRunLiftsItsFence(t *testing.T) {
	w := newWorldWithUnusedField(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	w.beforeCRDWrite(appliesCRD, interrupt)
	if _, err := w.engine.Apply(ctx, w.plan(w.release("2", crd("", version("v1", true, "size")))), engine.ApplyOptions{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	w.wantNoFence()
}

func TestTheNextRunLiftsAKilledRunsFence(t *testing.T) {
	w := newWorldWithUnusedField(t)
	first := w.release("1", crd("", version("v1", true, "size", "colour")))
	for _, next := range []func(){func() { w.install(first) }, func() { w.apply(w.planUninstall(w.id())) }} {
		live := must(migrate.Get(t.Context(), w.admin, w.crd().name))(t)
		must(fence.Fence{"v1": {{"spec", "colour"}}}.Raise(t.Context(), w.admin, live))(t)
		next()
		w.wantNoFence()
	}
}

func TestAnUninstallRefusesObjectsAsItDeletesTheirCRD(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size"))))
	var late error
	object := w.objects(widget("v1", "size: large"))[0]
	w.beforeCRDWrite(func(r *http.Request) bool { return r.Method == http.MethodDelete }, func() {
		_, late = w.admin.In(w.widget("v1").resource, w.ns).Create(t.Context(), object, metav1.CreateOptions{})
	})
	w.apply(w.planUninstall(w.id(), plan.Options{DeleteCRDs: true}))
	if !apierrors.IsInvalid(late) {
		t.Errorf("the create got %v", late)
	}
	w.crd().wantGone()
}

func TestACRDChangedSinceThePlanIsJudgedAfresh(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size"))))
	second := w.release("2", crd("", version("v1", true, "size", "shape")))
	approved := w.plan(second)
	w.crd().apply("someone", crd("", version("v1", true, "size", "colour")))
	w.widget("v1").apply("user", widget("v1", "colour: red"))
	w.applyFails(approved, "would lose .spec.colour")

	w.widget("v1").patch("user", `{"spec": {"colour": null}}`)
	approved = w.plan(second)
	w.crd().apply("someone", crd("", version("v1", false, "size"), version("v2", true, "size")))
	w.applyFails(approved, "changed since the plan", "needs its objects migrated")
}

// defaulting is a version whose colour has a default.
func defaulting(colour string) string {
	return crd("", strings.Replace(version("v1", true, "size", "colour"), "colour: {type: string}", "colour: {type: string, default: "+colour+"}", 1))
}

func TestAChangedDefaultChangesNoObject(t *testing.T) {
	for name, next := range map[string]string{"changed": defaulting("blue"), "removed": crd("", version("v1", true, "size", "colour"))} {
		t.Run(name, func(t *testing.T) {
			w := newWorldWithUnusedField(t)
			w.install(w.release("2", defaulting("red")))
			w.widget("v1").eventually("spec.colour", "red")
			// The new field shows when the server has taken up the new schema.
			next = strings.Replace(next, "size: {", "shape: {type: string, default: round}, size: {", 1)
			if change := w.install(w.release("3", next)); !change.Findings.Has(migrate.DefaultNotStored) {
				t.Errorf("the plan does not tell of the rewrite: %v", change.Findings)
			}
			w.widget("v1").eventually("spec.shape", "round")
			w.widget("v1").want("spec.colour", "red")
		})
	}
}

func TestADefaultThatCannotBeStoredBlocks(t *testing.T) {
	w := newWorldWithUnusedField(t)
	frozen := func(colour string) string {
		return strings.Replace(defaulting(colour), "{type: object,", `{type: object, x-kubernetes-validations: [{rule: "self.spec != oldSelf.spec"}],`, 1)
	}
	w.install(w.release("2", frozen("red")), allow(check.ObjectInvalid))
	w.widget("v1").eventually("spec.colour", "red")
	third := w.release("3", frozen("blue"))
	w.refused(w.plan(third), check.DefaultFlips, ".spec.colour", "$NS/one")
	w.install(third, allow(check.DefaultFlips))
	w.widget("v1").eventually("spec.colour", "blue")
}

func TestAnObjectStoredInADroppedVersionIsRescuedInTheSameRun(t *testing.T) {
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size"), version("v2", false, "size"))))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	late := w.widget("v1").get()
	late.SetResourceVersion("")
	put := must(json.Marshal(map[string][]byte{
		"key": []byte("/registry/" + w.ns + ".test/widgets/" + w.ns + "/one"), "value": must(json.Marshal(late))(t),
	}))(t)
	// Once the version has gone, the object is stored in it as by a server that lags.
	plant := sync.OnceFunc(func() {
		reply, err := w.cluster.EtcdClient.Post(w.cluster.EtcdEndpoint+"/v3/kv/put", "application/json", bytes.NewReader(put))
		w.check(err)
		w.check(reply.Body.Close())
		testkit.Eventually(t, func() error {
			if _, err := w.admin.In(w.widget("v2").resource, "").List(t.Context(), metav1.ListOptions{Limit: 500}); err == nil {
				return errors.New("the objects can still be listed")
			}
			return nil
		})
	})
	config := rest.CopyConfig(w.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return crdTransport(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/v2/widgets") && !strings.Contains(w.crd().field("spec.versions"), "name:v1") {
				plant()
			}
			return next.RoundTrip(r)
		})
	})
	w.engine = engine.New(must(kube.New(config))(t), w.ns)
	second := w.release("2", crd("", version("v2", true, "size")))
	w.install(second)
	w.crd().want("status.storedVersions", "[v2]")
	w.widget("v2").want("spec", "map[size:large]")
	w.settled(second)
}

func TestAFieldIsRemovedFromACRDWithAColumnThatCannotBePrinted(t *testing.T) {
	w := newWorld(t)
	at := func(name string, fields ...string) *release.Release {
		columns := "additionalPrinterColumns: [{name: sum, type: string, jsonPath: '.spec.a + (.spec.b * 2)'}], served:"
		return w.release(name, crd("", strings.Replace(version("v1", true, fields...), "served:", columns, 1)))
	}
	w.install(at("1", "size", "colour"))
	w.install(at("2", "size"))
	w.settled(at("2", "size"))
}
