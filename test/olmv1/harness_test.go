// Package olmv1_test uses OLM v1's API as its users do: with davit's commands, a
// registry and a real control plane. It takes a sample of the published
// operators that upstream refuses, or all of them:
//
//	DAVIT_TEST_ALL=1 go test ./test/olmv1 -run TestPublished -timeout 1h -v
package olmv1_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// rig is the one control plane, and the controller that runs against it.
var rig struct {
	once       sync.Once
	admin      *kube.Client
	controller *testcluster.Cluster
	stop       func()
}

type runner struct{ *testing.M }

func (r runner) Run() int {
	cache, err := os.MkdirTemp("", "davit-olmv1-")
	if err != nil || os.Setenv("DAVIT_CACHE_DIR", cache) != nil || os.Setenv("DAVIT_DEFAULT_CATALOG", "none") != nil {
		return 1
	}
	defer func() { _ = os.RemoveAll(cache) }()
	code := r.M.Run()
	if rig.stop != nil {
		rig.stop()
	}
	return code
}

func TestMain(m *testing.M) { os.Exit(testcluster.Main(runner{m})) }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func startController() {
	ctx, cancel := context.WithCancel(context.Background())
	log, stopped := io.Discard, make(chan int)
	if testing.Verbose() {
		log = os.Stderr
	}
	args := []string{"controller", "--kubeconfig", rig.controller.Kubeconfig, "--leader-elect=false", "--catalog-address", "127.0.0.1:0"}
	go func() { stopped <- cli.Run(ctx, args, cli.Streams{Out: log, Err: log}) }()
	rig.stop = func() {
		cancel()
		<-stopped
	}
}

// user is one test's namespace. In all its texts $NS stands for that, from which
// its packages, catalogs and API groups take their names too.
type user struct {
	t            *testing.T
	ns, registry string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	return soleUser(t)
}

// soleUser is for a test that changes what all share.
func soleUser(t *testing.T) *user {
	cluster := testcluster.Get(t)
	cluster.NeedControllers(t)
	u := &user{t: t, ns: cluster.Namespace(t), registry: testkit.Registry(t)}
	rig.once.Do(func() {
		rig.admin, rig.controller = must(kube.New(cluster.Config))(t), cluster.NewAdmin(t)
		u.davit(0, "olm install --no-controller --no-default-catalog -y")
		startController()
	})
	return u
}

func (u *user) expand(text string) string {
	return strings.NewReplacer("$NS", u.ns, "$REGISTRY", u.registry).Replace(text)
}

// davit runs a command line that must end with that status, and returns what it printed.
func (u *user) davit(status int, line string) (stdout, stderr string) {
	u.t.Helper()
	var out, log bytes.Buffer
	args := append(strings.Fields(u.expand(line)), "--kubeconfig", testcluster.Get(u.t).Kubeconfig)
	if got := cli.Run(u.t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &out, Err: &log}); got != status {
		u.t.Fatalf("davit %s ended with %d, want %d\n%s%s\n%s", u.expand(line), got, status, &out, &log, u.describe())
	}
	return out.String(), log.String()
}

func (u *user) file(documents ...string) string {
	u.t.Helper()
	name := filepath.Join(u.t.TempDir(), "file.yaml")
	must(0, os.WriteFile(name, []byte(u.expand("---\n"+strings.Join(documents, "\n---\n"))), 0o600))(u.t)
	return name
}

// of returns the objects of a kind. Of the kinds that tests define, it sees only this test's.
func (u *user) of(kind, namespace string) (found dynamic.ResourceInterface) {
	u.t.Helper()
	testkit.Eventually(u.t, func() error {
		cluster := must(rig.admin.Cluster(u.t.Context()))(u.t)
		for gvk := range cluster.APIs {
			if api, _ := cluster.Find(gvk.GroupKind()); gvk.Kind == kind && (!strings.HasSuffix(gvk.Group, ".test") || gvk.Group == u.ns+".test") {
				if found = rig.admin.In(api.Resource, ""); api.Namespaced {
					found = rig.admin.In(api.Resource, namespace)
				}
				return nil
			}
		}
		rig.admin.Forget()
		return fmt.Errorf("%s is not served", kind)
	})
	return found
}

