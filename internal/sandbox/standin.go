package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"
)

// retryInterval is how soon the stand-in looks again at an object whose write failed.
const retryInterval = 2 * time.Second

// The one node, and the label that tells it from a real node of that name.
const (
	nodeName  = "sandbox"
	nodeLabel = "davit.dev/sandbox"
)

// Is reports whether a cluster is known to be a sandbox.
func Is(ctx context.Context, cluster metadata.Interface) bool {
	node, err := cluster.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).Get(ctx, nodeName, metav1.GetOptions{})
	return err == nil && node.Labels[nodeLabel] == "true"
}

// startStandIn does the work of a kubelet and a storage driver and, where none run, of the controllers.
func (s *Sandbox) startStandIn(ctx context.Context, client kubernetes.Interface) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{
			nodeLabel: "true", corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	if _, err := client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create the node: %w", err)
	}
	core, apps := client.CoreV1().RESTClient(), client.AppsV1().RESTClient()
	watch(s, core, "pods", func(ctx context.Context, pod *corev1.Pod) error {
		if pod.DeletionTimestamp != nil {
			return finishDeleting(ctx, client, pod)
		}
		return updateStatus(core, "pods", settlePod)(ctx, pod)
	})
	if s.Controllers {
		watch(s, core, "persistentvolumeclaims", func(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
			return provision(ctx, client, claim)
		})
	} else {
		watch(s, core, "persistentvolumeclaims", updateStatus(core, "persistentvolumeclaims", settleClaim))
		watch(s, apps, "deployments", updateStatus(apps, "deployments", settleDeployment))
		watch(s, apps, "statefulsets", updateStatus(apps, "statefulsets", settleStatefulSet))
		watch(s, apps, "daemonsets", updateStatus(apps, "daemonsets", settleDaemonSet))
		batch := client.BatchV1().RESTClient()
		watch(s, batch, "jobs", func(ctx context.Context, job *batchv1.Job) error {
			err := updateStatus(batch, "jobs", settleJob)(ctx, job)
			if apierrors.IsInvalid(err) {
				return updateStatus(batch, "jobs", settleJobBefore131)(ctx, job)
			}
			return err
		})
	}
	return nil
}

// object is a pointer to an API type.
type object[T any] interface {
	*T
	kruntime.Object
}

// watch calls handle for each object of a resource when it changes, and now and then besides.
func watch[T any, P object[T]](s *Sandbox, client rest.Interface, resource string, handle func(context.Context, P) error) {
	ctx := logr.NewContext(s.alive, logr.Discard())
	visit := func(obj any) {
		if typed, ok := obj.(P); ok {
			_ = handle(ctx, typed) // the next visit tries again
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    P(new(T)),
		ResyncPeriod:  retryInterval,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: visit, UpdateFunc: func(_, obj any) { visit(obj) }},
	})
	s.standIn.Go(func() { informer.RunWithContext(ctx) })
}

// updateStatus returns a handler that writes the status that settle sets, if it reports a change.
func updateStatus[P ctrlclient.Object](client rest.Interface, resource string, settle func(P) bool) func(context.Context, P) error {
	return func(ctx context.Context, cached P) error {
		obj, ok := cached.DeepCopyObject().(P)
		if !ok || !settle(obj) {
			return nil
		}
		return client.Put().Namespace(obj.GetNamespace()).Resource(resource).Name(obj.GetName()).
			SubResource("status").Param("fieldManager", "sandbox").Body(obj).Do(ctx).Error()
	}
}

// provision makes a volume with no storage behind it, for the controllers to bind to the claim.
func provision(ctx context.Context, client kubernetes.Interface, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName != "" {
		return nil
	}
	name := "pvc-" + string(claim.UID)
	_, err := client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Capacity:               claim.Spec.Resources.Requests,
			AccessModes:            claim.Spec.AccessModes,
			VolumeMode:             claim.Spec.VolumeMode,
			StorageClassName:       ptr.Deref(claim.Spec.StorageClassName, ""),
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "sandbox.davit.dev", VolumeHandle: name}},
		},
	}, metav1.CreateOptions{})
	return err
}

func finishDeleting(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod) error {
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil // it only waits for its finalizers
	}
	now := metav1.NewDeleteOptions(0)
	now.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
	return client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *now)
}
