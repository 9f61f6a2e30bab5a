package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

const smallIstio = "../istio/testdata/manifests"

// istioMesh is one test's use of the shared cluster. Istio's names are fixed and
// cluster-wide, so these tests run one at a time and each purges after itself.
type istioMesh struct {
	t       testing.TB
	cluster *testcluster.Cluster
	// client acts as someone other than davit.
	client *kube.Client
	// charts and oldCharts are the flags for Istio 1.30 and 1.29.
	charts, oldCharts string
	// last is the arguments of the latest command, and printed all that it wrote.
	last    []string
	printed string
}

// onBothIstios runs a test on the small charts, and on the real ones where they are at hand.
func onBothIstios(t *testing.T, test func(*testing.T, *istioMesh)) {
	t.Run("small", func(t *testing.T) {
		m := newIstioMesh(t, smallIstio)
		m.oldCharts = "--manifests=" + olderIstio(t)
		test(t, m)
	})
	t.Run("real", func(t *testing.T) {
		m := newIstioMesh(t, realIstio(t))
		if dir := os.Getenv("ISTIO_OLD_MANIFESTS"); dir != "" {
			m.oldCharts = "--manifests=" + dir
		}
		test(t, m)
	})
}

func newIstioMesh(t testing.TB, manifests string) *istioMesh {
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	// Nothing listens there: a test that tried a download would fail, on loopback.
	t.Setenv("DAVIT_ISTIO_RELEASES", "http://127.0.0.1:1")
	shared := testcluster.Get(t)
	shared.NeedControllers(t)
	client, err := kube.New(shared.Config)
	if err != nil {
		t.Fatal(err)
	}
	return &istioMesh{t: t, cluster: shared.NewAdmin(t), client: client, charts: "--manifests=" + manifests}
}

// olderIstio copies the small charts as version 1.29.6.
func olderIstio(t *testing.T) string {
	dir := t.TempDir()
	err := os.CopyFS(dir, os.DirFS(smallIstio))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "charts/base/Chart.yaml"), []byte("{apiVersion: v2, name: base, version: 1.29.6}"), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// arguments spells out a line of "davit istio", in which CHARTS and OLD stand for the flags.
func (m *istioMesh) arguments(line string) []string {
	line = strings.NewReplacer("CHARTS", m.charts, "OLD", m.oldCharts).Replace(line)
	return append([]string{"istio", "--kubeconfig", m.cluster.Kubeconfig}, strings.Fields(line)...)
}

// exits runs a line, checks its status and what it prints, and returns its standard output.
func (m *istioMesh) exits(want int, line string, wantText ...string) string {
	m.t.Helper()
	return m.command(want, m.arguments(line), wantText...)
}

// davit is exits for a command outside "davit istio", in istio-system.
func (m *istioMesh) davit(want int, line string, wantText ...string) {
	m.t.Helper()
	m.command(want, append(strings.Fields(line), "-n", "istio-system", "--kubeconfig", m.cluster.Kubeconfig), wantText...)
}

func (m *istioMesh) command(want int, args []string, wantText ...string) string {
	m.t.Helper()
	var out, log bytes.Buffer
	line := strings.Join(args, " ")
	status := Run(m.t.Context(), args, Streams{In: strings.NewReader(""), Out: &out, Err: &log})
	printed := out.String() + log.String()
	if m.last, m.printed = args, printed; status != want {
		m.t.Fatalf("davit %s: status %d, want %d:\n%s", line, status, want, printed)
	}
	for _, text := range wantText {
		if !strings.Contains(printed, text) {
			m.t.Errorf("davit %s did not print %q:\n%s", line, text, printed)
		}
	}
	return out.String()
}

func (m *istioMesh) run(line string, wantText ...string) string {
	m.t.Helper()
	return m.exits(exitDone, line, wantText...)
}

// follow does as the script command of that name does.
func (m *istioMesh) follow(code string, starts ...string) {
	m.t.Helper()
	again := m.last
	for _, step := range testkit.Steps(m.t, m.printed, code, starts...) {
		if words := strings.Fields(step); words[0] == "davit" {
			m.command(exitDone, append(words[1:], "-y", "--kubeconfig", m.cluster.Kubeconfig))
		} else {
			again = slices.Concat(again, words)
		}
	}
	if m.command(exitDone, again); len(testkit.Unwaived(m.printed, code)) > 0 {
		m.t.Errorf("%s is still there:\n%s", code, m.printed)
	}
}

