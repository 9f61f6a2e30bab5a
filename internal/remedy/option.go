package remedy

import (
	"github.com/davit-k8s/davit/internal/suggest"
)

// Option is one choice that a request leaves to the user.
type Option string

// The options that remedies name.
const (
	// Adopt takes over objects that davit did not install.
	Adopt Option = "adopt"
	// Allow waives one blocking finding.
	Allow Option = "allow"
	// Backup names a file in which to save objects before their data is lost.
	Backup Option = "backup"
	// Binary names the Linux davit binary to make an image from.
	Binary Option = "binary"
	// Catalog gives the location of a catalog.
	Catalog Option = "catalog"
	// Certs chooses the issuer of webhook certificates.
	Certs Option = "certs"
	// Channel chooses a package's channel.
	Channel Option = "channel"
	// ConfigPath selects one part of an IstioOperator's spec.
	ConfigPath Option = "config-path"
	// CRDs names a source whose CRDs manifests are converted by.
	CRDs Option = "crds"
	// DeleteCRDs makes an uninstall delete the CRDs too.
	DeleteCRDs Option = "delete-crds"
	// Diff shows the fields that change.
	Diff Option = "diff"
	// DryRun shows the plan and changes nothing.
	DryRun Option = "dry-run"
	// Explain shows where each value was set.
	Explain Option = "explain"
	// IstioFile names an IstioOperator file.
	IstioFile Option = "filename"
	// Force goes on although an Istio configuration is invalid.
	Force Option = "force"
	// From names the older source or catalog to compare with.
	From Option = "from"
	// Guard makes a sandbox run the guard.
	Guard Option = "guard"
	// InstallerRBAC prints the roles that a service account needs for an install.
	InstallerRBAC Option = "installer-rbac"
	// IstioNamespace names the namespace of Istio's control plane.
	IstioNamespace Option = "istioNamespace"
	// KeepObjects makes an uninstall leave the objects running.
	KeepObjects Option = "keep-objects"
	// Manifests gives the location of Istio's charts and profiles.
	Manifests Option = "manifests"
	// MirrorSettings names the file that lists the mirrors to pull from.
	MirrorSettings Option = "mirror-settings"
	// Mode chooses whether the guard refuses or warns.
	Mode Option = "mode"
	// Name sets the install's name.
	Name Option = "name"
	// Namespace sets the namespace to work in.
	Namespace Option = "namespace"
	// NoCatalogs keeps doctor from downloading catalogs.
	NoCatalogs Option = "no-catalogs"
	// NoController installs OLM's APIs without the controller.
	NoController Option = "no-controller"
	// NoDefaultCatalog leaves out the CatalogSource of OperatorHub.io.
	NoDefaultCatalog Option = "no-default-catalog"
	// NoDefaultGroup leaves out the default OperatorGroups.
	NoDefaultGroup Option = "no-default-group"
	// NoDeps neither installs nor requires dependencies.
	NoDeps Option = "no-deps"
	// NoProxy lists the hosts to reach without the proxy.
	NoProxy Option = "no-proxy"
	// OLM makes a sandbox serve OLM's APIs.
	OLM Option = "olm"
	// OnlyCRDs takes only a source's CRDs.
	OnlyCRDs Option = "only-crds"
	// Out names the folder to write.
	Out Option = "out"
	// Overwrite replaces a tag or an object that exists.
	Overwrite Option = "overwrite"
	// Profile chooses a stack's profile.
	Profile Option = "profile"
	// Proxy gives the URL of the proxy for catalogs and bundles.
	Proxy Option = "proxy"
	// Pull pulls bundle images in order to compare their CRDs.
	Pull Option = "pull"
	// PullSecret names a Docker configuration file with registry credentials.
	PullSecret Option = "pull-secret"
	// Purge removes every Istio revision and the CRDs.
	Purge Option = "purge"
	// Push names the image to publish a catalog as.
	Push Option = "push"
	// RecordNamespace names the namespace of the install records.
	RecordNamespace Option = "record-namespace"
	// Regenerate replaces a chart's generated value with a new one.
	Regenerate Option = "regenerate"
	// RegistryCA names a file of extra CAs to trust for registries and downloads.
	RegistryCA Option = "registry-ca"
	// Repair has davit repair Helm's records and owner references that name a CRD's version.
	Repair Option = "repair"
	// Revision names the revision of an Istio control plane.
	Revision Option = "revision"
	// Rules names a file of conversion rules.
	Rules Option = "rules"
	// Set sets one value.
	Set Option = "set"
	// SetFile sets one value to a file's content.
	SetFile Option = "set-file"
	// SetJSON sets one value from JSON.
	SetJSON Option = "set-json"
	// SetLiteral sets one value to a text exactly as it is written.
	SetLiteral Option = "set-literal"
	// SetString sets one value to a string.
	SetString Option = "set-string"
	// SignaturePolicy names the policy that images' signatures must satisfy.
	SignaturePolicy Option = "signature-policy"
	// Since is how long a client's write of a CRD version blocks its retirement.
	Since Option = "since"
	// SkipCRDs leaves the CRDs to someone else.
	SkipCRDs Option = "skip-crds"
	// SkipImage leaves an image out of a mirror.
	SkipImage Option = "skip-image"
	// Timeout limits how long a run may take.
	Timeout Option = "timeout"
	// To names the destination: a registry, a file or a version.
	To Option = "to"
	// ToArchive names the tar file to mirror to.
	ToArchive Option = "to-archive"
	// Undo hands an adopted cluster back to upstream OLM.
	Undo Option = "undo"
	// UpdateLock chooses a stack's versions again and writes its lock file.
	UpdateLock Option = "update-lock"
	// Values names a file or URL of values.
	Values Option = "values"
	// Version gives an exact version or a range.
	Version Option = "version"
	// Via chooses whether davit or the cluster rewrites objects in a migration.
	Via Option = "via"
	// Watch lists the namespaces that an operator serves.
	Watch Option = "watch"
	// With names another catalog that may meet dependencies.
	With Option = "with"
)

// Setting is an option, with the value to give it if there is one.
type Setting struct {
	Option Option
	Value  string
}

// Is returns the option with a value.
func (o Option) Is(value string) Setting { return Setting{Option: o, Value: value} }

// Flag spells the option as a command has it.
func (o Option) Flag() string {
	switch o {
	case Namespace:
		return "-n"
	case Values, IstioFile:
		return "-f"
	default:
		return "--" + string(o)
	}
}

// Flag spells the setting as a command has it.
func (s Setting) Flag() string {
	if s.Value == "" {
		return s.Option.Flag()
	}
	return s.Option.Flag() + " " + suggest.ShellWord(s.Value)
}
