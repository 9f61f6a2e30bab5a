// Package packageserver serves the packages of a cluster's CatalogSources as
// PackageManifests: an aggregated API, which the API server proxies to.
package packageserver

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	clientrest "k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/olmv0/catalogsource"
	"github.com/davit-k8s/davit/internal/server/serving"
)

// Options is what a server needs.
type Options struct {
	Client   *kube.Client
	Listener net.Listener
	// Store is the server's to fill and to close.
	Store *catalogs.Store
	// Namespace has the Service, the Secret and the catalogs that every namespace sees.
	Namespace string
}

// Run serves until the context ends.
func Run(ctx context.Context, o Options) error {
	defer o.Store.Close()
	defer func() { _ = o.Listener.Close() }()
	group, ctx := errgroup.WithContext(ctx)
	cert, packages := newCertificate(o.Client, o.Namespace), newIndex(o.Store, o.Namespace)
	certified, listed := make(chan struct{}), make(chan struct{})
	group.Go(func() error {
		cert.Keep(ctx, func() { close(certified) })
		return nil
	})
	group.Go(func() error { return catalogsource.Follow(ctx, o.Client, o.Store, func() { close(listed) }) })
	group.Go(func() error {
		for _, done := range []chan struct{}{certified, listed} {
			select {
			case <-done:
			case <-ctx.Done():
				return nil
			}
		}
		s, err := newServer(ctx, o, cert, packages)
		if err != nil {
			return fmt.Errorf("set up the package server: %w", err)
		}
		return s.PrepareRun().RunWithContext(ctx)
	})
	return group.Wait()
}

func newServer(ctx context.Context, o Options, cert *serving.Certificate, packages *index) (*server.GenericAPIServer, error) {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: olm.PackagesGroup, Version: olm.PackagesVersion}
	// There is one version, so the internal one is the same types.
	for _, name := range []string{olm.PackagesVersion, runtime.APIVersionInternal} {
		scheme.AddKnownTypes(schema.GroupVersion{Group: olm.PackagesGroup, Version: name}, &PackageManifest{}, &PackageManifestList{})
	}
	metav1.AddToGroupVersion(scheme, version)
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	codecs := serializer.NewCodecFactory(scheme)

	config := server.NewConfig(codecs)
	config.SecureServing = &server.SecureServingInfo{Listener: o.Listener, Cert: cert, MinTLSVersion: tls.VersionTLS12}
	// The library insists on a client of the server itself, which nothing here uses.
	config.LoopbackClientConfig = &clientrest.Config{}
	config.EffectiveVersion, config.EnableProfiling = compatibility.DefaultBuildEffectiveVersion(), false
	namer := openapi.NewDefinitionNamer(scheme)
	config.OpenAPIConfig, config.OpenAPIV3Config = server.DefaultOpenAPIConfig(definitions, namer), server.DefaultOpenAPIV3Config(definitions, namer)
	if err := delegate(ctx, o.Client.Typed, config); err != nil {
		return nil, err
	}
	s, err := config.Complete(nil).New(olm.PackagesService, server.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	api := server.NewDefaultAPIGroupInfo(olm.PackagesGroup, scheme, metav1.ParameterCodec, codecs)
	api.NegotiatedSerializer = textOnly{codecs}
	api.VersionedResourcesStorageMap[olm.PackagesVersion] = map[string]rest.Storage{resource: manifests{packages}, resource + "/icon": icons{packages}}
	return s, s.InstallAPIGroup(&api)
}

// textOnly offers no protobuf, which the types lack, so that clients fall back on JSON.
type textOnly struct{ runtime.NegotiatedSerializer }

// SupportedMediaTypes returns only the media types that are text.
func (t textOnly) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(t.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool { return !info.EncodesAsText })
}
