// Package olm is what davit adds to OLM's APIs: the names that its controller
// writes, and that adoption, migration and doctor read. It does no I/O.
package olm

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/prose"
)

// Controller names the controller's Deployment, the Lease of the replica that leads, and the field manager of its own writes.
const Controller = "davit-controller"

const (
	// VersionAnnotation pins a Subscription to a version or a range.
	VersionAnnotation = "davit.dev/version"
	// AllowAnnotation lists waivers, as CODE@VERSION with commas between.
	AllowAnnotation = "davit.dev/allow"
	// RetiredAnnotation is on the Deployments of upstream OLM that an adoption has stopped, and that must stay so.
	RetiredAnnotation = "davit.dev/stopped-by"
)

// The conditions of a Subscription that say what upstream leaves unsaid.
const (
	ConditionBlocked = "InstallBlocked"
	ConditionHeld    = "UpgradeHeld"
	ConditionPolled  = "CatalogPolled"
	// ConditionUnreachable goes with a ConditionHeld for a missing edge. Its reason is the version that no edge reaches.
	ConditionUnreachable = "VersionUnreachable"
)

// IsGlobal reports whether a namespace's CatalogSources serve the whole cluster, and so are an administrator's.
func IsGlobal(namespace string) bool {
	return namespace == DefaultGlobalNamespace || namespace == "openshift-marketplace"
}

// UnreadableAnnotation is only ever on the controller's cached copy of an object.
const UnreadableAnnotation = "davit.dev/unreadable"

// Unreadable says why a part of a cached object is left out. It is empty if none is.
func Unreadable(object metav1.Object) string { return object.GetAnnotations()[UnreadableAnnotation] }

// Clip keeps a message within what a status can store many times over.
func Clip(message string) string {
	const limit = 4000
	return prose.Clip(message, limit)
}

// ContentSecret is in the global namespace. It has the content server's certificate, and in ca.crt what clients should trust.
const ContentSecret = "catalogd-service-cert" //nolint:gosec // a name

// DefaultGlobalNamespace is where OLM keeps the catalogs that every namespace sees.
const DefaultGlobalNamespace = "olm"

// The package server's API, and the names of its APIService and Service.
const (
	PackagesGroup      = "packages.operators.coreos.com"
	PackagesVersion    = "v1"
	PackagesAPIService = PackagesVersion + "." + PackagesGroup
	PackagesService    = "davit-package-server"
	// PackagesSecret has the serving certificate. The server fills it.
	PackagesSecret = PackagesService + "-cert"
)
