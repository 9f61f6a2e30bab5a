// Package kube is the cluster client that every other package shares.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has, such as oidc.
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/release"
)

// SystemNamespace contains install records and locks unless the user names another.
const SystemNamespace = "davit-system"

// Client is one identity's connection to one cluster. It is safe for concurrent use.
type Client struct {
	Config   *rest.Config
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	CRDs     apiextensionsv1.CustomResourceDefinitionInterface

	discovering sync.Mutex
	discovered  *release.Cluster
}

// New returns a client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// Callers bound their concurrency, and client-go backs off when the server says 429.
	config.QPS = -1
	config.WarningHandler, config.WarningHandlerWithContext = nil, warningRouter{}
	if config.UserAgent == "" {
		config.UserAgent = "davit"
	}
	c := &Client{Config: config}
	if err := c.connect(); err != nil {
		return nil, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	return c, nil
}

func (c *Client) connect() error {
	httpClient, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	httpClient = &http.Client{Transport: steadfast{cmp.Or(httpClient.Transport, http.DefaultTransport)}, Timeout: httpClient.Timeout}
	if c.Typed, err = kubernetes.NewForConfigAndClient(c.Config, httpClient); err != nil {
		return err
	}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(c.Config, httpClient); err != nil {
		return err
	}
	if c.Metadata, err = metadata.NewForConfigAndClient(c.Config, httpClient); err != nil {
		return err
	}
	extensions, err := apiextensionsv1.NewForConfigAndClient(c.Config, httpClient)
	if err != nil {
		return err
	}
	c.CRDs = extensions.CustomResourceDefinitions()
	return nil
}

type warningKey struct{}

// WithWarnings returns a context whose requests hand the server's warnings to
// collect. Other requests' warnings are dropped: they repeat a dry run's.
func WithWarnings(ctx context.Context, collect func(text string)) context.Context {
	return context.WithValue(ctx, warningKey{}, collect)
}

type warningRouter struct{}

func (warningRouter) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if collect, ok := ctx.Value(warningKey{}).(func(string)); ok {
		collect(text)
	}
}
