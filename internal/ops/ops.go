// Package ops has every operation that a user can ask for, whole: its guards, its hops and its follow-up steps.
// An operation that changes a cluster is PlanX, then Apply. The caller makes the request, and shows the outcome.
package ops

import (
	"errors"
	"fmt"
	"io"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// Config is what the caller knows of its surroundings.
type Config struct {
	// Connect returns the cluster's client, or ErrNoCluster. It makes no request.
	Connect func() (*kube.Client, error)
	// RecordNamespace is where install records are. Empty means davit's own.
	RecordNamespace string
	Pull            *Pull
	// Catalogs are read where a request and its install name none. With none here or in the cluster,
	// DefaultCatalog is read: OperatorHub if that is empty, and nothing if it is NoCatalog.
	Catalogs       []string
	DefaultCatalog string
	// IstioMirror, if it is set, has Istio's releases. IgnoreGKE turns the detection of GKE off.
	IstioMirror string
	IgnoreGKE   bool
	Stdin       io.Reader
	// Report is given each event. Calls may overlap.
	Report func(progress.Event)
}

// NoCatalog is the DefaultCatalog that turns it off.
const NoCatalog = "none"

// ErrNoCluster means that no cluster is configured.
var ErrNoCluster = errors.New("no cluster is configured")

// RequestError is a mistake in a request, as opposed to a failure to carry it out.
type RequestError struct{ error }

// Unwrap returns the cause.
func (e RequestError) Unwrap() error { return e.error }

// Client has the operations that need no cluster.
type Client struct {
	config  Config
	fetcher *fetch.Fetcher
}

// New returns a client. It reads nothing.
func New(config Config) *Client {
	c := &Client{config: config}
	c.fetcher = fetch.New(c.fetchOptions())
	return c
}

// Cluster has the operations on one cluster.
type Cluster struct {
	*Client
	kube   *kube.Client
	engine *engine.Engine
}

// Cluster connects. It makes no request.
func (c *Client) Cluster() (*Cluster, error) {
	client, err := c.config.Connect()
	if err != nil {
		return nil, err
	}
	return &Cluster{Client: c, kube: client, engine: engine.New(client, c.config.RecordNamespace).Mirrored(c.config.Pull.Mirrors())}, nil
}

func (c *Client) notify(format string, args ...any) {
	c.config.Report(progress.Event{Kind: progress.Notice, Message: fmt.Sprintf(format, args...)})
}

// working reports one step of an operation that is not an install's. A total of zero is unknown.
func (c *Client) working(message string, done, total int) {
	c.config.Report(progress.Event{Kind: progress.Working, Message: message, Done: done, Total: total})
}

// busy reports work that is worth showing only while it lasts, and returns the function that ends it.
func (c *Client) busy(message string) (done func()) {
	c.config.Report(progress.Event{Kind: progress.Busy, Message: message})
	return func() { c.config.Report(progress.Event{Kind: progress.Busy}) }
}

// orEmpty keeps an empty list from being printed as null.
func orEmpty[S ~[]E, E any](list S) S {
	if list == nil {
		return S{}
	}
	return list
}
