// Package api has the two kinds of OLM v1, and their CRDs.
//
// +groupName=olm.operatorframework.io
// +versionName=v1
// +kubebuilder:object:generate=true
package api

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=. output:crd:dir=crds

import (
	"embed"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/manifest"
)

// The API's names.
const (
	Group         = "olm.operatorframework.io"
	KindExtension = "ClusterExtension"
	KindCatalog   = "ClusterCatalog"
)

// GroupVersion is where both kinds are served.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1"}

// The labels of OLM v1.
const (
	// LabelName is on every ClusterCatalog, for selectors.
	LabelName      = Group + "/metadata.name"
	LabelOwnerKind = Group + "/owner-kind"
	LabelOwnerName = Group + "/owner-name"
)

// LabelValue is an object's name as those labels have it, cut to fit.
func LabelValue(name string) string {
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], ".-")
}

// Finalizer delays a ClusterExtension's deletion until its install is removed.
const Finalizer = "davit.dev/uninstall"

// The annotations that davit reads on a ClusterExtension. Each counts when it is "true".
const (
	// DeleteCRDsAnnotation has the CRDs, and all their objects, deleted with the extension.
	DeleteCRDsAnnotation = "davit.dev/delete-crds"
	// TakeOverAnnotation has it take the v0 install of its package in its namespace, as it runs.
	TakeOverAnnotation = "davit.dev/take-over"
	// HandOverAnnotation has it leave its install to a Subscription.
	HandOverAnnotation = "davit.dev/hand-over"
)

// The types of condition.
const (
	TypeInstalled         = "Installed"
	TypeProgressing       = "Progressing"
	TypeDeprecated        = "Deprecated"
	TypePackageDeprecated = "PackageDeprecated"
	TypeChannelDeprecated = "ChannelDeprecated"
	TypeBundleDeprecated  = "BundleDeprecated"
	TypeServing           = "Serving"
)

// The reasons of conditions.
const (
	ReasonSucceeded            = "Succeeded"
	ReasonFailed               = "Failed"
	ReasonAbsent               = "Absent"
	ReasonRollingOut           = "RollingOut"
	ReasonRetrying             = "Retrying"
	ReasonBlocked              = "Blocked"
	ReasonInvalidConfiguration = "InvalidConfiguration"
	ReasonDeadlineExceeded     = "ProgressDeadlineExceeded"
	ReasonDeprecated           = "Deprecated"
	ReasonNotDeprecated        = "NotDeprecated"
	ReasonDeprecationUnknown   = "DeprecationStatusUnknown"
	ReasonAvailable            = "Available"
	ReasonUnavailable          = "Unavailable"
	ReasonUserUnavailable      = "UserSpecifiedUnavailable"
)

// AddToScheme registers both kinds.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(GroupVersion, &ClusterExtension{}, &ClusterExtensionList{}, &ClusterCatalog{}, &ClusterCatalogList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
}

//go:embed crds
var crds embed.FS

// CRDs returns the definitions of both kinds.
func CRDs() ([]*unstructured.Unstructured, error) {
	documents, err := manifest.ReadDir(crds, "crds", manifest.Strict)
	if err != nil {
		return nil, err
	}
	return manifest.Objects(documents)
}
