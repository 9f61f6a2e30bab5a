package istio

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// checkPods blocks on the pods that would lose their control plane or their ztunnel.
func (r *removal) checkPods(ctx context.Context) (finding.List, error) {
	// going has the namespaces in which each revision's control plane is removed.
	going := map[string][]string{}
	var ztunnel release.Ref
	for _, o := range r.all {
		switch {
		case !r.takes(o):
		case isControlPlane(o):
			going[o.Labels[revisionLabel]] = append(going[o.Labels[revisionLabel]], cmp.Or(o.Labels[ownerNamespaceLabel], o.Namespace))
		case o.ref.Kind == "DaemonSet" && o.Labels[componentLabel] == render.Ztunnel:
			ztunnel = o.ref
		}
	}
	if len(going) == 0 && ztunnel.Name == "" {
		return nil, nil
	}
	users := map[string][]string{}
	var ambient []string
	err := r.eachRunningPod(ctx, func(pod *metav1.PartialObjectMetadata) {
		name, revision := pod.Namespace+"/"+pod.Name, revisionOf(pod)
		if namespaces := going[revision]; len(namespaces) > 0 && r.needsControlPlane(pod, namespaces) {
			users[revision] = append(users[revision], name)
		}
		if ztunnel.Name != "" && pod.Annotations["ambient.istio.io/redirection"] == "enabled" {
			ambient = append(ambient, name)
		}
	})
	var findings finding.List
	for _, revision := range slices.Sorted(maps.Keys(users)) {
		findings = append(findings, RevisionInUse.On(revision, "pods still use this revision: %s", some(users[revision])).
			WithFix("Move their namespaces to another revision, or out of the mesh, and restart them. Or add %s.", RevisionInUse.Allow("")))
	}
	if len(ambient) > 0 {
		findings = append(findings, RevisionInUse.On(ztunnel.String(), "pods still send their traffic through it: %s", some(ambient)).
			WithFix("Remove the label istio.io/dataplane-mode from their namespaces. Or add %s.", RevisionInUse.Allow("")))
	}
	return findings, err
}

func (m *Mesh) eachRunningPod(ctx context.Context, visit func(*metav1.PartialObjectMetadata)) error {
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return m.client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).List(ctx, options)
	})
	err := pods.EachListItem(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}, func(item runtime.Object) error {
		if pod, ok := item.(*metav1.PartialObjectMetadata); ok && pod.DeletionTimestamp == nil {
			visit(pod)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("look for pods in the mesh: %w", err)
	}
	return nil
}

// revisionOf trusts what the injector wrote over the label, which may name a tag.
func revisionOf(pod *metav1.PartialObjectMetadata) string {
	var status struct{ Revision string }
	text, injected := pod.Annotations["sidecar.istio.io/status"]
	// A status that cannot be read names no revision.
	_ = json.Unmarshal([]byte(text), &status)
	revision := cmp.Or(status.Revision, pod.Annotations[revisionLabel], pod.Labels[revisionLabel])
	if injected {
		return cmp.Or(revision, iop.DefaultRevision)
	}
	return revision
}

// needsControlPlane is false for those of Istio's own pods that go too, that
// have no proxy, or that belong to a control plane in another namespace.
func (r *removal) needsControlPlane(pod *metav1.PartialObjectMetadata, namespaces []string) bool {
	if pod.Labels["app"] == "istiod" {
		return false
	}
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return true
	}
	workload := release.Ref{Group: appsv1.GroupName, Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
	if owner.Kind == "ReplicaSet" {
		workload.Kind, workload.Name = "Deployment", strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	i := slices.IndexFunc(r.all, func(o labelledObject) bool { return o.ref == workload })
	if i < 0 {
		return true
	}
	home, stated := r.all[i].Labels[ownerNamespaceLabel]
	return !r.takes(r.all[i]) && r.all[i].Labels[componentLabel] != render.CNI && (!stated || slices.Contains(namespaces, home))
}

// some lists the first few of what may be many.
func some(all []string) string { return prose.Some(slices.Sorted(slices.Values(all)), 5) }
