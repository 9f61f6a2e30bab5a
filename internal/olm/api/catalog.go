package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterCatalog offers the packages of a catalog image to ClusterExtensions.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=LastUnpacked,type=date,JSONPath=`.status.lastUnpacked`
// +kubebuilder:printcolumn:name=Serving,type=string,JSONPath=`.status.conditions[?(@.type=="Serving")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterCatalog struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec CatalogSpec `json:"spec"`
	// +optional
	Status CatalogStatus `json:"status,omitzero"`
}

// ClusterCatalogList is a list of ClusterCatalogs.
//
// +kubebuilder:object:root=true
type ClusterCatalogList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterCatalog `json:"items"`
}

// The values of the fields that choose.
const (
	SourceImage = "Image"
	Unavailable = "Unavailable"
)

// CatalogSpec is where a catalog is, and how it ranks.
type CatalogSpec struct {
	Source CatalogSource `json:"source"`
	// Priority decides between catalogs that offer one package. The highest wins.
	//
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Priority int32 `json:"priority,omitempty"`
	// AvailabilityMode Unavailable drops the content, as if the catalog were deleted.
	//
	// +kubebuilder:validation:Enum=Unavailable;Available
	// +kubebuilder:default=Available
	AvailabilityMode string `json:"availabilityMode,omitempty"`
}

// CatalogSource is where the content comes from.
//
// +kubebuilder:validation:XValidation:rule="has(self.image) == (has(self.type) && self.type == 'Image')",message="image is required when source type is Image, and forbidden otherwise"
type CatalogSource struct {
	// +kubebuilder:validation:Enum=Image
	Type  string       `json:"type"`
	Image *ImageSource `json:"image,omitempty"`
}

// ImageSource is an image that contains a file-based catalog.
//
// +kubebuilder:validation:XValidation:rule="!(self.ref.contains('@') && has(self.pollIntervalMinutes))",message="cannot specify pollIntervalMinutes while using digest-based image"
type ImageSource struct {
	// Ref is REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@DIGEST.
	//
	// +kubebuilder:validation:MaxLength=1000
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?([.][a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?)*(:[0-9]+)?([/:@]|$)')",message="must start with a valid domain"
	// +kubebuilder:validation:XValidation:rule="self.matches('^[^/]*(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+([:@]|$)')",message="a valid name is required: lower-case letters and digits, with inner dots, dashes or underscores"
	// +kubebuilder:validation:XValidation:rule="self.matches('[:@][^/]*$')",message="must end with a digest or a tag"
	// +kubebuilder:validation:XValidation:rule="self.contains('@') || !self.matches(':[^/]*$') || self.matches(':[A-Za-z0-9_][A-Za-z0-9_.-]{0,126}$')",message="tag is invalid: use up to 127 letters, digits, underscores, and inner dots or dashes"
	// +kubebuilder:validation:XValidation:rule="!self.contains('@') || self.matches('@[A-Za-z][A-Za-z0-9]*([-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9A-Fa-f]{32,}$')",message="digest is not valid: write an algorithm, a colon and at least 32 hex digits"
	Ref string `json:"ref"`
	// PollIntervalMinutes is how often a tag is looked up again. Absent means never.
	//
	// +kubebuilder:validation:Minimum=1
	PollIntervalMinutes *int `json:"pollIntervalMinutes,omitempty"`
}

// CatalogStatus is what is being served.
type CatalogStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions     []metav1.Condition `json:"conditions,omitempty"`
	ResolvedSource *ResolvedSource    `json:"resolvedSource,omitempty"`
	URLs           *CatalogURLs       `json:"urls,omitempty"`
	// LastUnpacked is when the content last changed.
	LastUnpacked *metav1.Time `json:"lastUnpacked,omitempty"`
}

// ResolvedSource is where the served content came from.
type ResolvedSource struct {
	// +kubebuilder:validation:Enum=Image
	Type  string        `json:"type"`
	Image ResolvedImage `json:"image"`
}

// ResolvedImage is an image by its digest.
type ResolvedImage struct {
	Ref string `json:"ref"`
}

// CatalogURLs is where the content can be read.
type CatalogURLs struct {
	// Base is followed by /api/v1/all or /api/v1/metas.
	Base string `json:"base"`
}
