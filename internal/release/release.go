// Package release is the value that sources produce and the engine consumes:
// what one install should consist of. It is stored in install records as JSON,
// so a field is never renamed or given a new meaning.
package release

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ID names an install.
type ID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Release is everything that one revision of an install puts in a cluster.
type Release struct {
	Info
	Components []Component `json:"components"`
	// Namespaces are created if they are missing, and are never owned.
	Namespaces []Namespace `json:"namespaces,omitempty"`
	// FieldManager is the manager of every apply. Empty means "davit".
	FieldManager string `json:"fieldManager,omitempty"`
	// Inputs is what the source needs to render again, such as values. The
	// engine only stores it.
	Inputs json.RawMessage `json:"inputs,omitempty"`
	// Provenance says which file gave each of the inputs. It is recorded apart and is no part of
	// a digest, since the same values from another checkout are the same Release.
	Provenance json.RawMessage `json:"-"`
	// Generated is what a render hands to the next, such as the revision that templates saw.
	Generated map[string]string `json:"generated,omitempty"`
	// GeneratedValues is the generated values. In a record of format 1 they are in Generated, with no places.
	GeneratedValues []GeneratedValue `json:"draws,omitempty"`
	// Concealed is the given and generated passwords that a plan must not show: its own, and those of the revision that it follows.
	Concealed []string `json:"-"`
	// Repeats, if set, is the last revision, since which no chart and no chart's values have changed.
	Repeats *Release `json:"-"`
	// Fingerprint stands for the objects in a plan's digest. A renderer that
	// generates random values sets it, so that a reviewed plan can be applied.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Notes are shown to the user after a run.
	Notes string `json:"notes,omitempty"`
}

// Info is the small part of a Release, which can be listed without reading objects.
type Info struct {
	ID
	// Package is what is installed. Its versions are ordered, where two installs want one object.
	Package string `json:"package"`
	Version string `json:"version,omitempty"`
	Origin  Origin `json:"origin"`
	// Watch is the namespaces that an operator serves. Empty means all.
	Watch []string `json:"watch,omitempty"`
	// DependsOn is the installs that must be ready first and must outlive this one.
	DependsOn []ID `json:"dependsOn,omitempty"`
	// Properties is what a bundle provides and requires, for later resolutions.
	Properties []Property `json:"properties,omitempty"`
	// OnlyCRDs means that it has its package's CRDs and runs nothing, so it meets no dependency.
	OnlyCRDs bool `json:"onlyCRDs,omitempty"`
	// Stamps names the inputs of each component that has a life of its own, as a chart in
	// a stack has. Its hooks follow its stamp: a new one is an install, the same one nothing.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Manager is nil for an install that the command line runs.
	Manager *Manager `json:"driver,omitempty"`
	// Mirrored means that images have been rewritten to a mirror.
	Mirrored bool `json:"mirrored,omitempty"`
	// PodsKeptFor is set while the pod templates are an earlier manager's. It identifies those that they stand in for.
	PodsKeptFor string `json:"podsKeptFor,omitempty"`
	// AsFound means that the objects are another installer's work, read from the cluster. They are
	// marked and not applied, unless one goes missing, or its pods or rights are edited.
	AsFound bool `json:"asFound,omitempty"`
}

// Manager is the object for which a controller runs an install.
type Manager struct {
	Ref
	// Source, if set, is the object that feeds it, and the one for a user to change:
	// a ClusterServiceVersion's Subscription.
	Source *Ref `json:"source,omitempty"`
	// Successor, if set, is the kind of manager that may take the install over.
	Successor string `json:"successor,omitempty"`
}

// Handle returns the object that a user changes in order to change the install.
func (d *Manager) Handle() Ref { return *cmp.Or(d.Source, &d.Ref) }

// ManagerKind returns the kind of the object that drives the install, which is empty for the command line.
func (i Info) ManagerKind() string {
	if i.Manager == nil {
		return ""
	}
	return i.Manager.Kind
}

// YieldsTo reports whether a manager of the given kind may take the install over.
func (i Info) YieldsTo(managerKind string) bool {
	return i.Manager != nil && managerKind != "" && i.Manager.Successor == managerKind
}

// Operates reports whether the install runs something for a namespace, as it must to meet a dependency there.
func (i Info) Operates(namespace string) bool { return !i.OnlyCRDs && i.Serves(namespace) }

// Serves reports whether the install watches a namespace.
func (i Info) Serves(namespace string) bool {
	return len(i.Watch) == 0 || slices.Contains(i.Watch, namespace)
}

// Format is the kind of source that a Release was rendered from.
type Format string

// The formats that davit renders.
const (
	FormatBundle    Format = "bundle"
	FormatManifests Format = "manifests"
	FormatChart     Format = "chart"
	FormatKustomize Format = "kustomization"
	FormatStack     Format = "stack"
	FormatIstio     Format = "istio"
	FormatOLM       Format = "olm"
	FormatGuard     Format = "guard"
)

// HasCharts reports whether such a source may have charts, and so generated values.
func (f Format) HasCharts() bool { return f == FormatChart || f == FormatStack }

// Predecessors returns the field managers of the installers that such a source had before davit,
// and that keep no manifest. What they own of an object stands for one.
func (f Format) Predecessors() []string {
	if f == FormatBundle || f == FormatOLM {
		return []string{"olm", "olm.install", "catalog", "operator-controller"}
	}
	return nil
}

