package olmv0

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/operator-framework/api/crds"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// rig is the one control plane and the controller that runs against it.
var rig struct {
	once  sync.Once
	admin *kube.Client
	// user is the controller's identity, whose requests can be counted.
	user  *testcluster.Cluster
	store *catalogs.Store
	cache string
	// kill cuts the controller off from the server, as a crash would, and waits for it to stop.
	kill func()
	// faults has, by namespace, the status that the controller's writes there are answered with.
	faults sync.Map
}

type runner struct{ *testing.M }

func (r runner) Run() int {
	code := r.M.Run()
	if rig.kill != nil {
		rig.kill()
		rig.store.Close()
		_ = os.RemoveAll(rig.cache)
	}
	return code
}

func TestMain(m *testing.M) { os.Exit(testcluster.Main(runner{m})) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startRig(t *testing.T) {
	cluster := testcluster.Get(t)
	rig.admin, rig.user = must(kube.New(cluster.Config))(t), cluster.NewAdmin(t)
	for _, crd := range []*apiextensionsv1.CustomResourceDefinition{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OperatorGroup(),
		crds.Operator(), crds.Subscription(), crds.OperatorCondition(), crds.OLMConfig(),
	} {
		must(rig.admin.CRDs.Create(t.Context(), crd, metav1.CreateOptions{}))(t)
		testkit.Eventually(t, func() error {
			rig.admin.Forget()
			if _, served := must(rig.admin.Cluster(t.Context()))(t).Find(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}); !served {
				return fmt.Errorf("%s is not served", crd.Name)
			}
			return nil
		})
	}
	check(t, rig.admin.EnsureNamespace(t.Context(), olm.DefaultGlobalNamespace, nil))
	rig.cache = must(os.MkdirTemp("", "davit-olmv0-"))(t) //nolint:usetesting // it outlives the first test
	rig.store = catalogs.New(fetch.New(fetch.Options{CacheDir: rig.cache}))
	startController(t)
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func startController(t *testing.T) { _, rig.kill = startReplica(t, false) }

func startReplica(t *testing.T, elect bool) (m *controller.Manager, kill func()) {
	var dead atomic.Bool
	config := rest.CopyConfig(rig.user.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(r *http.Request) (*http.Response, error) {
			_, within, _ := strings.Cut(r.URL.Path, "/namespaces/")
			namespace, _, _ := strings.Cut(within, "/")
			status, faulty := rig.faults.Load(namespace)
			switch {
			case dead.Load():
				return nil, errors.New("the controller has been killed")
			case faulty && r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, v1alpha1.GroupName):
				return &http.Response{StatusCode: status.(int), Body: io.NopCloser(strings.NewReader("out of order")), Header: http.Header{}, Request: r}, nil
			}
			return next.RoundTrip(r)
		})
	})
	logger := logr.Discard()
	if testing.Verbose() {
		logger = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	}
	ctrllog.SetLogger(logger)
	m = must(controller.New(config, controller.Options{Logger: logger, LeaderElection: elect}))(t)
	check(t, Setup(m, rig.store))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- m.Start(ctx) }()
	return m, sync.OnceFunc(func() {
		dead.Store(true)
		cancel()
		<-stopped
	})
}

// tenant is one test's namespace. In all its texts $NS stands for that namespace, and $ID for the
// first namespace of the test, from which its API groups and packages take their names.
type tenant struct {
	t      *testing.T
	ns, id string
}

func newTenant(t *testing.T) *tenant {
	t.Parallel()
	return soleTenant(t)
}

// soleTenant is for a test that changes what all share.
func soleTenant(t *testing.T) *tenant {
	testcluster.Get(t).NeedControllers(t)
	rig.once.Do(func() { startRig(t) })
	ns := testcluster.Get(t).Namespace(t)
	return &tenant{t: t, ns: ns, id: ns}
}

func onlyWithAll(t *testing.T) {
	t.Helper()
	if os.Getenv("DAVIT_TEST_ALL") == "" {
		t.Skip("is slow: set DAVIT_TEST_ALL=1")
	}
}

func (n *tenant) neighbour() *tenant {
	return &tenant{t: n.t, ns: testcluster.Get(n.t).Namespace(n.t), id: n.id}
}

func (n *tenant) expand(text string) string {
	return strings.NewReplacer("$NS", n.ns, "$ID", n.id).Replace(text)
}

// of returns the objects of a kind, which no two of the groups used here have in common.
func (n *tenant) of(kind string) dynamic.ResourceInterface {
	n.t.Helper()
	var found dynamic.ResourceInterface
	testkit.Eventually(n.t, func() error {
		cluster := must(rig.admin.Cluster(n.t.Context()))(n.t)
		for gvk := range cluster.APIs {
			if gvk.Kind == kind && gvk.Group != "events.k8s.io" && (!strings.HasSuffix(gvk.Group, ".test") || gvk.Group == n.id+".test") {
				api, _ := cluster.Find(gvk.GroupKind())
				if found = rig.admin.In(api.Resource, ""); api.Namespaced {
					found = rig.admin.In(api.Resource, n.ns)
				}
				return nil
			}
		}
		rig.admin.Forget()
		return fmt.Errorf("%s is not served", kind)
	})
	return found
}

func (n *tenant) parse(document string) *unstructured.Unstructured {
	n.t.Helper()
	return must(manifest.ParseObjects("test.yaml", []byte(n.expand(document))))(n.t)[0]
}

func (n *tenant) apply(documents ...string) {
	n.t.Helper()
	for _, document := range documents {
		object := n.parse(document)
		must(n.of(object.GetKind()).Apply(n.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "kubectl", Force: true}))(n.t)
	}
}

