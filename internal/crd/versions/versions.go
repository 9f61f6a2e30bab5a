// Package versions reads and edits the version list of a CRD. It does no I/O,
// and every edit returns a copy.
package versions

import (
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// Version is one entry of a CRD's spec.versions.
type Version = apiextensionsv1.CustomResourceDefinitionVersion

// Find returns the CRD's own entry for a version, or nil.
func Find(crd *CRD, name string) *Version {
	for i := range crd.Spec.Versions {
		if crd.Spec.Versions[i].Name == name {
			return &crd.Spec.Versions[i]
		}
	}
	return nil
}

// Names returns every version, served or not.
func Names(crd *CRD) []string {
	return namesWhere(crd, func(*Version) bool { return true })
}

// Served returns the versions that clients can use.
func Served(crd *CRD) []string {
	return namesWhere(crd, func(v *Version) bool { return v.Served })
}

// Serves reports whether clients can use a version.
func Serves(crd *CRD, name string) bool { return apihelpers.HasServedCRDVersion(crd, name) }

// Storage returns the version in which objects are written.
func Storage(crd *CRD) string {
	if names := namesWhere(crd, func(v *Version) bool { return v.Storage }); len(names) > 0 {
		return names[0]
	}
	return ""
}

// Stored returns the versions in which objects may be stored, the storage version first.
func Stored(crd *CRD) []string {
	return append([]string{Storage(crd)}, Stale(crd)...)
}

// Stale returns the stored versions that a migration would empty.
func Stale(crd *CRD) []string {
	storage := Storage(crd)
	return slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(v string) bool { return v == storage })
}

// Readable returns the version that shows objects with the least conversion:
// the storage version if it is served, else the newest served. It is empty if
// none is served.
func Readable(crd *CRD) string {
	if storage := Storage(crd); Serves(crd, storage) {
		return storage
	}
	return Preferred(crd)
}

// Preferred returns the version that kubectl and the garbage collector use, or "" if none is served.
func Preferred(crd *CRD) string { return Newest(Served(crd)) }

// Newest returns the version that Kubernetes ranks highest, or "" of none.
func Newest(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return slices.MaxFunc(names, version.CompareKubeAwareVersionStrings)
}

// Dropped returns the versions that live has and next lacks.
func Dropped(live, next *CRD) []string {
	return namesWhere(live, func(v *Version) bool { return Find(next, v.Name) == nil })
}

// DroppedStored returns the dropped versions that may still have stored objects. The
// API server refuses next until a migration has emptied them.
func DroppedStored(live, next *CRD) []string {
	return slices.DeleteFunc(Stored(live), func(v string) bool { return Find(next, v) != nil })
}

// HasWebhook reports whether a webhook converts between the CRD's versions.
func HasWebhook(crd *CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// IsTerminating reports whether the CRD is being deleted.
func IsTerminating(crd *CRD) bool { return crd.DeletionTimestamp != nil }

// Resource returns the address of the CRD's objects in a version.
func Resource(crd *CRD, name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: crd.Spec.Group, Version: name, Resource: crd.Spec.Names.Plural}
}

// APIVersion returns GROUP/VERSION.
func APIVersion(crd *CRD, name string) string { return crd.Spec.Group + "/" + name }

// NameIn returns the version of a custom resource's GROUP/VERSION.
func NameIn(apiVersion string) string {
	_, name, _ := strings.Cut(apiVersion, "/")
	return name
}

func namesWhere(crd *CRD, wanted func(*Version) bool) []string {
	var names []string
	for i := range crd.Spec.Versions {
		if v := &crd.Spec.Versions[i]; wanted(v) {
			names = append(names, v.Name)
		}
	}
	return names
}