func (u *user) try(options metav1.ApplyOptions, documents ...string) error {
	u.t.Helper()
	options.FieldManager, options.Force = "kubectl", true
	for _, object := range must(manifest.ParseObjects("test.yaml", []byte(u.expand("---\n"+strings.Join(documents, "\n---\n")))))(u.t) {
		namespace := object.GetNamespace()
		if namespace == "" {
			namespace = u.ns
		}
		if _, err := u.of(object.GetKind(), namespace).Apply(u.t.Context(), object.GetName(), object, options); err != nil {
			return err
		}
	}
	return nil
}

func (u *user) apply(documents ...string) {
	u.t.Helper()
	must(0, u.try(metav1.ApplyOptions{}, documents...))(u.t)
}

// patch takes KIND/NAME and a merge patch.
func (u *user) patch(object, patch string) {
	u.t.Helper()
	kind, name, _ := strings.Cut(u.expand(object), "/")
	must(u.of(kind, u.ns).Patch(u.t.Context(), name, types.MergePatchType, []byte(u.expand(patch)), metav1.PatchOptions{FieldManager: "kubectl-patch"}))(u.t)
}

func (u *user) delete(objects ...string) {
	u.t.Helper()
	for _, object := range objects {
		kind, name, _ := strings.Cut(u.expand(object), "/")
		must(0, u.of(kind, u.ns).Delete(u.t.Context(), name, metav1.DeleteOptions{}))(u.t)
	}
}

// get prints KIND/NAME, or the list KIND, through a JSONPath template. An object that does not exist is "gone".
func (u *user) get(object, template string) string {
	u.t.Helper()
	var content runtime.Unstructured
	if kind, name, one := strings.Cut(u.expand(object), "/"); !one {
		content = must(u.of(kind, u.ns).List(u.t.Context(), metav1.ListOptions{}))(u.t)
	} else if found, err := u.of(kind, u.ns).Get(u.t.Context(), name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return "gone"
	} else {
		content = must(found, err)(u.t)
	}
	var out strings.Builder
	path := jsonpath.New("").AllowMissingKeys(true)
	must(0, path.Parse(u.expand(template)))(u.t)
	if err := path.Execute(&out, content.UnstructuredContent()); err != nil {
		return err.Error()
	}
	return out.String()
}

// differs compares with a text in which … stands for anything.
func (u *user) differs(what, got, want string) error {
	want = u.expand(want)
	if regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$").MatchString(got) {
		return nil
	}
	return fmt.Errorf("%s is %q, want %q", u.expand(what), got, want)
}

func (u *user) same(what, got, want string) {
	u.t.Helper()
	if err := u.differs(what, got, want); err != nil {
		u.t.Error(err)
	}
}

func (u *user) want(object, template, want string) {
	u.t.Helper()
	u.same(object+" "+template, u.get(object, template), want)
}

func (u *user) await(object, template, want string) {
	u.t.Helper()
	testkit.Eventually(u.t, func() error {
		if err := u.differs(object+" "+template, u.get(object, template), want); err != nil {
			return fmt.Errorf("%w\n%s", err, u.describe())
		}
		return nil
	})
}

func (u *user) awaitGone(objects ...string) {
	u.t.Helper()
	for _, object := range objects {
		u.await(object, "{.kind}", "gone")
	}
}

func condition(kind string) string {
	return `{range .status.conditions[?(@.type=="` + kind + `")]}{.status}/{.reason}: {.message}{end}`
}

// says waits for an extension's Progressing condition to be STATUS/REASON: MESSAGE.
func (u *user) says(extension, want string) {
	u.t.Helper()
	u.await("ClusterExtension/"+extension, condition("Progressing"), want)
}

// rests waits until an extension has a version, and nothing more to do for its present spec.
func (u *user) rests(extension, version string) {
	u.t.Helper()
	object := "ClusterExtension/" + extension
	u.await(object, `{.status.install.bundle.version} {.status.conditions[?(@.type=="Progressing")].observedGeneration} `+condition("Progressing"),
		version+" "+u.get(object, "{.metadata.generation}")+" True/Succeeded: …")
}

func (u *user) describe() string {
	return u.get("ClusterExtension", `{range .items[?(@.spec.namespace=="$NS")]}{.metadata.name}: {.status.conditions[0].message}{"\n"}{end}`) +
		u.get("Subscription", `{range .items[*].status.conditions[*]}{.type} {.reason}: {.message}{"\n"}{end}`) +
		u.get("InstallPlan", `{range .items[*]}{.metadata.name} approved={.spec.approved} {.status.phase}{"\n"}{end}`)
}

func (u *user) pods() string { return u.get("Pod", "{.items[*].metadata.uid}") }
