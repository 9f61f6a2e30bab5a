package packageserver

import (
	"encoding/json"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PackageManifest is one package of one catalog.
type PackageManifest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              struct{} `json:"spec"`
	Status            Status   `json:"status"`
}

// PackageManifestList is a list of them.
type PackageManifestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []PackageManifest `json:"items"`
}

// Status is all that a PackageManifest says.
type Status struct {
	CatalogSource            string           `json:"catalogSource"`
	CatalogSourceDisplayName string           `json:"catalogSourceDisplayName"`
	CatalogSourcePublisher   string           `json:"catalogSourcePublisher"`
	CatalogSourceNamespace   string           `json:"catalogSourceNamespace"`
	Provider                 v1alpha1.AppLink `json:"provider"`
	PackageName              string           `json:"packageName"`
	Deprecation              *Deprecation     `json:"deprecation,omitempty"`
	Channels                 []Channel        `json:"channels"`
	DefaultChannel           string           `json:"defaultChannel"`
}

// Deprecation is a publisher's notice.
type Deprecation struct {
	Message string `json:"message"`
}

// Channel is a channel, its head, and its entries from newest to oldest.
type Channel struct {
	Name           string       `json:"name"`
	CurrentCSV     string       `json:"currentCSV"`
	CurrentCSVDesc Description  `json:"currentCSVDesc"`
	Deprecation    *Deprecation `json:"deprecation,omitempty"`
	Entries        []Entry      `json:"entries"`
}

// Entry is a version in a channel.
type Entry struct {
	Name        string       `json:"name"`
	Version     string       `json:"version,omitempty"`
	Deprecation *Deprecation `json:"deprecation,omitempty"`
}

// Description is what a ClusterServiceVersion says to people.
type Description struct {
	DisplayName    string                             `json:"displayName,omitempty"`
	Version        string                             `json:"version,omitempty"`
	Provider       v1alpha1.AppLink                   `json:"provider"`
	Annotations    map[string]string                  `json:"annotations,omitempty"`
	Keywords       []string                           `json:"keywords,omitempty"`
	Links          []v1alpha1.AppLink                 `json:"links,omitempty"`
	Maintainers    []v1alpha1.Maintainer              `json:"maintainers,omitempty"`
	Maturity       string                             `json:"maturity,omitempty"`
	Description    string                             `json:"description,omitempty"`
	InstallModes   []v1alpha1.InstallMode             `json:"installModes,omitempty"`
	CRDs           v1alpha1.CustomResourceDefinitions `json:"customresourcedefinitions"`
	APIServices    v1alpha1.APIServiceDefinitions     `json:"apiservicedefinitions"`
	NativeAPIs     []metav1.GroupVersionKind          `json:"nativeApis,omitempty"`
	MinKubeVersion string                             `json:"minKubeVersion,omitempty"`
	RelatedImages  []string                           `json:"relatedImages,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (m *PackageManifest) DeepCopyObject() runtime.Object { return deepCopy(m) }

// DeepCopyObject implements runtime.Object.
func (l *PackageManifestList) DeepCopyObject() runtime.Object { return deepCopy(l) }

// OpenAPIModelName is the name of the type's schema.
func (PackageManifest) OpenAPIModelName() string { return modelPrefix + "PackageManifest" }

// OpenAPIModelName is the name of the type's schema.
func (PackageManifestList) OpenAPIModelName() string { return modelPrefix + "PackageManifestList" }

// deepCopy goes through JSON, which these types always survive. Serving them makes no copy.
func deepCopy[T any](from *T) *T {
	to := new(T)
	text, _ := json.Marshal(from)
	_ = json.Unmarshal(text, to)
	return to
}
