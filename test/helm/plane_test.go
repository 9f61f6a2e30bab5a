package helm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

var (
	// derived resources are the control plane's own, and follow from objects that are compared.
	derived = regexp.MustCompile(`^(events|endpoints|endpointslices|replicasets|controllerrevisions|leases|persistentvolumes|ipaddresses|componentstatuses)$`)
	// assigned fields are chosen by each control plane for itself.
	assigned = regexp.MustCompile(`^spec\.(clusterIPs?(\[\d\])?|ports\[\d+\]\.nodePort|healthCheckNodePort|volumeName)$|controller-uid$|\.uid$`)
	// withoutRecords selects all but where each tool keeps its history, which is also all of davit's namespace.
	withoutRecords = map[string]string{
		"secrets":    "type!=helm.sh/release.v1,metadata.namespace!=" + kube.SystemNamespace,
		"namespaces": "metadata.name!=" + kube.SystemNamespace,
	}
)

// object is what a cluster stores for one object.
type object struct {
	uid      types.UID
	resource schema.GroupVersionResource
	fields   fields
}

// state is all that has come into a cluster since a chart's first step.
type state struct {
	objects map[release.Ref]object
	// pods has the UIDs of the workloads' pods, by name.
	pods map[string]types.UID
	// jobs names those that the last step created, in order.
	jobs []string
}

// plane is a control plane, as one chart's steps see it.
type plane struct {
	// reader is another user than tool, so that the audit log tells their requests apart.
	reader, tool *testcluster.Cluster
	namespace    string
	earlier      map[types.UID]bool
}

func newPlane(t *testing.T, cluster *testcluster.Cluster, namespace string) *plane {
	p := &plane{reader: cluster, tool: cluster.NewAdmin(t), namespace: namespace, earlier: map[types.UID]bool{}}
	check(t, p.each(t.Context(), func(_ schema.GroupVersionResource, item *unstructured.Unstructured) {
		p.earlier[item.GetUID()] = true
	}))
	return p
}

// each visits the objects of every kind, in every namespace.
func (p *plane) each(ctx context.Context, visit func(schema.GroupVersionResource, *unstructured.Unstructured)) error {
	served, err := p.reader.Client.Discovery().ServerPreferredResources()
	if err != nil {
		return err
	}
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, served))
	if err != nil {
		return err
	}
	var lists errgroup.Group
	var visiting sync.Mutex
	for resource := range resources {
		if derived.MatchString(resource.Resource) {
			continue
		}
		lists.Go(func() error {
			list, err := p.reader.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{FieldSelector: withoutRecords[resource.Resource]})
			if err != nil {
				return fmt.Errorf("list %s: %w", resource, err)
			}
			visiting.Lock()
			defer visiting.Unlock()
			for i := range list.Items {
				if !p.earlier[list.Items[i].GetUID()] {
					visit(resource, &list.Items[i])
				}
			}
			return nil
		})
	}
	return lists.Wait()
}

// read waits until the controllers have finished, and returns the state.
func (p *plane) read(t *testing.T) (s state) {
	t.Helper()
	testkit.Eventually(t, func() error { return p.rolledOut(t.Context()) })
	testkit.Eventually(t, func() (err error) {
		s, err = p.snapshot(t.Context())
		return err
	})
	return s
}

func (p *plane) snapshot(ctx context.Context) (state, error) {
	s := state{objects: map[release.Ref]object{}, pods: map[string]types.UID{}}
	var unfinished error
	err := p.each(ctx, func(resource schema.GroupVersionResource, item *unstructured.Unstructured) {
		ref, owner := release.RefOf(item), metav1.GetControllerOf(item)
		switch phase, _, _ := unstructured.NestedString(item.Object, "status", "phase"); {
		case ref.Kind == "PersistentVolumeClaim" && phase != "Bound":
			unfinished = fmt.Errorf("%s is not bound", ref)
		case item.GetDeletionTimestamp() != nil:
			unfinished = fmt.Errorf("%s is being deleted", ref)
		case ref.Kind == "Pod" && owner != nil:
			if owner.Kind != "Job" {
				s.pods[ref.Name] = item.GetUID()
			}
		case hasExpiry(item):
		case item.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] != "":
		case ref.Kind == "ServiceAccount" && ref.Name == "default", ref.Name == "kube-root-ca.crt":
		default:
			s.objects[ref] = objectOf(resource, item)
		}
	})
	return s, errors.Join(err, unfinished)
}

