// Package guard_test puts the guard in the path of a real API server, and asks for what other tools ask for.
package guard_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/server"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	os.Exit(testcluster.Main(m))
}

const (
	// secret is the stored value that no message may contain.
	secret      = "s3cr3t-banner"
	withBanner  = "properties: {size: {type: integer}, banner: {type: string}}"
	noBanner    = "properties: {size: {type: integer}}"
	smallerSize = "properties: {size: {type: integer, maximum: 1}, banner: {type: string}}"
)

// cluster is a control plane of one test's own, since a cluster has one guard.
type cluster struct {
	*testcluster.Cluster
	t      *testing.T
	client *kube.Client
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: testcluster.Start(t), t: t}
	var err error
	c.client, err = kube.New(c.Config)
	c.must(err)
	return c
}

// run is a subtest that runs beside its siblings, since the server delays the first objects of each CRD.
func (c *cluster) run(name string, test func(*cluster)) {
	c.t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(&cluster{Cluster: c.Cluster, t: t, client: c.client})
	})
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// startGuard returns the function that takes it down. config is how the guard reaches the cluster.
func (c *cluster) startGuard(config *rest.Config, options guard.Options) (stop func()) {
	c.t.Helper()
	stopped, err := server.StartGuard(c.t.Context(), config, options)
	c.must(err)
	stop = sync.OnceFunc(func() { c.must(stopped()) })
	c.t.Cleanup(stop)
	return stop
}

func (c *cluster) enforce() (stop func()) {
	return c.startGuard(c.Config, guard.Options{Mode: guard.Enforce})
}

// davit returns what a command prints, and fails the test unless it exits with the status.
func (c *cluster) davit(status int, args ...string) string {
	c.t.Helper()
	var output bytes.Buffer
	if got := cli.Run(c.t.Context(), append(args, "--kubeconfig", c.Kubeconfig), cli.Streams{In: &bytes.Buffer{}, Out: &output, Err: &output}); got != status {
		c.t.Fatalf("davit %s: exit status %d, want %d\n%s", strings.Join(args, " "), got, status, &output)
	}
	return output.String()
}

// follow runs the command that a refusal ends with.
func (c *cluster) follow(refusal string) {
	c.t.Helper()
	_, command, _ := strings.Cut(refusal, ": davit guard allow ")
	command = strings.Replace(command, "FILE", c.t.TempDir()+"/saved.jsonl", 1)
	c.davit(0, strings.Fields("guard allow -y "+command)...)
}

func (c *cluster) says(text string, parts ...string) {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("it does not say %q:\n%s", part, text)
		}
	}
	if strings.Contains(text, secret) {
		c.t.Errorf("it quotes a stored value:\n%s", text)
	}
}

// refused returns the message.
func (c *cluster) refused(err error, parts ...string) string {
	c.t.Helper()
	if !apierrors.IsForbidden(err) {
		c.t.Fatalf("got %v, want a refusal with %q", err, parts)
	}
	c.says(err.Error(), parts...)
	return err.Error()
}

// widgets is a CRD that another tool applies.
type widgets struct {
	*cluster
	crd *versions.CRD
	// warnings is what the last request was told.
	warnings string
}

// newWidgets stores a Widget for each name.
func (c *cluster) newWidgets(group string, names ...string) *widgets {
	c.t.Helper()
	w := &widgets{cluster: c, crd: crdtest.Widgets(group+".example.com", crdtest.Version("v1*", withBanner))}
	c.must(w.apply(w.crd, metav1.PatchOptions{}))
	for _, name := range names {
		w.store(name, fmt.Sprintf("{size: 2, banner: %s}", secret))
	}
	return w
}

func (w *widgets) objects() dynamic.ResourceInterface {
	return w.client.In(versions.Resource(w.crd, "v1"), metav1.NamespaceDefault)
}

func (w *widgets) store(name, spec string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		_, err := w.client.Apply(w.t.Context(), versions.Resource(w.crd, "v1"), crdtest.Widget(w.crd, "v1", name, spec), metav1.PatchOptions{FieldManager: "user"})
		return err
	})
}

func (w *widgets) with(marked ...crdtest.MarkedVersion) *versions.CRD {
	return crdtest.Widgets(w.crd.Spec.Group, marked...)
}

func (w *widgets) apply(crd *versions.CRD, options metav1.PatchOptions) error {
	manifest, err := versions.ToUnstructured(crd)
	w.must(err)
	if options.FieldManager == "" {
		options.FieldManager = "kustomize-controller"
	}
	w.warnings = ""
	ctx := kube.WithWarnings(w.t.Context(), func(text string) { w.warnings += text + "\n" })
	_, err = w.client.Apply(ctx, manifest.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"), manifest, options)
	return err
}

// change applies another schema of v1's spec.
func (w *widgets) change(spec string, dryRun ...string) error {
	return w.apply(w.with(crdtest.Version("v1*", spec)), metav1.PatchOptions{DryRun: dryRun})
}

func (w *widgets) remove(dryRun ...string) error {
	w.warnings = ""
	ctx := kube.WithWarnings(w.t.Context(), func(text string) { w.warnings += text + "\n" })
	return w.client.CRDs.Delete(ctx, w.crd.Name, metav1.DeleteOptions{DryRun: dryRun})
}

func (w *widgets) live() *versions.CRD {
	w.t.Helper()
	crd, err := w.client.CRDs.Get(w.t.Context(), w.crd.Name, metav1.GetOptions{})
	w.must(err)
	return crd
}

func (w *widgets) patch(patch string, subresources ...string) {
	w.t.Helper()
	w.warnings = ""
	ctx := kube.WithWarnings(w.t.Context(), func(text string) { w.warnings += text + "\n" })
	_, err := w.client.CRDs.Patch(ctx, w.crd.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"}, subresources...)
	w.must(err)
}

func (w *widgets) keepsBanner(name string) {
	w.t.Helper()
	object, err := w.objects().Get(w.t.Context(), name, metav1.GetOptions{})
	w.must(err)
	if banner, _, _ := unstructured.NestedString(object.Object, "spec", "banner"); banner != secret {
		w.t.Errorf("%s has the banner %q", name, banner)
	}
}

// awaitEvent waits for an event about the CRD, and returns its message.
func (w *widgets) awaitEvent(reason string) (message string) {
	w.t.Helper()
	testkit.Eventually(w.t, func() error {
		events, err := w.Client.CoreV1().Events(metav1.NamespaceDefault).List(w.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason + ",involvedObject.name=" + w.crd.Name})
		if err != nil || len(events.Items) == 0 {
			return fmt.Errorf("no event %s: %w", reason, err)
		}
		message = events.Items[0].Message
		return nil
	})
	return message
}
