package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/release"
)

// ClusterExtension keeps one package from a ClusterCatalog installed and up to date.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Installed Bundle",type=string,JSONPath=`.status.install.bundle.name`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.status.install.bundle.version`
// +kubebuilder:printcolumn:name=Installed,type=string,JSONPath=`.status.conditions[?(@.type=='Installed')].status`
// +kubebuilder:printcolumn:name=Progressing,type=string,JSONPath=`.status.conditions[?(@.type=='Progressing')].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterExtension struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec ExtensionSpec `json:"spec,omitzero"`
	// +optional
	Status ExtensionStatus `json:"status,omitzero"`
}

// ClusterExtensionList is a list of ClusterExtensions.
//
// +kubebuilder:object:root=true
type ClusterExtensionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterExtension `json:"items"`
}

// ExtensionSpec is what to install, and how.
type ExtensionSpec struct {
	// Namespace is where the operator runs. It must exist, and cannot be changed.
	//
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="namespace is immutable"
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="namespace must be a valid DNS1123 label"
	Namespace string `json:"namespace"`
	// ServiceAccount, in that namespace, writes the install's objects. Without one, the controller does.
	//
	// +optional
	ServiceAccount AccountReference `json:"serviceAccount,omitzero"`
	Source         ExtensionSource  `json:"source"`
	Install        *InstallOptions  `json:"install,omitempty"`
	Config         *Config          `json:"config,omitempty"`
	// ProgressDeadlineMinutes is how long a rollout may take before Progressing turns False.
	//
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=720
	ProgressDeadlineMinutes int32 `json:"progressDeadlineMinutes,omitempty"`
}

// AccountReference names a service account.
//
// +kubebuilder:validation:MinProperties=1
type AccountReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="name is immutable once set but may be cleared"
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",message="name must be a valid DNS1123 subdomain: lower-case letters, digits, and inner dashes or dots"
	Name string `json:"name,omitempty"`
}

// The values of the fields that choose.
const (
	SourceCatalog   = "Catalog"
	SelfCertified   = "SelfCertified"
	ConfigInline    = "Inline"
	EnforcementNone = "None"
)

// ExtensionSource is where the bundles come from.
//
// +kubebuilder:validation:XValidation:rule="has(self.catalog) == (has(self.sourceType) && self.sourceType == 'Catalog')",message="catalog is required when sourceType is Catalog, and forbidden otherwise"
type ExtensionSource struct {
	// +kubebuilder:validation:Enum=Catalog
	SourceType string         `json:"sourceType"`
	Catalog    *CatalogFilter `json:"catalog,omitempty"`
}

// CatalogFilter picks the bundles that would do. The highest version among them is installed.
type CatalogFilter struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="packageName is immutable"
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",message="packageName must be a valid DNS1123 subdomain: lower-case letters, digits, and inner dashes or dots"
	PackageName string `json:"packageName"`
	// Version is an exact version, which pins the install, or a range such as ">=1.2 <2".
	//
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *(=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^)? *v?(0|[1-9][0-9]*|[xX*])([.](0|[1-9][0-9]*|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?( *( |,|[|][|]) *(=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^)? *v?(0|[1-9][0-9]*|[xX*])([.](0|[1-9][0-9]*|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)* *$')",message="invalid version expression: write it like 1.2.3, 1.2.x or '>=1.2 <2'"
	Version string `json:"version,omitempty"`
	// Channels is those that a bundle may be in. Empty means any.
	//
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')",message="channels entries must be valid DNS1123 subdomains"
	Channels []string `json:"channels,omitempty"`
	// Selector picks ClusterCatalogs by their labels. Absent means all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// UpgradeConstraintPolicy is CatalogProvided to move only along the catalog's edges,
	// or SelfCertified to allow any jump or downgrade.
	//
	// +kubebuilder:validation:Enum=CatalogProvided;SelfCertified
	// +kubebuilder:default=CatalogProvided
	UpgradeConstraintPolicy string `json:"upgradeConstraintPolicy,omitempty"`
}

// InstallOptions changes how a bundle is installed.
//
// +kubebuilder:validation:XValidation:rule="has(self.preflight)",message="at least one of [preflight] are required when install is specified"
type InstallOptions struct {
	Preflight *Preflight `json:"preflight,omitempty"`
}

// Preflight is the checks before any write.
//
// +kubebuilder:validation:XValidation:rule="has(self.crdUpgradeSafety)",message="at least one of [crdUpgradeSafety] are required when preflight is specified"
type Preflight struct {
	CRDUpgradeSafety *CRDUpgradeSafety `json:"crdUpgradeSafety"`
}

// CRDUpgradeSafety is the check of a changed CRD against its stored objects.
type CRDUpgradeSafety struct {
	// Enforcement None lets a CRD make stored objects invalid. It never allows a loss of data.
	//
	// +kubebuilder:validation:Enum=None;Strict
	Enforcement string `json:"enforcement"`
}

// Config configures the operator.
//
// +kubebuilder:validation:XValidation:rule="has(self.inline) == (has(self.configType) && self.configType == 'Inline')",message="inline is required when configType is Inline, and forbidden otherwise"
type Config struct {
	// +kubebuilder:validation:Enum=Inline
	ConfigType string `json:"configType"`
	// Inline takes watchNamespace, and deploymentConfig, which is a Subscription's config without its selector.
	//
	// +kubebuilder:validation:Type=object
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:pruning:PreserveUnknownFields
	Inline *runtime.RawExtension `json:"inline,omitempty"`
}

// ExtensionStatus is what is installed, and what is under way.
type ExtensionStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Install    *InstallStatus     `json:"install,omitempty"`
}

// InstallStatus is what was last applied.
type InstallStatus struct {
	Bundle BundleIdentity `json:"bundle"`
}

// BundleIdentity names one version of a package.
type BundleIdentity struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Release tells rebuilds of one version apart.
	Release string `json:"release,omitempty"`
}

// Says reports whether one of davit's annotations is set.
func (e *ClusterExtension) Says(annotation string) bool { return e.Annotations[annotation] == "true" }

// InstallID is the same as for a Subscription, so that an install can move between OLM v0 and v1.
func (e *ClusterExtension) InstallID() release.ID {
	id := release.ID{Namespace: e.Spec.Namespace}
	if filter := e.Spec.Source.Catalog; filter != nil {
		id.Name = filter.PackageName
	}
	return id
}

// Account is nil where the controller's own rights are used.
func (e *ClusterExtension) Account() *release.ID {
	if e.Spec.ServiceAccount.Name == "" {
		return nil
	}
	return &release.ID{Namespace: e.Spec.Namespace, Name: e.Spec.ServiceAccount.Name}
}
