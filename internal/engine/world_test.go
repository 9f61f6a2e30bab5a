package engine_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

// world is one test's share of the cluster: a namespace, which also contains its
// records, and an API group. In manifests $NS stands for the namespace.
type world struct {
	t  *testing.T
	ns string
	// cluster is the engine's user, whose writes are counted; admin is everyone else.
	cluster *testcluster.Cluster
	admin   *kube.Client
	engine  *engine.Engine
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return worldOf(t)
}

func worldOf(t *testing.T) *world {
	t.Helper()
	shared := testcluster.Get(t)
	w := &world{t: t, ns: shared.Namespace(t), cluster: shared.NewAdmin(t)}
	w.admin = must(kube.New(shared.Config))(t)
	w.engine = engine.New(must(kube.New(w.cluster.Config))(t), w.ns)
	return w
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) id() release.ID { return release.ID{Namespace: w.ns, Name: "app"} }

func (w *world) objects(documents ...string) []*unstructured.Unstructured {
	w.t.Helper()
	text := strings.ReplaceAll(strings.Join(documents, "\n---\n"), "$NS", w.ns)
	return must(manifest.ParseObjects("test.yaml", []byte(text)))(w.t)
}

func (w *world) release(version string, documents ...string) *release.Release {
	w.t.Helper()
	return &release.Release{
		Info:       release.Info{ID: w.id(), Package: "app", Version: version},
		Components: []release.Component{{Name: "main", Objects: release.ObjectsOf(w.objects(documents...)...)}},
	}
}

func (w *world) plan(rel *release.Release, options ...plan.Options) *engine.Change {
	w.t.Helper()
	return must(w.engine.Plan(w.t.Context(), request(options), rel))(w.t)
}

func (w *world) planUninstall(id release.ID, options ...plan.Options) *engine.Change {
	w.t.Helper()
	return must(w.engine.PlanUninstall(w.t.Context(), request(options), id))(w.t)
}

func (w *world) planRollback() *engine.Change {
	w.t.Helper()
	return must(w.engine.PlanRollback(w.t.Context(), engine.Request{}, w.id(), 0))(w.t)
}

func request(options []plan.Options) engine.Request {
	if len(options) == 0 {
		return engine.Request{}
	}
	return engine.Request{Options: options[0]}
}

func allow(code finding.Code) plan.Options {
	return plan.Options{Waivers: finding.Waivers{{Code: code}}}
}

func (w *world) apply(change *engine.Change) *engine.Change {
	w.t.Helper()
	must(w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout}))(w.t)
	return change
}

func (w *world) install(rel *release.Release, options ...plan.Options) *engine.Change {
	w.t.Helper()
	return w.apply(w.plan(rel, options...))
}

// settled fails unless installing rel again writes nothing.
func (w *world) settled(rel *release.Release) {
	w.t.Helper()
	before := len(w.cluster.Writes(w.t))
	if change := w.install(rel); change.Writes() {
		w.t.Errorf("the plan is not empty: %v", rows(change))
	}
	if writes := w.cluster.Writes(w.t)[before:]; len(writes) > 0 {
		w.t.Errorf("a run with nothing to change wrote %v", writes)
	}
}

// refused fails unless a finding with that code and those words stops the change before any write.
func (w *world) refused(change *engine.Change, code finding.Code, words ...string) {
	w.t.Helper()
	before := len(w.cluster.Writes(w.t))
	_, err := w.engine.Apply(w.t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout})
	if !change.Findings.Blocking().Has(code) {
		w.t.Fatalf("no blocking %s in %v (error: %v)", code, change.Findings, err)
	}
	w.says(err, words...)
	if writes := w.cluster.Writes(w.t)[before:]; len(writes) > 0 {
		w.t.Errorf("a refused run wrote %v", writes)
	}
}

func (w *world) says(err error, words ...string) {
	w.t.Helper()
	if err == nil {
		w.t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(testkit.Said(err), strings.ReplaceAll(word, "$NS", w.ns)) {
			w.t.Errorf("%q is not in the error: %s", word, testkit.Said(err))
		}
	}
}

