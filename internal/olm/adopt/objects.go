package adopt

import (
	"context"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/davit-k8s/davit/internal/engine/fields"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/steps"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	kindCSV   = v1alpha1.ClusterServiceVersionKind
	notCopied = "!" + v1alpha1.CopiedLabelKey
)

var (
	csvKind          = schema.GroupKind{Group: v1alpha1.GroupName, Kind: kindCSV}
	subscriptionKind = schema.GroupKind{Group: v1alpha1.GroupName, Kind: v1alpha1.SubscriptionKind}
	planKind         = schema.GroupKind{Group: v1alpha1.GroupName, Kind: v1alpha1.InstallPlanKind}
	groupKind        = schema.GroupKind{Group: v1alpha1.GroupName, Kind: operatorsv1.OperatorGroupKind}
	extensionKind    = schema.GroupKind{Group: api.Group, Kind: api.KindExtension}
	catalogKind      = schema.GroupKind{Group: api.Group, Kind: api.KindCatalog}
)

// installedKinds is what either generation of OLM makes for an operator, by API group.
var installedKinds = map[string][]string{
	"":                             {"ConfigMap", "Secret", "Service", "ServiceAccount"},
	"apps":                         {"Deployment"},
	"policy":                       {"PodDisruptionBudget"},
	"admissionregistration.k8s.io": {"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"autoscaling.k8s.io":           {"VerticalPodAutoscaler"},
	"cert-manager.io":              {"Certificate", "Issuer"},
	"console.openshift.io":         {"ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin", "ConsoleQuickStart", "ConsoleYAMLSample"},
	"monitoring.coreos.com":        {"PodMonitor", "PrometheusRule", "ServiceMonitor"},
	"networking.k8s.io":            {"NetworkPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"scheduling.k8s.io":            {"PriorityClass"},
}

// store reads and edits objects by kind. A kind that the cluster lacks has none.
type store struct {
	cluster *kube.Client
	facts   *release.Cluster
}

func newStore(ctx context.Context, cluster *kube.Client) (store, error) {
	facts, err := cluster.Cluster(ctx)
	return store{cluster, facts}, err
}

// entry is an object's metadata.
type entry struct {
	release.Ref
	meta *metav1.PartialObjectMetadata
}

func (s store) list(ctx context.Context, kind schema.GroupKind, namespace, selector string) ([]entry, error) {
	served, ok := s.facts.Find(kind)
	if !ok {
		return nil, nil
	}
	list, err := s.cluster.Metadata.Resource(served.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("list the %ss: %w", kind.Kind, err)
	}
	entries := make([]entry, len(list.Items))
	for i := range list.Items {
		item := &list.Items[i]
		entries[i] = entry{release.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name}, item}
	}
	return entries, nil
}

func (s store) listWhole(ctx context.Context, kind schema.GroupKind, selector string) ([]unstructured.Unstructured, error) {
	served, ok := s.facts.Find(kind)
	if !ok {
		return nil, nil
	}
	list, err := s.cluster.In(served.Resource, "").List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("list the %ss: %w", kind.Kind, err)
	}
	return list.Items, nil
}

// installed lists every object of the kinds that OLM installs.
func (s store) installed(ctx context.Context) ([]entry, error) {
	var all []entry
	for group, kinds := range installedKinds {
		for _, kind := range kinds {
			some, err := s.list(ctx, schema.GroupKind{Group: group, Kind: kind}, "", "")
			if err != nil {
				return nil, err
			}
			all = append(all, some...)
		}
	}
	slices.SortFunc(all, func(a, b entry) int { return a.Compare(b.Ref) })
	return all, nil
}

// get returns nil for an object that does not exist.
func (s store) get(ctx context.Context, ref release.Ref) (live *unstructured.Unstructured, err error) {
	for _, place := range plan.Locate(s.facts, ref) {
		if live, err = s.cluster.Get(ctx, place.Resource, ref.Namespace, ref.Name); err != nil {
			return nil, fmt.Errorf("read %s: %w", ref, err)
		}
	}
	return live, nil
}

// edit changes an object, if it exists and the change makes a difference.
func (s store) edit(ctx context.Context, ref release.Ref, change func(*unstructured.Unstructured)) error {
	return kube.RetryOnConflict(ctx, func() error {
		live, err := s.get(ctx, ref)
		if live == nil {
			return err
		}
		edited := live.DeepCopy()
		change(edited)
		if plain, err := client.MergeFrom(live).Data(edited); err != nil || string(plain) == "{}" {
			return err
		}
		patch, err := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}).Data(edited)
		if err != nil {
			return err
		}
		served, _ := s.facts.Find(ref.GroupKind())
		_, err = s.cluster.In(served.Resource, ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fields.Patcher})
		return client.IgnoreNotFound(err)
	})
}

func (s store) delete(ctx context.Context, ref release.Ref, policy metav1.DeletionPropagation) error {
	served, _ := s.facts.Find(ref.GroupKind())
	return client.IgnoreNotFound(s.cluster.In(served.Resource, ref.Namespace).Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

// awaitNoPods waits for the pods themselves: a Deployment's status leaves out those that are ending.
func (s store) awaitNoPods(ctx context.Context, namespace, selector string) error {
	return steps.Await(ctx, func() (bool, error) {
		list, err := s.cluster.Metadata.Resource(pods).Namespace(namespace).List(ctx, metav1.ListOptions{
			LabelSelector: selector, FieldSelector: "status.phase!=Failed,status.phase!=Succeeded",
		})
		return err == nil && len(list.Items) > 0, err
	})
}

// manifestOf returns what it takes to create a live object again.
func manifestOf(live *unstructured.Unstructured) *unstructured.Unstructured {
	object := live.DeepCopy()
	manifest.Clean(object)
	release.Mark{}.Stamp(object)
	return object
}

func annotate(annotations map[string]string) func(*unstructured.Unstructured) {
	return func(object *unstructured.Unstructured) {
		meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&meta, key, value)
		}
		object.SetAnnotations(meta.Annotations)
	}
}

func dropFinalizers(drops func(string) bool) func(*unstructured.Unstructured) {
	return func(object *unstructured.Unstructured) {
		if finalizers := object.GetFinalizers(); slices.ContainsFunc(finalizers, drops) {
			object.SetFinalizers(slices.DeleteFunc(finalizers, drops))
		}
	}
}

func scale(replicas int64) func(*unstructured.Unstructured) {
	return func(deployment *unstructured.Unstructured) {
		unstructured.RemoveNestedField(deployment.Object, "metadata", "annotations", olm.RetiredAnnotation)
		if replicas == 0 {
			annotate(map[string]string{olm.RetiredAnnotation: "davit olm adopt"})(deployment)
		}
		// A live Deployment has a spec.
		_ = unstructured.SetNestedField(deployment.Object, replicas, "spec", "replicas")
	}
}

func deploymentRef(id release.ID) release.Ref {
	return release.Ref{Group: deployments.Group, Kind: "Deployment", Namespace: id.Namespace, Name: id.Name}
}