// writesOf returns the writes that davit makes during a step.
func (m *istioMesh) writesOf(step func()) []testcluster.Request {
	before := len(m.cluster.Writes(m.t))
	step()
	return m.cluster.Writes(m.t)[before:]
}

func (m *istioMesh) writesNothing(status int, line string, wantText ...string) {
	m.t.Helper()
	if writes := m.writesOf(func() { m.exits(status, line, wantText...) }); len(writes) > 0 {
		m.t.Errorf("davit istio %s wrote: %v", line, writes)
	}
}

// purge must end each test, and checks that nothing of Istio is left.
func (m *istioMesh) purge() {
	m.t.Helper()
	m.run("uninstall --purge -y")
	if left := m.objects(); len(left) > 0 {
		m.t.Errorf("a purge left %v", left)
	}
}

func (m *istioMesh) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *istioMesh) apis() *release.Cluster {
	m.client.Forget()
	cluster, err := m.client.Cluster(m.t.Context())
	m.check(err)
	return cluster
}

// at finds an object by KIND[.GROUP]/[NAMESPACE/]NAME.
func (m *istioMesh) at(object string) (dynamic.ResourceInterface, string) {
	m.t.Helper()
	parts := strings.Split(object, "/")
	api, served := m.apis().Find(schema.ParseGroupKind(parts[0]))
	if !served {
		m.t.Fatalf("%s is not served", parts[0])
	}
	return m.client.In(api.Resource, strings.Join(parts[1:len(parts)-1], "")), parts[len(parts)-1]
}

func (m *istioMesh) get(object string) *unstructured.Unstructured {
	m.t.Helper()
	resource, name := m.at(object)
	live, err := resource.Get(m.t.Context(), name, metav1.GetOptions{})
	m.check(err)
	return live
}

func (m *istioMesh) patch(object, manager, jsonPatch string, subresources ...string) {
	m.t.Helper()
	resource, name := m.at(object)
	_, err := resource.Patch(m.t.Context(), name, types.JSONPatchType, []byte(jsonPatch), metav1.PatchOptions{FieldManager: manager}, subresources...)
	m.check(err)
}

func (m *istioMesh) delete(object string) {
	m.t.Helper()
	resource, name := m.at(object)
	m.check(resource.Delete(m.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

// apply sends YAML as a manager would, with some more labels on each object.
func (m *istioMesh) apply(manager, text string, labels map[string]string) {
	m.t.Helper()
	objects, err := manifest.ParseObjects("applied", []byte(text))
	m.check(err)
	cluster := m.apis()
	for _, object := range objects {
		for key, value := range labels {
			m.check(unstructured.SetNestedField(object.Object, value, "metadata", "labels", key))
		}
		api := cluster.APIs[object.GroupVersionKind()]
		if !api.Namespaced {
			object.SetNamespace("")
		}
		// A pod is refused until its namespace has a default ServiceAccount.
		testkit.Eventually(m.t, func() error {
			_, err := m.client.In(api.Resource, object.GetNamespace()).
				Apply(m.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: manager, Force: true})
			return err
		})
	}
}

// objects lists what has Istio's revision label, of every kind that the cluster
// serves, apart from what controllers derive.
func (m *istioMesh) objects() []string {
	m.t.Helper()
	var all []string
	seen := map[schema.GroupKind]bool{}
	for gvk, api := range m.apis().APIs {
		if seen[gvk.GroupKind()] {
			continue
		}
		seen[gvk.GroupKind()] = true
		// Some APIs cannot be listed, and ComponentStatus ignores selectors.
		list, err := m.client.Metadata.Resource(api.Resource).List(m.t.Context(), metav1.ListOptions{LabelSelector: "istio.io/rev"})
		if err != nil || slices.Contains([]string{"Endpoints", "ComponentStatus", "Namespace"}, gvk.Kind) {
			continue
		}
		for _, item := range list.Items {
			if len(item.OwnerReferences) == 0 && item.DeletionTimestamp == nil {
				all = append(all, release.Ref{Kind: gvk.Kind, Namespace: item.Namespace, Name: item.Name}.String())
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *istioMesh) file(content string) string {
	name := filepath.Join(m.t.TempDir(), "istio.yaml")
	m.check(os.WriteFile(name, []byte(content), 0o600))
	return name
}