func rows(change *engine.Change) []string {
	var all []string
	for _, p := range change.Plans {
		for _, c := range p.Changes {
			all = append(all, fmt.Sprintf("%s %s", c.Action, c.Kind))
		}
	}
	return all
}

func (w *world) wantRows(change *engine.Change, want ...string) {
	w.t.Helper()
	if got := rows(change); !slices.Equal(got, want) {
		w.t.Errorf("plan = %q, want %q", got, want)
	}
}

// target is an object as someone other than the engine sees it.
type target struct {
	w         *world
	resource  schema.GroupVersionResource
	namespace string
	name      string
}

// at takes GROUP/VERSION/RESOURCE, in which $NS is expanded as it is in the name.
func (w *world) at(resource, name string) target {
	parts := strings.Split(strings.ReplaceAll(resource, "$NS", w.ns), "/")
	t := target{w: w, resource: schema.GroupVersionResource{Group: parts[0], Version: parts[1], Resource: parts[2]}, name: strings.ReplaceAll(name, "$NS", w.ns)}
	if !strings.HasSuffix(parts[0], "k8s.io") {
		t.namespace = w.ns
	}
	return t
}

func (w *world) configMap(name string) target { return w.at("/v1/configmaps", name) }
func (w *world) deployment() target           { return w.at("apps/v1/deployments", "web") }
func (w *world) crd() target {
	return w.at("apiextensions.k8s.io/v1/customresourcedefinitions", "widgets.$NS.test")
}
func (w *world) widget(version string) target { return w.at("$NS.test/"+version+"/widgets", "one") }

func (t target) get() *unstructured.Unstructured {
	t.w.t.Helper()
	return must(t.w.admin.Get(t.w.t.Context(), t.resource, t.namespace, t.name))(t.w.t)
}

// field prints the value at a dotted path; "gone" if there is no object.
func (t target) field(path string) string {
	t.w.t.Helper()
	object := t.get()
	if object == nil {
		return "gone"
	}
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	return fmt.Sprint(value)
}

func (t target) want(path, value string) {
	t.w.t.Helper()
	if got := t.field(path); got != value {
		t.w.t.Errorf("%s %s: %s = %s, want %s", t.resource.Resource, t.name, path, got, value)
	}
}

func (t target) wantGone() {
	t.w.t.Helper()
	t.want("kind", "gone")
}

func (t target) patch(manager, patch string, subresources ...string) {
	t.w.t.Helper()
	kind := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		kind = types.JSONPatchType
	}
	must(t.w.admin.In(t.resource, t.namespace).Patch(t.w.t.Context(), t.name, kind, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresources...))(t.w.t)
}

func (t target) apply(manager, document string) {
	t.w.t.Helper()
	object := t.w.objects(document)[0]
	testkit.Eventually(t.w.t, func() error {
		_, err := t.w.admin.In(t.resource, t.namespace).Apply(t.w.t.Context(), t.name, object, metav1.ApplyOptions{FieldManager: manager, Force: true})
		return err
	})
}

func (t target) delete() {
	t.w.t.Helper()
	t.w.check(t.w.admin.In(t.resource, t.namespace).Delete(t.w.t.Context(), t.name, metav1.DeleteOptions{}))
}

func configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}", name, data)
}

// deployment takes further fields of its spec, each followed by a comma.
func deployment(image, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {%s selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: web, image: %q,
    env: [{name: MODE, value: fast}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], resources: {limits: {cpu: 0.5}}}]}}}}`, spec, image)
}

func crd(spec string, versions ...string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.test},
  spec: {%s group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%s]}}`, spec, strings.Join(versions, ", "))
}

// version is a served version whose spec has the given string fields.
func version(name string, storage bool, fields ...string) string {
	properties := make([]string, len(fields))
	for i, field := range fields {
		properties[i] = field + ": {type: string}"
	}
	return fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
		name, storage, strings.Join(properties, ", "))
}

func widget(version, spec string) string {
	return fmt.Sprintf("{apiVersion: $NS.test/%s, kind: Widget, metadata: {name: one}, spec: {%s}}", version, spec)
}