// Origin says where a Release came from, and where to look for the next one.
type Origin struct {
	Format Format `json:"format"`
	// Location is the path, URL or image. It is empty for a package from a catalog.
	Location string `json:"location,omitempty"`
	Digest   string `json:"digest,omitempty"`
	// Catalogs is all that were searched; Catalog is the one that had the bundle.
	Catalogs []string `json:"catalogs,omitempty"`
	Catalog  string   `json:"catalog,omitempty"`
	Channel  string   `json:"channel,omitempty"`
	// Range is the user's --version.
	Range string `json:"range,omitempty"`
	// Bundle is the bundle's name, which upgrade edges refer to.
	Bundle string `json:"bundle,omitempty"`
}

// Property is a typed fact about a bundle, as file-based catalogs spell it.
type Property struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
}

// Namespace is one that a Release needs.
type Namespace struct {
	Name string `json:"name"`
	// Labels are set only if davit creates the namespace.
	Labels map[string]string `json:"labels,omitempty"`
}

// Component is a node of a Release's graph. It starts once everything that it
// depends on is ready. One with no objects only passes the ordering on.
type Component struct {
	Name      string   `json:"name"`
	DependsOn []string `json:"dependsOn,omitempty"`
	// Namespace is for namespaced objects that name none. Empty means the install's.
	Namespace    string          `json:"namespace,omitempty"`
	Objects      []Object        `json:"objects,omitempty"`
	Hooks        []Hook          `json:"hooks,omitempty"`
	Certificates []Certificate   `json:"certificates,omitempty"`
	Readiness    []ReadinessRule `json:"readiness,omitempty"`
	// Tests are hooks that run only when the user asks for them.
	Tests []Hook `json:"tests,omitempty"`
	// Format is set for a bundle in a stack, whose objects follow a bundle's rules.
	Format Format `json:"format,omitempty"`
	// Inherited is the manifests of the installer that the component takes over from. They are not recorded.
	Inherited []*unstructured.Unstructured `json:"-"`
	// Superseded is the objects of the Helm releases that it takes over, with Helm's annotations.
	// Those that the Release lacks are pruned. They are not recorded.
	Superseded []*unstructured.Unstructured `json:"-"`
	// Chart is set if it was rendered from one. It is recorded apart, so that it is no part of a digest.
	Chart *Chart `json:"-"`
}

// Object is a manifest and how the engine treats it.
type Object struct {
	Manifest *unstructured.Unstructured `json:"manifest"`
	// Optional objects are skipped, with a warning, where their kind is not served.
	Optional bool `json:"optional,omitempty"`
	// Keep objects are left behind by prune and uninstall.
	Keep bool `json:"keep,omitempty"`
	// Exclusive objects are taken over from another install of the same
	// package, where others would be shared with it.
	Exclusive bool `json:"exclusive,omitempty"`
	// Late objects are applied once the rest of their component is ready, and
	// deleted first: a webhook configuration, for one.
	Late bool `json:"late,omitempty"`
	// External objects are someone else's to install. The engine checks and
	// awaits them, and writes only a CA bundle in them: the CRDs under --skip-crds.
	External bool `json:"external,omitempty"`
	// Privileged objects are written under the engine's own identity, even
	// where an account writes the rest.
	Privileged bool `json:"privileged,omitempty"`
	// CollectedWith names a CRD that owns the object, so that it goes when the CRD does.
	CollectedWith string `json:"collectedWith,omitempty"`
}

// ObjectsOf wraps manifests that need no special treatment.
func ObjectsOf(manifests ...*unstructured.Unstructured) []Object {
	objects := make([]Object, len(manifests))
	for i, m := range manifests {
		objects[i] = Object{Manifest: m}
	}
	return objects
}

// Certificate asks the engine for a serving certificate. The engine makes the
// TLS Secret and renews it; no key is ever part of a Release.
type Certificate struct {
	// Secret gets tls.crt, tls.key and the CA certificate.
	Secret   Ref      `json:"secret"`
	DNSNames []string `json:"dnsNames"`
	// Trusting is the webhook configurations, APIServices and CRDs that get the CA bundle.
	Trusting []Ref `json:"trusting,omitempty"`
	// Serving is the workloads that are rolled when the certificate changes.
	Serving []Ref `json:"serving,omitempty"`

	// Lifetime is ten years if zero. RenewBefore is how long before it expires
	// a certificate is renewed, and a third of its life if zero.
	Lifetime    time.Duration `json:"lifetime,omitempty"`
	RenewBefore time.Duration `json:"renewBefore,omitempty"`
	// CAKey is a key of the Secret that contains the CA certificate as ca.crt does.
	CAKey string `json:"caKey,omitempty"`
	// HashAnnotation, on the Secret and the pods, changes with the certificate.
	// If empty, only the pods have one, of davit's.
	HashAnnotation string `json:"hashAnnotation,omitempty"`
	// Labels are the Secret's.
	Labels map[string]string `json:"labels,omitempty"`
}

// ReadinessRule judges a kind by CEL, in place of kstatus. Expressions see the
// object as self, and its top-level fields by name.
type ReadinessRule struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Ready string `json:"ready"`
	// Failed, if set and true, ends the wait at once.
	Failed string `json:"failed,omitempty"`
}
