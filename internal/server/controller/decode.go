package controller

import (
	"context"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/davit-k8s/davit/internal/olm"
)

// lenient is a kind that tenants write, and whose CRD accepts versions, quantities or
// times that its Go type does not. One such object would fail the list of them all.
type lenient struct {
	resource schema.GroupVersionResource
	selector string
	// suspects is the parts that may be left out, smallest first.
	suspects [][]string
}

func lenientFor(object runtime.Object) *lenient {
	spec, status := []string{"spec"}, []string{"status"}
	switch object.(type) {
	case *v1alpha1.ClusterServiceVersion:
		return &lenient{v1alpha1.SchemeGroupVersion.WithResource("clusterserviceversions"), "!" + v1alpha1.CopiedLabelKey,
			[][]string{{"spec", "version"}, {"spec", "release"}, status, spec}}
	case *v1alpha1.Subscription:
		return &lenient{v1alpha1.SchemeGroupVersion.WithResource("subscriptions"), "", [][]string{{"spec", "config"}, status}}
	case *v1alpha1.InstallPlan:
		return &lenient{v1alpha1.SchemeGroupVersion.WithResource("installplans"), "", [][]string{status}}
	case *operatorsv1.OperatorGroup:
		return &lenient{operatorsv1.GroupVersion.WithResource("operatorgroups"), "", [][]string{status}}
	case *operatorsv2.OperatorCondition:
		return &lenient{operatorsv2.GroupVersion.WithResource("operatorconditions"), "", [][]string{{"spec", "conditions"}, {"spec", "overrides"}, status}}
	}
	return nil
}

// decode leaves out one suspect if that is enough, and otherwise all of them.
func (l *lenient) decode(raw *unstructured.Unstructured, empty runtime.Object) runtime.Object {
	try := func(raw *unstructured.Unstructured) (runtime.Object, error) {
		object := empty.DeepCopyObject()
		return object, runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object)
	}
	unstructured.RemoveNestedField(raw.Object, "metadata", "annotations", olm.UnreadableAnnotation)
	object, err := try(raw)
	if err == nil {
		return object
	}
	_ = unstructured.SetNestedField(raw.Object, err.Error(), "metadata", "annotations", olm.UnreadableAnnotation)
	for _, path := range l.suspects {
		rest := raw.DeepCopy()
		unstructured.RemoveNestedField(rest.Object, path...)
		if object, err := try(rest); err == nil {
			return object
		}
	}
	for _, path := range l.suspects {
		unstructured.RemoveNestedField(raw.Object, path...)
	}
	object, _ = try(raw)
	return object
}

func (m *Manager) newInformer(from toolscache.ListerWatcher, empty runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	l := lenientFor(empty)
	if l == nil {
		return toolscache.NewSharedIndexInformer(from, empty, resync, indexers)
	}
	objects := m.Kube.In(l.resource, metav1.NamespaceAll)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = l.selector
			raw, err := objects.List(ctx, options)
			if err != nil {
				return nil, err
			}
			list := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: raw.GetResourceVersion(), Continue: raw.GetContinue()}}
			for i := range raw.Items {
				list.Items = append(list.Items, runtime.RawExtension{Object: l.decode(&raw.Items[i], empty)})
			}
			return list, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = l.selector
			stream, err := objects.Watch(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(stream, func(event watch.Event) (watch.Event, bool) {
				if raw, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
					event.Object = l.decode(raw, empty)
				}
				return event, true
			}), nil
		},
	}, empty, resync, indexers)
}
