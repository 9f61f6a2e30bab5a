package bundle

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

const crdAPIVersion = "apiextensions.k8s.io/v1"

// shippedKind is a kind that a bundle may contain beside its CSV.
type shippedKind struct {
	group      string
	namespaced bool
	// optional kinds belong to add-ons, which a cluster may lack.
	optional bool
	// prototype is the Go type of a kind that is built in.
	prototype any
	// always, if set, replaces the object's apiVersion. OLM reads these kinds
	// into their v1 types whatever they claim, and publishers rely on it.
	always string
}

// crdOutline is a CRD whose schemas, which are nearly all of its size, are taken as they are.
type crdOutline struct {
	apiextensionsv1.CustomResourceDefinition
	Spec struct {
		apiextensionsv1.CustomResourceDefinitionSpec
		Versions []struct {
			apiextensionsv1.CustomResourceDefinitionVersion
			Schema any `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

// kindOf returns false for a kind that bundles may not contain.
func kindOf(apiVersion, kind string) (shippedKind, bool) {
	const rbac = rbacv1.GroupName + "/v1"
	var k shippedKind
	switch kind {
	case kindCRD:
		k = shippedKind{group: apiextensionsv1.GroupName}
		if apiVersion == crdAPIVersion {
			k.prototype = crdOutline{}
		}
	case "ConfigMap":
		k = shippedKind{namespaced: true, prototype: corev1.ConfigMap{}, always: "v1"}
	case "Secret":
		k = shippedKind{namespaced: true, prototype: corev1.Secret{}, always: "v1"}
	case "Service":
		k = shippedKind{namespaced: true, prototype: corev1.Service{}, always: "v1"}
	case "ServiceAccount":
		k = shippedKind{namespaced: true, prototype: corev1.ServiceAccount{}, always: "v1"}
	case "Role":
		k = shippedKind{group: rbacv1.GroupName, namespaced: true, prototype: rbacv1.Role{}, always: rbac}
	case "RoleBinding":
		k = shippedKind{group: rbacv1.GroupName, namespaced: true, prototype: rbacv1.RoleBinding{}, always: rbac}
	case "ClusterRole":
		k = shippedKind{group: rbacv1.GroupName, prototype: rbacv1.ClusterRole{}, always: rbac}
	case "ClusterRoleBinding":
		k = shippedKind{group: rbacv1.GroupName, prototype: rbacv1.ClusterRoleBinding{}, always: rbac}
	case "NetworkPolicy":
		k = shippedKind{group: networkingv1.GroupName, namespaced: true, prototype: networkingv1.NetworkPolicy{}}
	case "PodDisruptionBudget":
		k = shippedKind{group: policyv1.GroupName, namespaced: true, prototype: policyv1.PodDisruptionBudget{}}
	case "PriorityClass":
		k = shippedKind{group: schedulingv1.GroupName, prototype: schedulingv1.PriorityClass{}}
	case "ServiceMonitor", "PodMonitor", "PrometheusRule":
		k = shippedKind{group: "monitoring.coreos.com", namespaced: true, optional: true}
	case "VerticalPodAutoscaler":
		k = shippedKind{group: "autoscaling.k8s.io", namespaced: true, optional: true}
	case "ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin":
		k = shippedKind{group: "console.openshift.io", optional: true}
	default:
		return k, false
	}
	// A group of another name means another kind, as with Knative's Service.
	group, _, grouped := strings.Cut(apiVersion, "/")
	return k, group == k.group || !grouped && k.always != ""
}

// Supports reports whether a bundle may ship a kind of that name, in some group. opm looks no further.
func Supports(kind string) bool {
	k, supported := kindOf("", kind)
	return supported || k.group != ""
}