// patch takes KIND/NAME, and a merge patch or a JSON patch.
func (n *tenant) patch(object, patch string, subresources ...string) {
	n.t.Helper()
	kind, name, _ := strings.Cut(n.expand(object), "/")
	patchType := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		patchType = types.JSONPatchType
	}
	must(n.of(kind).Patch(n.t.Context(), name, patchType, []byte(n.expand(patch)), metav1.PatchOptions{FieldManager: "kubectl-patch"}, subresources...))(n.t)
}

func (n *tenant) delete(objects ...string) {
	n.t.Helper()
	for _, object := range objects {
		kind, name, _ := strings.Cut(n.expand(object), "/")
		check(n.t, n.of(kind).Delete(n.t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	}
}

// get prints KIND/NAME, or the list KIND?SELECTOR, through a JSONPath template. An object that does not exist is "gone".
func (n *tenant) get(object, template string) string {
	n.t.Helper()
	var content runtime.Unstructured
	if kind, selector, isList := strings.Cut(n.expand(object), "?"); isList {
		content = must(n.of(kind).List(n.t.Context(), metav1.ListOptions{LabelSelector: selector}))(n.t)
	} else {
		kind, name, _ := strings.Cut(kind, "/")
		one, err := n.of(kind).Get(n.t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "gone"
		}
		content = must(one, err)(n.t)
	}
	path := jsonpath.New("").AllowMissingKeys(true)
	check(n.t, path.Parse(n.expand(template)))
	var out strings.Builder
	if err := path.Execute(&out, content.UnstructuredContent()); err != nil {
		return err.Error()
	}
	return out.String()
}

// await waits until get gives a text, in which … stands for anything.
func (n *tenant) await(object, template, want string) {
	n.t.Helper()
	testkit.Eventually(n.t, func() error {
		if got := n.get(object, template); !matches(got, n.expand(want)) {
			return fmt.Errorf("%s %s is %q, want %q\n%s", n.expand(object), template, got, n.expand(want), n.describe())
		}
		return nil
	})
}

// want is await for what must be true already.
func (n *tenant) want(object, template, want string) {
	n.t.Helper()
	if got := n.get(object, template); !matches(got, n.expand(want)) {
		n.t.Errorf("%s %s is %q, want %q", n.expand(object), template, got, n.expand(want))
	}
}

func matches(got, want string) bool {
	first, rest, wild := strings.Cut(want, "…")
	if !wild || !strings.HasPrefix(got, first) {
		return got == want
	}
	for i := len(first); i <= len(got); i++ {
		if matches(got[i:], rest) {
			return true
		}
	}
	return false
}

func (n *tenant) awaitGone(objects ...string) {
	n.t.Helper()
	for _, object := range objects {
		n.await(object, "{.kind}", "gone")
	}
}

func (n *tenant) describe() string {
	return n.get(kindCSV+"?!olm.copiedFrom", `{range .items[*]}{.metadata.name} {.status.phase}/{.status.reason}: {.status.message}{"\n"}{end}`) +
		n.get("Subscription?", `{range .items[*].status.conditions[*]}{.type} {.reason}: {.message}{"\n"}{end}`)
}

// phase waits for a CSV's PHASE/REASON: MESSAGE.
func (n *tenant) phase(name, want string) {
	n.t.Helper()
	n.await(kindCSV+"/"+name, "{.status.phase}/{.status.reason}: {.status.message}", want+"…")
}

// says waits for a Subscription's condition to be REASON: MESSAGE, or with an empty text, to be absent.
func (n *tenant) says(sub string, kind conditionType, want string) {
	n.t.Helper()
	n.await("Subscription/"+sub, fmt.Sprintf(`{range .status.conditions[?(@.type=="%s")]}{.reason}: {.message}{end}`, kind), want)
}

// planOf waits for a Subscription's plan for a CSV, and returns it as KIND/NAME.
func (n *tenant) planOf(sub, csv string) string {
	n.t.Helper()
	n.await("Subscription/"+sub, "{.status.currentCSV} {.status.installPlanRef.name}", csv+" install-…")
	return "InstallPlan/" + n.get("Subscription/"+sub, "{.status.installPlanRef.name}")
}

func (n *tenant) approve(plan string) {
	n.t.Helper()
	n.patch(plan, `{"spec": {"approved": true}}`)
}

func (n *tenant) group(spec string) {
	n.t.Helper()
	n.apply("{apiVersion: operators.coreos.com/v1, kind: OperatorGroup, metadata: {name: main}, spec: {" + spec + "}}")
}

const ownNamespace = "targetNamespaces: [$NS]"

// subscribe takes further fields of the spec. The catalog is the namespace's own unless they say otherwise.
func (n *tenant) subscribe(pkg string, fields ...string) {
	n.t.Helper()
	if !slices.ContainsFunc(fields, func(f string) bool { return strings.HasPrefix(f, "source:") }) {
		fields = append(fields, "source: main, sourceNamespace: $NS")
	}
	n.apply(fmt.Sprintf("{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {name: %s}, spec: {name: %[1]s, %s}}", pkg, strings.Join(fields, ", ")))
}

const manual = "installPlanApproval: Manual"

// writes returns the controller's writes so far that name the namespace.
func (n *tenant) writes() []testcluster.Request {
	return slices.DeleteFunc(rig.user.Writes(n.t), func(r testcluster.Request) bool {
		return cmp.Or(r.Namespace, n.ns) != n.ns || r.Namespace == "" && !strings.Contains(r.Name, n.ns) ||
			// Other tests' operators are copied here.
			r.Resource == csvKind.Resource.Resource && (r.Verb == "delete" || strings.Contains(r.URI, copyManager))
	})
}

func (n *tenant) pods() string {
	return n.get("Pod?", "{.items[*].metadata.uid}")
}
