package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// Options is what an install chooses.
type Options struct {
	// Name is the install's. Empty means the package's.
	Name      string
	Namespace string
	// Watch is the namespaces to serve, or AllNamespaces alone. Empty means all
	// where the bundle can, else its own.
	Watch  []string
	Config Config
	// Certificates is who issues serving certificates. Empty means davit.
	Certificates Issuer
	// Cluster is nil offline, and then nothing is asked of the cluster.
	Cluster *release.Cluster
	// NoDeps makes a missing API a warning.
	NoDeps bool
	// V0 is set for an install that a ClusterServiceVersion drives.
	V0 *V0
}

// Render returns what installing a bundle consists of. Equal arguments give
// equal results, and the bundle is not changed.
//
// What is wrong with the bundle, or does not suit it, is in the findings, which
// include the warnings of loading. The release is returned even if they block,
// so that a plan can report the rest. The error is for malformed options.
func Render(b *Bundle, options Options) (*release.Release, finding.List, error) {
	if err := options.validate(); err != nil {
		return nil, nil, err
	}
	r := &renderer{
		bundle:   b,
		options:  options,
		id:       release.ID{Namespace: options.Namespace, Name: cmp.Or(options.Name, b.Package)},
		objects:  map[release.Ref]release.Object{},
		findings: slices.Clone(b.Warnings),
	}
	r.chooseWatch()
	if options.V0 != nil {
		r.addAllForV0()
	} else {
		r.addAll()
	}
	r.checkConversions()
	if r.err != nil {
		return nil, nil, fmt.Errorf("render %s: %w", b.Name, r.err)
	}
	return &release.Release{
		Info: release.Info{
			ID:         r.id,
			Package:    b.Package,
			Version:    b.Version,
			Origin:     release.Origin{Format: release.FormatBundle, Bundle: b.Name},
			Watch:      r.watch,
			Properties: b.Properties(),
		},
		Namespaces: []release.Namespace{{Name: r.id.Namespace}},
		Components: []release.Component{{Name: r.id.Name, Objects: r.sortedObjects(), Certificates: r.certificates, Readiness: r.readiness}},
	}, r.findings.Sorted(), nil
}

func (r *renderer) addAll() {
	r.checkRequirements()
	r.addShipped()
	r.addAccounts()
	r.addPermissions()
	r.addUserRoles()
	r.addWorkloads()
}

func (o Options) validate() error {
	if o.Certificates != "" && o.Certificates != IssuerDavit && o.Certificates != IssuerCertManager {
		return fmt.Errorf("certificates come from %q or %q, not %q", IssuerDavit, IssuerCertManager, o.Certificates)
	}
	namespaces := []string{o.Namespace}
	switch {
	case !slices.Contains(o.Watch, AllNamespaces):
		namespaces = append(namespaces, o.Watch...)
	case len(o.Watch) > 1:
		return fmt.Errorf("cannot watch %s: %s stands for all namespaces, so give it alone", strings.Join(o.Watch, ","), AllNamespaces)
	}
	for _, namespace := range namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%q is not a namespace's name: use up to 63 lower-case letters, digits and inner dashes", namespace)
		}
	}
	return nil
}

// renderer gathers one release. Its steps add objects and findings.
type renderer struct {
	bundle  *Bundle
	options Options
	id      release.ID
	// watch is sorted, and empty for all namespaces.
	watch []string

	objects      map[release.Ref]release.Object
	certificates []release.Certificate
	readiness    []release.ReadinessRule
	findings     finding.List
	err          error
}

func (r *renderer) report(f finding.Finding) { r.findings = append(r.findings, f) }

func (r *renderer) invalid(format string, args ...any) {
	r.report(BundleInvalid.On(r.bundle.Name, format, args...).WithFix("Choose another version, and tell the publisher."))
}

// put adds an object, in place of any of the same name.
func (r *renderer) put(object release.Object) release.Ref {
	ref := release.RefOf(object.Manifest)
	r.objects[ref] = object
	return ref
}

// add is put for a typed object that needs no special treatment.
func (r *renderer) add(kind schema.GroupVersionKind, typed runtime.Object) release.Ref {
	return r.put(release.Object{Manifest: r.untyped(kind, typed)})
}

func (r *renderer) untyped(kind schema.GroupVersionKind, typed runtime.Object) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	r.check(err)
	delete(fields, "status")
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(kind)
	return object
}

// untypedList returns strings as an unstructured object contains them.
func untypedList(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}

// check keeps an error that only a defect in davit can cause, for Render to return.
func (r *renderer) check(err error) { r.err = errors.Join(r.err, err) }

// sortedObjects puts what others need first, so that kubectl can apply the output.
func (r *renderer) sortedObjects() []release.Object {
	rank := func(object release.Object) int {
		switch kind := object.Manifest.GetKind(); {
		case object.Late:
			return 5
		case object.Optional:
			return 4
		case kind == "Deployment":
			return 3
		case kind == "ServiceAccount":
			return 1
		case kind == kindCRD:
			return 0
		}
		return 2
	}
	return slices.SortedFunc(maps.Values(r.objects), func(a, b release.Object) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), release.RefOf(a.Manifest).Compare(release.RefOf(b.Manifest)))
	})
}
