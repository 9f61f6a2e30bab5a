package packageserver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/catalog"
)

const (
	resource = "packagemanifests"
	// noIcon is a plain grey box.
	noIcon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 64 64"><path d="M32 6 56 18v28L32 58 8 46V18zM8 18l24 12 24-12M32 30v28" fill="#eee" stroke="#888" stroke-width="3" stroke-linejoin="round"/></svg>`
)

func notFound(name string) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: olm.PackagesGroup, Resource: resource}, name)
}

// manifests serves get and list.
type manifests struct{ index *index }

// New returns an empty PackageManifest.
func (manifests) New() runtime.Object { return &PackageManifest{} }

// NewList returns an empty PackageManifestList.
func (manifests) NewList() runtime.Object { return &PackageManifestList{} }

// Destroy has nothing to release.
func (manifests) Destroy() {}

// NamespaceScoped is true, since each namespace sees its own catalogs.
func (manifests) NamespaceScoped() bool { return true }

// GetSingularName returns the resource's singular name for discovery.
func (manifests) GetSingularName() string { return "packagemanifest" }

// Get returns a package from the catalogs that the request's namespace sees.
func (s manifests) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	found, err := s.index.list(ctx, request.NamespaceValue(ctx), name)
	if err != nil || len(found) == 0 {
		return nil, cmp.Or(err, notFound(name))
	}
	return &found[0], nil
}

// List returns the packages that the request's namespace sees and that match the options.
func (s manifests) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	byLabel, byField := cmp.Or(options.LabelSelector, labels.Everything()), cmp.Or(options.FieldSelector, fields.Everything())
	name, _ := byField.RequiresExactMatch("metadata.name")
	found, err := s.index.list(ctx, request.NamespaceValue(ctx), name)
	return &PackageManifestList{Items: slices.DeleteFunc(found, func(m PackageManifest) bool {
		return !byLabel.Matches(labels.Set(m.Labels)) || !byField.Matches(fields.Set{"metadata.name": m.Name, "metadata.namespace": m.Namespace})
	})}, err
}

// ConvertToTable returns the table that kubectl get prints.
func (manifests) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	rows, err := table.MetaToTableRow(object, func(row runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
		return []any{name, row.(*PackageManifest).Status.CatalogSourceDisplayName, age}, nil
	})
	return &metav1.Table{Rows: rows, ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: "The package."},
		{Name: "Catalog", Type: "string", Description: "The display name of its CatalogSource."},
		{Name: "Age", Type: "string", Description: "The age of its CatalogSource."},
	}}, err
}

// icons serves the subresource icon.
type icons struct{ index *index }

// New returns an empty PackageManifest, the icon's parent resource.
func (icons) New() runtime.Object { return &PackageManifest{} }

// Destroy has nothing to release.
func (icons) Destroy() {}

// ConnectMethods allows only GET.
func (icons) ConnectMethods() []string { return []string{http.MethodGet} }

// NewConnectOptions says that the request takes no options.
func (icons) NewConnectOptions() (runtime.Object, bool, string) { return nil, false, "" }

// Connect returns a handler that serves a package's icon.
func (s icons) Connect(ctx context.Context, name string, _ runtime.Object, _ rest.Responder) (http.Handler, error) {
	for _, c := range s.index.visible(ctx, request.NamespaceValue(ctx)) {
		if p, err := c.Package(ctx, name); err == nil && len(p.Channels) > 0 {
			return iconOf(ctx, c, p), nil
		}
	}
	return nil, notFound(name)
}

func iconOf(ctx context.Context, c *catalogs.Catalog, p *catalog.Package) http.Handler {
	icon, _ := c.Content.Icon(ctx, p) // One that cannot be read is as good as none.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown := cmp.Or(icon, &catalog.Icon{Data: []byte(noIcon), MediaType: "image/svg+xml"})
		w.Header().Set("Content-Type", shown.MediaType)
		// A catalog's author must not get to run scripts in the API server's origin.
		w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:")
		if icon != nil {
			w.Header().Set("ETag", fmt.Sprintf("%q", p.Name+"."+p.DefaultChannel+"."+p.Head(p.Channel(p.DefaultChannel)).Name))
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(shown.Data))
	})
}
