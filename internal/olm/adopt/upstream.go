package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
)

const (
	v1Namespace   = "olmv1-system"
	olmOperator   = "olm-operator"
	packageServer = "packageserver"
)

var (
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
	pods        = corev1.SchemeGroupVersion.WithResource("pods")
)

// controllers is where upstream's manifests and its chart put them. They are not sought
// elsewhere, or a tenant could stop davit's controller by naming a Deployment.
func controllers() []release.ID {
	all := []release.ID{{Namespace: v1Namespace, Name: "operator-controller-controller-manager"}, {Namespace: v1Namespace, Name: "catalogd-controller-manager"}}
	for _, namespace := range []string{install.Namespace, "operator-lifecycle-manager"} {
		all = append(all, release.ID{Namespace: namespace, Name: "catalog-operator"}, release.ID{Namespace: namespace, Name: olmOperator})
	}
	return all
}

// findControllers returns the Deployments of those that exist, running or not.
func findControllers(ctx context.Context, cluster *kube.Client) ([]*unstructured.Unstructured, error) {
	var found []*unstructured.Unstructured
	for _, id := range controllers() {
		live, err := cluster.Get(ctx, deployments, id.Namespace, id.Name)
		if err != nil {
			return nil, fmt.Errorf("look for upstream OLM's Deployment %s: %w", id, err)
		}
		if live != nil {
			found = append(found, live)
		}
	}
	return found, nil
}

func replicasOf(deployment *unstructured.Unstructured) int64 {
	replicas, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	return replicas
}

func running(deployment *unstructured.Unstructured) bool {
	left, _, _ := unstructured.NestedInt64(deployment.Object, "status", "replicas")
	return replicasOf(deployment) > 0 || left > 0
}

// guardPlatform returns a finding on OpenShift.
func guardPlatform(ctx context.Context, cluster *kube.Client) (finding.List, error) {
	facts, err := cluster.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	_, managed := facts.Find(schema.GroupKind{Group: "config.openshift.io", Kind: "ClusterVersion"})
	if !managed {
		// MicroShift has no ClusterVersion.
		live, err := cluster.Get(ctx, deployments, "openshift-operator-lifecycle-manager", olmOperator)
		if live == nil {
			return nil, err
		}
	}
	return finding.List{PlatformManaged.On("", "this is OpenShift, where the platform manages OLM").
		WithFix("Install operators from the command line, which needs no controller: %s", remedy.Davit("install", "PACKAGE"))}, nil
}

// Guard says why davit's controller may not work in a cluster. It is empty if it may.
func Guard(ctx context.Context, cluster *kube.Client) (finding.List, error) {
	found, err := guardPlatform(ctx, cluster)
	if err != nil || found != nil {
		return found, err
	}
	j, err := readJournal(ctx, cluster)
	if err != nil {
		return nil, err
	}
	if j.Stage == adopting || j.Stage == undoing {
		return finding.List{j.unfinished()}, nil
	}
	upstream, err := findControllers(ctx, cluster)
	return runningAgainst(upstream, j), err
}

func runningAgainst(upstream []*unstructured.Unstructured, j *journal) (found finding.List) {
	fix := remedy.Say("To take the cluster over with no change to its operators: %s", remedy.Davit("olm", "adopt"))
	if j.Stage == adopted {
		// It may have upgraded operators since, and made CRDs the property of their extensions again.
		fix = remedy.Say("davit's records may be out of date. Run %s, then adopt again.", undoCommand())
	}
	for _, deployment := range upstream {
		if running(deployment) {
			found = append(found, UpstreamRunning.On(release.RefOf(deployment).String(), "upstream OLM is running, and two controllers would undo each other's work").WithRemedy(fix))
		}
	}
	return found
}

// RunGuarded runs a controller for as long as Guard allows, and then returns the refusal.
func RunGuarded(ctx context.Context, cluster *kube.Client, run func(context.Context) error) error {
	found, err := Guard(ctx, cluster)
	if err != nil || found != nil {
		return cmp.Or(err, found.Err())
	}
	guarded, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	check := func(object *unstructured.Unstructured) {
		if object == nil {
			return
		}
		// Only the server's going away fails the check, and then the watch starts again with the present state.
		if found, _ := Guard(guarded, cluster); found != nil {
			// It is not passed on as a refusal: by now the controller may have written much.
			stop(errors.New("the controller has stopped: " + found.Err().Error()))
		}
	}
	go cluster.Follow(guarded, secrets, kube.SystemNamespace, journalName, "", check)
	for _, id := range controllers() {
		go cluster.Follow(guarded, deployments, id.Namespace, id.Name, "", check)
	}
	err = run(guarded)
	if ctx.Err() == nil && guarded.Err() != nil {
		return context.Cause(guarded)
	}
	return err
}
