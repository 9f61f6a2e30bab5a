// Package olm is what davit adds to OLM's APIs: the names that its controller
// writes, and that adoption, migration and doctor read. It does no I/O.
package olm

// Controller names the controller's Deployment, its Lease, and the field manager of its own writes.
const Controller = "davit-controller"

const (
	// VersionAnnotation pins a Subscription to a version or a range.
	VersionAnnotation = "davit.dev/version"
	// AllowAnnotation holds waivers, as CODE@VERSION with commas between.
	AllowAnnotation = "davit.dev/allow"
	// RetiredAnnotation is on the Deployments of upstream OLM that an adoption has stopped, and that must stay so.
	RetiredAnnotation = "davit.dev/stopped-by"
)

// The conditions of a Subscription that say what upstream leaves unsaid.
const (
	ConditionBlocked = "InstallBlocked"
	ConditionHeld    = "UpgradeHeld"
	ConditionPolled  = "CatalogPolled"
)

// IsGlobal reports whether a namespace's CatalogSources serve the whole cluster, and so are an administrator's.
func IsGlobal(namespace string) bool {
	return namespace == "olm" || namespace == "openshift-marketplace"
}