// hasExpiry is true of a Job that the clock deletes, and so of one that two clusters need not both have.
func hasExpiry(item *unstructured.Unstructured) bool {
	_, found, _ := unstructured.NestedInt64(item.Object, "spec", "ttlSecondsAfterFinished")
	return found
}

func objectOf(resource schema.GroupVersionResource, item *unstructured.Unstructured) object {
	o := object{uid: item.GetUID(), resource: resource}
	delete(item.Object, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(item.Object, "metadata", key)
	}
	o.fields = fieldsOf(item)
	for path, value := range o.fields {
		if value != `"None"` && assigned.MatchString(path) {
			o.fields[path] = "assigned"
		}
	}
	return o
}

// rolledOut returns nil when each workload has its pods, at its present template, and there are no others.
func (p *plane) rolledOut(ctx context.Context) error {
	wanted := int64(0)
	for resource, counts := range map[string][]string{
		"deployments":  {"replicas", "updatedReplicas", "readyReplicas"},
		"statefulsets": {"replicas", "updatedReplicas", "readyReplicas"},
		"daemonsets":   {"desiredNumberScheduled", "updatedNumberScheduled", "numberReady"},
	} {
		list, err := p.reader.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(p.namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			status := func(key string) int64 {
				n, _, _ := unstructured.NestedInt64(item.Object, "status", key)
				return n
			}
			replicas, found, _ := unstructured.NestedInt64(item.Object, "spec", "replicas")
			if !found {
				replicas = status(counts[0])
			}
			if status("observedGeneration") != item.GetGeneration() || slices.ContainsFunc(counts, func(key string) bool { return status(key) != replicas }) {
				return fmt.Errorf("%s is rolling out: %v", release.RefOf(&item), item.Object["status"])
			}
			wanted += replicas
		}
	}
	pods, err := p.reader.Client.CoreV1().Pods(p.namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded"})
	if err == nil && int64(len(pods.Items)) != wanted {
		err = fmt.Errorf("%d pods run, where the workloads want %d", len(pods.Items), wanted)
	}
	return err
}

// step starts a command. The function that it returns waits for the command and reads the state.
func (p *plane) step(t *testing.T, c command) func() state {
	before, done := len(p.tool.Writes(t)), make(chan error, 1)
	go func() {
		_, err := c.run(t.Context(), p.tool.Kubeconfig)
		done <- err
	}()
	return func() state {
		t.Helper()
		check(t, <-done)
		s := p.read(t)
		for _, write := range p.tool.Writes(t)[before:] {
			if write.Resource == "jobs" && write.Code == http.StatusCreated {
				s.jobs = append(s.jobs, write.Name)
			}
		}
		return s
	}
}

// rerun checks that a command which has run writes nothing the second time.
func (p *plane) rerun(t *testing.T, c command, counts tally) {
	t.Helper()
	before := len(p.tool.Writes(t))
	out, err := c.run(t.Context(), p.tool.Kubeconfig)
	check(t, err)
	if writes := p.tool.Writes(t)[before:]; len(writes) > 0 {
		t.Errorf("a rerun of %v wrote %v\n%s", c, writes, out)
	}
	counts["reruns checked for writes"]++
}

// clear deletes what the chart has left, so that the next one meets none of its CRDs or webhooks.
// Its namespace stays, because deleting one is slow.
func (p *plane) clear(t *testing.T) {
	ctx := context.WithoutCancel(t.Context())
	testkit.Eventually(t, func() error {
		s, err := p.snapshot(ctx)
		maps.DeleteFunc(s.objects, func(ref release.Ref, _ object) bool { return ref.Kind == "Namespace" })
		for ref, o := range s.objects {
			deleted := p.reader.Dynamic.Resource(o.resource).Namespace(ref.Namespace).Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
			err = errors.Join(err, client.IgnoreNotFound(deleted), fmt.Errorf("%s was still there", ref))
		}
		return err
	})
}
