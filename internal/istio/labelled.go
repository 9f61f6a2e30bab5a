package istio

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// prunedKinds is every kind that Istio's charts render, but for CRDs. istioctl
// keeps no inventory, so what it made can only be found by label.
func prunedKinds() []string {
	return append(tagKinds(),
		"Deployment.apps", "DaemonSet.apps", "ConfigMap", "Secret", "ServiceAccount", "ResourceQuota",
		"Role.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io",
		"ClusterRole.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
		"PodDisruptionBudget.policy", "HorizontalPodAutoscaler.autoscaling",
		"NetworkPolicy.networking.k8s.io", "EndpointSlice.discovery.k8s.io", "EnvoyFilter.networking.istio.io",
		"ValidatingAdmissionPolicy.admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
	)
}

func tagKinds() []string {
	return []string{
		"Service", "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
	}
}

// labelledObject is the metadata of an object that was found by Istio's labels.
type labelledObject struct {
	metav1.ObjectMeta
	ref release.Ref
}

// list finds objects in all namespaces. It leaves out those that a controller
// made, which only inherit their labels.
func (m *Mesh) list(ctx context.Context, kinds []string, selector string) ([]labelledObject, error) {
	var found []labelledObject
	var lock sync.Mutex
	err := kube.Each(ctx, kinds, func(ctx context.Context, name string) error {
		kind := schema.ParseGroupKind(name)
		api, served := m.cluster.Find(kind)
		if !served {
			return nil
		}
		list, err := m.client.Metadata.Resource(api.Resource).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if apierrors.IsNotFound(err) {
			// Its CRD has gone since discovery, as it may after an uninstall that was killed.
			return nil
		}
		if err != nil {
			return fmt.Errorf("look for Istio's %s: %w", api.Resource.Resource, err)
		}
		lock.Lock()
		defer lock.Unlock()
		for _, item := range list.Items {
			if len(item.OwnerReferences) == 0 {
				ref := release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name}
				found = append(found, labelledObject{item.ObjectMeta, ref})
			}
		}
		return nil
	})
	slices.SortFunc(found, func(a, b labelledObject) int { return a.ref.Compare(b.ref) })
	return found, err
}

func (o labelledObject) ownerInstalls() []release.ID { return release.MarkOf(&o.ObjectMeta).Owners }

// owner is the name of the IstioOperator that made the object, or "".
func (o labelledObject) owner() string {
	// The charts write "unknown" for one with no name.
	if name := o.Labels[ownerLabel]; name != "unknown" {
		return name
	}
	return ""
}

// isPartOf reports whether the object was installed for the target's revision,
// in any version. Base is left out, since all revisions share it.
func (o labelledObject) isPartOf(target iop.Target) bool {
	return o.Labels[componentLabel] != render.Base &&
		o.Labels[revisionLabel] == target.Revision && o.Labels[ownerNamespaceLabel] == target.Namespace
}
