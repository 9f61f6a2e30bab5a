package ops

import (
	"cmp"
	"context"
	"errors"

	"github.com/davit-k8s/davit/internal/progress"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/source/chart"
	"github.com/davit-k8s/davit/internal/source/resolve"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Source is what to install or render, and how it is configured.
type Source struct {
	// Location is a package's name, or a path, URL or image. "-" is standard input. An upgrade has none.
	Location string
	// Name defaults to that of the package, the chart or the file.
	Name, Namespace string

	Catalogs []string
	Channel  string
	// Version is exact, or a range.
	Version string

	// ValueFiles are layered in order, and then Set.
	ValueFiles []string
	Set        []Assignment
	// Regenerate is the generated values to make again, each as Secret/NAME[:KEY].
	Regenerate []string

	Watch          []string
	Profile, Certs string

	NoDeps, NoHooks, OnlyCRDs, SkipCRDs, UpdateLock bool
}

// AllNamespaces stands for all of them, alone in Source.Watch.
const AllNamespaces = bundle.AllNamespaces

// Issuers returns the values of Source.Certs.
func Issuers() []string {
	return []string{string(bundle.IssuerDavit), string(bundle.IssuerCertManager)}
}

// Check returns a RequestError if a value cannot be parsed. It reads no file.
func (s Source) Check() error {
	_, err := s.request()
	return err
}

func (s Source) request() (source.Request, error) {
	req := source.Request{
		Source: s.Location, Name: s.Name, Namespace: s.Namespace, Catalogs: s.Catalogs, Channel: s.Channel, Version: s.Version,
		ValueFiles: s.ValueFiles, Set: s.Set, UpdateLock: s.UpdateLock,
		Settings: source.Settings{Watch: s.Watch, Profile: s.Profile, Certs: s.Certs, NoDeps: s.NoDeps, NoHooks: s.NoHooks},
	}
	if s.OnlyCRDs {
		req.CRDs = source.OnlyCRDs
	} else if s.SkipCRDs {
		req.CRDs = source.SkipCRDs
	}
	// A file that is missing is no mistake in the request.
	_, err := values.Parser{ReadFile: func(string) ([]byte, error) { return nil, nil }}.Parse(s.Set...)
	problems := []error{err, resolve.CheckVersion(s.Version)}
	for _, text := range s.Regenerate {
		value, err := chart.ParseRegenerate(text)
		req.Regenerate, problems = append(req.Regenerate, value), append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return req, RequestError{err}
	}
	return req, nil
}

// readingRequest is request for an operation that installs nothing, so that standard input needs no name.
func (s Source) readingRequest() (source.Request, error) {
	if s.Location == "-" && s.Name == "" {
		s.Name = "stdin"
	}
	return s.request()
}

// load reads a source with no cluster.
func (c *Client) load(ctx context.Context, s Source) (*source.Result, error) {
	req, err := s.readingRequest()
	if err != nil {
		return nil, err
	}
	return c.offlineLoader().Load(ctx, req)
}

// offlineLoader returns a Loader that knows of no cluster.
func (c *Client) offlineLoader() *source.Loader {
	defaults := source.CatalogDefaults{
		Environment: c.config.Catalogs,
		Notify:      func(notice remedy.Remedy) { c.config.Report(progress.Event{Kind: progress.Notice, Remedy: notice}) },
	}
	if c.config.DefaultCatalog != NoCatalog {
		defaults.Fallback = cmp.Or(c.config.DefaultCatalog, source.OperatorHub)
	}
	return &source.Loader{Fetcher: c.fetcher, Catalogs: defaults}
}
