// Package dependents finds what names a version of a CRD without writing it, and would break once that is not served.
// It repairs what no source can give again: owner references, and Helm's records.
package dependents

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

// Role is the way in which something depends on a version.
type Role string

// The roles.
const (
	HelmRelease     Role = "Helm release"
	HelmHistory     Role = "earlier Helm revision"
	Install         Role = "install"
	ArgoApplication Role = "Argo CD Application"
	FluxInventory   Role = "Flux inventory"
	OwnerReference  Role = "owner reference"
	Autoscaler      Role = "autoscaler target"
	Admission       Role = "admission rule"
)

// Applies reports whether such a dependent has manifests of the objects, and writes them again.
func (r Role) Applies() bool {
	return slices.Contains([]Role{HelmRelease, Install, ArgoApplication, FluxInventory}, r)
}

// InHelm reports whether such a dependent is one of Helm's records.
func (r Role) InHelm() bool { return r == HelmRelease || r == HelmHistory }

// Dependent is one thing that names a CRD's kind.
type Dependent struct {
	Role Role `json:"role"`
	// Object has no kind if it is a Helm release or an install.
	Object release.Ref `json:"object"`
	CRD    string      `json:"-"`
	// Versions has several only if any of them will do.
	Versions []string `json:"versions"`

	// resource is where the object of an owner reference is.
	resource schema.GroupVersionResource
}

// Name returns KIND/NAMESPACE/NAME, without the parts that it lacks.
func (d Dependent) Name() string { return strings.TrimPrefix(d.Object.String(), "/") }

// StrandedBy reports whether a form of the CRD serves none of the versions that it names.
func (d Dependent) StrandedBy(crd *versions.CRD) bool {
	return d.CRD == crd.Name && !slices.ContainsFunc(d.Versions, func(name string) bool { return versions.Serves(crd, name) })
}

// Found is the dependents of some CRDs.
type Found struct {
	List []Dependent
	// Unseen is the resources that could not be listed.
	Unseen []string
	// helm is the records of the Helm releases among them.
	helm map[release.ID]*helmRelease

	crds map[schema.GroupKind]*versions.CRD
}

// Find lists the whole cluster's metadata once. It does not know davit's own installs, which Add takes.
func Find(ctx context.Context, c *kube.Client, crds ...*versions.CRD) (*Found, error) {
	f := &Found{crds: map[schema.GroupKind]*versions.CRD{}, helm: map[release.ID]*helmRelease{}}
	for _, crd := range crds {
		f.crds[convert.KindOf(crd)] = crd
	}
	if err := f.findOwned(ctx, c); err != nil {
		return nil, err
	}
	if err := f.findHelm(ctx, c); err != nil {
		return nil, err
	}
	return f, f.findReferrers(ctx, c)
}

func (f *Found) findOwned(ctx context.Context, c *kube.Client) (err error) {
	f.Unseen, err = objects.EachOwned(ctx, c, func(owned objects.Owned) {
		for _, owner := range owned.Owners {
			f.add(Dependent{Role: OwnerReference, Object: owned.Ref, resource: owned.Resource}, schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind))
		}
	})
	return err
}

// Has reports whether a kind is one of the CRDs'.
func (f *Found) Has(kind schema.GroupKind) bool { return f.crds[kind] != nil }

// Add notes that something names a kind in a version, if that is one of the CRDs'.
func (f *Found) Add(role Role, object release.Ref, named schema.GroupVersionKind) {
	f.add(Dependent{Role: role, Object: object}, named)
}

func (f *Found) add(d Dependent, named schema.GroupVersionKind) {
	if crd := f.crds[named.GroupKind()]; crd != nil && named.Version != "" {
		d.CRD, d.Versions = crd.Name, []string{named.Version}
		f.List = append(f.List, d)
	}
}

// Of returns the dependents of one CRD, each once and in a stable order.
func (f *Found) Of(crd string) []Dependent {
	compare := func(a, b Dependent) int {
		return cmp.Or(slices.Compare(a.Versions, b.Versions), cmp.Compare(a.Role, b.Role), a.Object.Compare(b.Object))
	}
	own := slices.DeleteFunc(slices.Clone(f.List), func(d Dependent) bool { return d.CRD != crd })
	slices.SortFunc(own, compare)
	own = slices.CompactFunc(own, func(a, b Dependent) bool { return compare(a, b) == 0 })
	// A release that names a version now stands for its history too.
	return slices.DeleteFunc(slices.Clone(own), func(d Dependent) bool {
		_, now := slices.BinarySearchFunc(own, Dependent{Role: HelmRelease, Object: d.Object, Versions: d.Versions}, compare)
		return d.Role == HelmHistory && now
	})
}

func (f *Found) miss(resource schema.GroupResource) {
	if !slices.Contains(f.Unseen, resource.String()) {
		f.Unseen = append(f.Unseen, resource.String())
	}
}
