package release

import (
	"slices"
	"strings"
)

// builtInGroups is the API groups that Kubernetes itself serves. Others that end
// in k8s.io, such as the Gateway API, come from CRDs.
var builtInGroups = []string{
	"", "apps", "batch", "autoscaling", "policy", "extensions",
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io",
	"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io", "networking.k8s.io",
	"node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
}

// IsBuiltIn reports whether Kubernetes itself defines the object's kind.
func (r Ref) IsBuiltIn() bool { return slices.Contains(builtInGroups, r.Group) }

// IsWorkload reports whether the object runs pods.
func (r Ref) IsWorkload() bool {
	switch r.Group {
	case "apps":
		return r.Kind != "ControllerRevision"
	case "batch":
		return true
	default:
		return r.Group == "" && (r.Kind == "Pod" || r.Kind == "ReplicationController")
	}
}

// IsStatefulSet reports whether r names one of Kubernetes' own StatefulSets.
func (r Ref) IsStatefulSet() bool { return r.Group == "apps" && r.Kind == "StatefulSet" }

// IsCore reports whether the object is of a kind in the core API group.
func (r Ref) IsCore(kind string) bool { return r.Group == "" && r.Kind == kind }

// IsNamespace reports whether r names a Namespace.
func (r Ref) IsNamespace() bool { return r == NamespaceRef(r.Name) }

// NamespaceRef returns the Ref of the Namespace with that name.
func NamespaceRef(name string) Ref { return Ref{Kind: "Namespace", Name: name} }

// IsAdmission reports whether the object makes the API server call or consult
// something before it accepts a write.
func (r Ref) IsAdmission() bool { return r.Group == "admissionregistration.k8s.io" }

// IsAPIService reports whether r names an aggregated API.
func (r Ref) IsAPIService() bool { return r.Group == "apiregistration.k8s.io" }

// IsDataKind reports whether deleting the object deletes what users have stored.
func (r Ref) IsDataKind() bool {
	return r.IsCRD() || r.IsNamespace() || r.Group == "" && strings.HasPrefix(r.Kind, "PersistentVolume")
}
