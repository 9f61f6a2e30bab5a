package olmv0

import (
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
)

// The API's names are long, and are in nearly every signature here.
type (
	csv          = v1alpha1.ClusterServiceVersion
	group        = operatorsv1.OperatorGroup
	subscription = v1alpha1.Subscription
	installPlan  = v1alpha1.InstallPlan
)

const kindCSV = v1alpha1.ClusterServiceVersionKind

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

// ownerRef does not block its owner's deletion, which would need rights that a scoped account lacks.
func ownerRef(kind string, object metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind, Name: object.GetName(), UID: object.GetUID(),
		Controller: new(false), BlockOwnerDeletion: new(false),
	}
}

func operatorName(id release.ID) string { return id.Name + "." + id.Namespace }

func operatorLabel(id release.ID) string { return bundle.OperatorLabel(operatorName(id)) }
