// Package model is OLM's rules, which the controller, doctor and adoption share: a CSV's package, a group's
// targets, who may provide an API, and the Release that a CSV or a ClusterExtension stands for. It does no I/O.
package model

import (
	"cmp"
	"encoding/json"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/release"
)

// The API's names are long, and are in nearly every signature here.
type (
	csv          = v1alpha1.ClusterServiceVersion
	group        = operatorsv1.OperatorGroup
	subscription = v1alpha1.Subscription
	installPlan  = v1alpha1.InstallPlan
)

const (
	kindCSV = v1alpha1.ClusterServiceVersionKind
	// Finalizer delays a CSV's deletion until its operator is uninstalled.
	Finalizer = "operators.coreos.com/csv-cleanup"
	// InstallAnnotation keeps a CSV in its install after its predecessor has gone.
	InstallAnnotation = "davit.dev/install"
	// PropertiesAnnotation is on a CSV, and is its bundle's properties as a PropertyList in JSON.
	PropertiesAnnotation = "operatorframework.io/properties"
)

// ByAge orders objects oldest first, and then by namespace and name.
func ByAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Terminating reports whether an object is being deleted.
func Terminating(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

// JSON encodes a value of plain types, which cannot fail.
func JSON(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// RefTo returns a reference to an object of one of OLM v0's kinds.
func RefTo(kind string, object metav1.Object) release.Ref {
	return release.Ref{Group: v1alpha1.GroupName, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// OwnedBy reports whether an object has an owner reference with the UID.
func OwnedBy(object metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}
