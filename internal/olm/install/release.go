// Package install is the Release that puts davit's controller and package
// server in a cluster, and the image that they run.
package install

import (
	_ "embed"
	"errors"
	"slices"

	"github.com/operator-framework/api/crds"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/olm/api"
	"github.com/davit-k8s/davit/internal/olm/convert"
	"github.com/davit-k8s/davit/internal/release"
)

// Namespace has the servers, and the catalogs that every namespace sees.
const Namespace = "olm"

var (
	//go:embed access.yaml
	accessYAML []byte
	//go:embed defaults.yaml
	defaultsYAML []byte
)

// ID names the install. A cluster has one.
func ID() release.ID { return release.ID{Namespace: Namespace, Name: "olm"} }

// Options is how OLM is installed.
type Options struct {
	// Image is what both servers run. Empty leaves out the Deployments and the APIService.
	Image   string
	Version string
	// Architecture, if it is set, keeps the pods to such nodes.
	Architecture string
	// LocalPort, with no Image, adds an APIService for a package server at this
	// port of the API server's own machine.
	LocalPort int32

	NoDefaultCatalog, NoDefaultGroup bool

	// MirrorSettings and SignaturePolicy are files that need no other.
	MirrorSettings, SignaturePolicy []byte
	// RegistryCA is in PEM, and PullSecret is a Docker configuration.
	RegistryCA, PullSecret []byte
	// Proxy is a URL, and NoProxy the hosts that are reached without it.
	Proxy, NoProxy string
}

// Release renders the install. It needs no cluster, and contains no key: the servers make their own.
func Release(o Options) (*release.Release, error) {
	definitions, definitionsErr := objectsOf(crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OLMConfig(),
		crds.OperatorCondition(), crds.OperatorGroup(), crds.Operator(), crds.Subscription())
	access, accessErr := manifest.ParseObjects("access.yaml", accessYAML)
	servers, serversErr := objectsOf(o.servers()...)
	defaults, defaultsErr := o.defaults()
	v1Definitions, v1Err := api.CRDs()
	if err := errors.Join(definitionsErr, v1Err, accessErr, serversErr, defaultsErr); err != nil {
		return nil, err
	}
	if o.Image != "" || o.LocalPort != 0 {
		servers = append(servers, o.apiService())
	}
	return &release.Release{
		Info:       release.Info{ID: ID(), Package: "davit-olm", Version: o.Version, Origin: release.Origin{Format: release.FormatOLM, Location: o.Image}},
		Namespaces: []release.Namespace{{Name: Namespace}, {Name: "operators"}},
		Components: []release.Component{
			{Name: "apis", Objects: release.ObjectsOf(slices.Concat(definitions, v1Definitions, access)...)},
			{Name: "servers", DependsOn: []string{"apis"}, Objects: release.ObjectsOf(servers...), Readiness: []release.ReadinessRule{{
				Group: "apiregistration.k8s.io", Kind: "APIService",
				Ready: "has(spec.caBundle) && status.conditions.exists(c, c.type == 'Available' && c.status == 'True')",
			}}},
			{Name: "defaults", DependsOn: []string{"apis"}, Objects: defaults},
		},
	}, nil
}

func (o Options) defaults() ([]release.Object, error) {
	all, err := manifest.ParseObjects("defaults.yaml", defaultsYAML)
	var objects []release.Object
	for _, object := range all {
		isCatalog := object.GetKind() == v1alpha1.CatalogSourceKind || object.GetKind() == api.KindCatalog
		if isCatalog && o.NoDefaultCatalog || object.GetKind() == "OperatorGroup" && o.NoDefaultGroup {
			continue
		}
		// Operators outlive the install, and their groups own roles that their users need.
		objects = append(objects, release.Object{Manifest: object, Keep: !isCatalog})
	}
	return objects, err
}

func objectsOf(typed ...runtime.Object) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, object := range typed {
		untyped, err := convert.Untyped(object)
		if err != nil {
			return nil, err
		}
		objects = append(objects, untyped)
	}
	return objects, nil
}
