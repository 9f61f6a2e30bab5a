package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/testcluster"
)

// patience is the longest that one step may take.
const patience = 15 * time.Minute

// fields is the body of an object. The benchmarks write them as users do, with no Go types.
type fields = map[string]any

// olm is a cluster with the controller running beside it.
type olm struct {
	b *testing.B
	// admin is the benchmark, and user the controller.
	admin, user *testcluster.Cluster
	program     string
	controller  *server
}

// prepareOLM leaves out the controller.
func prepareOLM(b *testing.B) *olm {
	b.Helper()
	o := &olm{b: b, program: davit(b), admin: freshCluster(b)}
	o.user = o.admin.NewAdmin(b)
	run(b, o.program, "olm", "install", "--no-controller", "--no-default-catalog", "--no-default-group", "-y")
	return o
}

func startOLM(b *testing.B) *olm {
	b.Helper()
	o := prepareOLM(b)
	o.start()
	return o
}

func (o *olm) start() {
	o.controller = serve(o.b, o.program, "controller", "--kubeconfig", o.user.Kubeconfig, "--profile-address", os.Getenv("DAVIT_BENCH_PROFILE"))
}

func freeAddress(b *testing.B) *net.TCPAddr {
	b.Helper()
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	check(b, err)
	check(b, listener.Close())
	return listener.Addr().(*net.TCPAddr)
}

// serveCatalog makes a folder the CatalogSource "load", over gRPC.
func (o *olm) serveCatalog(dir string) {
	address := freeAddress(o.b).String()
	serve(o.b, o.program, "catalog", "serve", dir, "--grpc", address)
	o.addCatalog(fields{"sourceType": "grpc", "address": address})
}

func (o *olm) addCatalog(spec fields) {
	o.create(object("v1alpha1", "CatalogSource", "olm", "load", spec))
	run(o.b, peer(o.b, "kubectl"), "wait", "-n", "olm", "catalogsource/load", "--timeout=10m", "--for=jsonpath={.status.connectionState.lastObservedState}=READY")
}

func object(version, kind, namespace, name string, spec fields) fields {
	return fields{"apiVersion": "operators.coreos.com/" + version, "kind": kind, "metadata": fields{"namespace": namespace, "name": name}, "spec": spec}
}

func namespaces(names ...string) (objects []fields) {
	for _, name := range names {
		objects = append(objects, fields{"apiVersion": "v1", "kind": "Namespace", "metadata": fields{"name": name}})
	}
	return objects
}

func numbered(prefix string, from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func (o *olm) create(objects ...fields) {
	list, err := json.Marshal(fields{"apiVersion": "v1", "kind": "List", "items": objects})
	check(o.b, err)
	run(o.b, peer(o.b, "kubectl"), "create", "--validate=false", "-f", write(o.b, filepath.Join(scratch, "list.json"), list))
}

// seat gives each package a namespace of its name, with a group that watches all namespaces or that one.
func (o *olm) seat(packages []string, everywhere bool) {
	objects := namespaces(packages...)
	for _, name := range packages {
		spec := fields{}
		if !everywhere {
			spec["targetNamespaces"] = []string{name}
		}
		objects = append(objects, object("v1", "OperatorGroup", name, "group", spec))
	}
	o.create(objects...)
}

// subscribe returns the time from starting kubectl until each package's CSV has succeeded.
func (o *olm) subscribe(packages ...string) time.Duration {
	var subscriptions []fields
	for _, name := range packages {
		subscriptions = append(subscriptions, object("v1alpha1", "Subscription", name, name, fields{"name": name, "source": "load", "sourceNamespace": "olm"}))
	}
	return o.untilSucceeded(packages, func() { o.create(subscriptions...) })
}

// untilSucceeded times from the start of a step until a new CSV has succeeded in each namespace.
func (o *olm) untilSucceeded(namespaces []string, step func()) time.Duration {
	ctx, cancel := context.WithTimeout(o.b.Context(), patience)
	defer cancel()
	csvs := o.admin.Dynamic.Resource(schema.GroupVersionResource{Group: "operators.coreos.com", Version: "v1alpha1", Resource: "clusterserviceversions"})
	now, err := csvs.List(ctx, metav1.ListOptions{Limit: 1})
	check(o.b, err)
	watch, err := csvs.Watch(ctx, metav1.ListOptions{LabelSelector: "!olm.copiedFrom", ResourceVersion: now.GetResourceVersion()})
	check(o.b, err)
	defer watch.Stop()
	var watching errgroup.Group
	waiting, start := slices.Clone(namespaces), time.Now()
	watching.Go(func() error {
		for event := range watch.ResultChan() {
			csv, _ := event.Object.(*unstructured.Unstructured)
			if csv == nil {
				break
			}
			if phase, _, _ := unstructured.NestedString(csv.Object, "status", "phase"); phase == "Succeeded" {
				waiting = slices.DeleteFunc(waiting, func(namespace string) bool { return namespace == csv.GetNamespace() })
			}
			if len(waiting) == 0 {
				return nil
			}
		}
		return fmt.Errorf("the watch ended, and these never succeeded: %v", waiting)
	})
	step()
	check(o.b, watching.Wait())
	return time.Since(start)
}

// written is the controller's writes, but for its leases and the event that says who leads.
func (o *olm) written() []testcluster.Request {
	return slices.DeleteFunc(o.user.Writes(o.b), func(r testcluster.Request) bool {
		return r.Resource == "leases" || r.Resource == "events" && r.Group == "" && r.Namespace == "olm"
	})
}

func (o *olm) writes() float64 { return float64(len(o.written())) }

// settle waits until the controller has not written for a while, and returns when it last did.
func (o *olm) settle() (last time.Time) {
	const quiet = 5 * time.Second
	for start := time.Now(); ; {
		if all := o.written(); len(all) > 0 {
			newest := all[len(all)-1]
			if last = newest.Received; last.Sub(start) > patience {
				o.b.Fatalf("the controller is still writing after %s: %v", patience, newest)
			}
		}
		if time.Since(last) >= quiet {
			return last
		}
		time.Sleep(quiet - time.Since(last))
	}
}

// addNamespaces returns the seconds from starting kubectl until the controller's last write.
func (o *olm) addNamespaces(from, to int) float64 {
	start := time.Now()
	o.create(namespaces(numbered("tenant-", from, to)...)...)
	time.Sleep(time.Second) // So that a first write is seen.
	return max(0, o.settle().Sub(start).Seconds())
}
