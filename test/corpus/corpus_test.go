// Package corpus_test installs and uninstalls published operators, behind the guard. It takes a
// fixed sample, or the newest bundle of every package:
//
//	DAVIT_TEST_ALL=1 go test ./test/corpus -timeout 2h -v
package corpus_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/crd/removal"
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

// sample says why each package is in it.
var sample = map[string]string{
	"ack-iam-controller":              "ships a sample resource named like a Role",
	"annotationlab":                   "duplicate keys, and bindings to fixed namespaces",
	"eventing-kogito":                 "unreadable dependencies",
	"kepler-operator":                 "admission and conversion webhooks",
	"kubernetes-imagepuller-operator": "ships its webhook's Service",
	"openebs":                         "a v1 CRD with a field of v1beta1",
	"service-binding-operator":        "an aggregated ClusterRole",
	"volume-expander-operator":        "a ServiceMonitor",
}

// obstacles is what davit must say of the packages that cannot install here.
var obstacles = map[string]string{
	// Its operator makes the class, and no operator runs here.
	"community-kubevirt-hyperconverged": "no PriorityClass with name kubevirt-cluster-critical",
	"file-integrity-console-plugin":     "BundleNeedsNewerKubernetes",
}

var crds = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

func TestUninstallLeavesOnlyCRDsAndTheNamespace(t *testing.T) {
	list, err := os.ReadFile(testkit.Data(t, "newest.txt"))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("DAVIT_CACHE_DIR", t.TempDir())
	t.Setenv("DAVIT_DEFAULT_CATALOG", "none")
	c := newCluster(t)
	for line := range strings.Lines(string(list)) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		if sample[name] == "" && os.Getenv("DAVIT_TEST_ALL") == "" {
			continue
		}
		// In turn, because some of these operators have CRDs in common.
		t.Run(name, func(t *testing.T) {
			namespace := c.Namespace(t)
			before := c.objects(t)
			defer c.deleteCRDs(t)

			err := c.davit(t, "install", testkit.Data(t, "community-operators", "operators", name, version), "--name", name, "-n", namespace, "--no-deps")
			if obstacle := obstacles[name]; (err != nil) != (obstacle != "") || err != nil && !strings.Contains(err.Error(), obstacle) {
				t.Errorf("install: %v, want the obstacle %q", err, obstacle)
			}
			if len(c.objects(t)) > len(before) {
				if err := c.davit(t, "uninstall", name, "-n", namespace); err != nil {
					t.Error(err)
				}
			} else if err == nil {
				t.Error("the install created nothing")
			}
			if left := slices.DeleteFunc(c.objects(t), func(object string) bool { return slices.Contains(before, object) }); len(left) > 0 {
				t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
			}
		})
	}
}

type cluster struct {
	*testcluster.Cluster
	client   *kube.Client
	metadata metadata.Interface
	// cache is kubectl's.
	cache string
	// resources is all that is built in, less what may stay and what only controllers make.
	resources []schema.GroupVersionResource
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Cluster: testcluster.Get(t), cache: t.TempDir()}
	config := rest.CopyConfig(c.Config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	c.metadata = metadata.NewForConfigOrDie(config)

	var err error
	if c.client, err = kube.New(c.Config); err != nil {
		t.Fatal(err)
	}
	stop, err := server.StartGuard(t.Context(), c.Config, guard.Options{Mode: guard.Enforce})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})

	served, err := c.Client.Discovery().ServerPreferredResources()
	if err != nil {
		t.Fatal(err)
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "create"}}, served))
	if err != nil {
		t.Fatal(err)
	}
	ignored := []string{crds.Resource, "namespaces", "events", "pods", "replicasets", "endpoints", "endpointslices", "ipaddresses"}
	for resource := range resources {
		if !slices.Contains(ignored, resource.Resource) {
			c.resources = append(c.resources, resource)
		}
	}
	return c
}

func (c *cluster) davit(t *testing.T, args ...string) error {
	var output bytes.Buffer
	args = append(args, "--yes", "--timeout=2m", "--kubeconfig", c.Kubeconfig)
	if status := cli.Run(t.Context(), args, cli.Streams{In: &bytes.Buffer{}, Out: &output, Err: &output}); status != 0 {
		return fmt.Errorf("davit %s: exit status %d\n%s", strings.Join(args, " "), status, &output)
	}
	return nil
}

// objects lists the whole cluster, without relying on davit's marks, but for
// what its publisher has annotated to be kept.
func (c *cluster) objects(t *testing.T) []string {
	t.Helper()
	var names []string
	for _, resource := range c.resources {
		list, err := c.metadata.Resource(resource).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, item := range list.Items {
			if !madeByKubernetes(resource.Resource, &item) && item.Annotations["helm.sh/resource-policy"] != "keep" {
				names = append(names, resource.Resource+"/"+item.Namespace+"/"+item.Name)
			}
		}
	}
	return names
}

// madeByKubernetes knows what comes with each namespace and each CRD.
func madeByKubernetes(resource string, object metav1.Object) bool {
	switch resource + "/" + object.GetName() {
	case "serviceaccounts/default", "configmaps/kube-root-ca.crt":
		return true
	}
	return object.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] != ""
}

func (c *cluster) deleteCRDs(t *testing.T) {
	t.Helper()
	all := c.metadata.Resource(crds)
	list, err := all.List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	patch := func(name, patch string) error {
		_, err := all.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	remove := func(crd metav1.Object) error {
		return consent.VouchDeletion(t.Context(), c.client, &metav1.ObjectMeta{Name: crd.GetName(), UID: crd.GetUID()}, removal.CRDHasObjects, func(string) error {
			return all.Delete(t.Context(), crd.GetName(), metav1.DeleteOptions{})
		})
	}
	// One by one, because deleting the collection strands their objects in etcd. A dead webhook would hang it.
	for _, crd := range list.Items {
		const noWebhook = `{"spec": {"conversion": {"strategy": "None", "webhook": null}}}`
		if slices.ContainsFunc(crd.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
			return strings.Contains(string(e.FieldsV1.GetRawBytes()), "f:webhook")
		}) {
			err = errors.Join(consent.Give(t.Context(), c.client, consent.New(&crd, time.Minute, guard.Codes()...)), patch(crd.Name, noWebhook))
		}
		if err := errors.Join(err, remove(&crd)); err != nil {
			t.Fatal(err)
		}
	}
	testkit.Eventually(t, func() error {
		list, err := all.List(t.Context(), metav1.ListOptions{})
		if err == nil && len(list.Items) > 0 {
			return fmt.Errorf("CRD %s is still there", list.Items[0].Name)
		}
		return err
	})
}
