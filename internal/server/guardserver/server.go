// Package guardserver is the guard's admission webhook. It only reads users' objects.
package guardserver

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/davit-k8s/davit/internal/crd/consent"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/kube"
)

const (
	// longestWait is the most that an API server waits for an answer.
	longestWait = 30 * time.Second
	// maxReviews bounds those in memory at once. Each has two copies of a CRD.
	maxReviews    = 16
	withdrawEvery = time.Minute
)

// Options is how the guard is run.
type Options struct {
	Client *kube.Client
	// Listener is for the API server. Metrics, which may be nil, is for metrics and probes.
	Listener, Metrics net.Listener
}

// server answers the API server's reviews.
type server struct {
	client  *kube.Client
	scans   *scans
	outputs *outputs
	// registration is nil while the cluster has no webhook configuration.
	registration atomic.Pointer[registration]
	reviews      chan struct{}
	ready        atomic.Bool
}

// Run serves until the context ends, and then finishes the reviews that are under way.
func Run(ctx context.Context, o Options) error {
	// Scans and events outlive ctx for the sake of those reviews.
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s := &server{client: o.Client, scans: newScans(working, o.Client), outputs: newOutputs(working, o.Client), reviews: make(chan struct{}, maxReviews)}
	group, ctx := errgroup.WithContext(ctx)
	if o.Metrics != nil {
		group.Go(func() error { return serve(ctx, o.Metrics, s.probes()) })
	}
	group.Go(func() error {
		certificate, certified, registered := newCertificate(o.Client), make(chan struct{}), make(chan struct{})
		go certificate.Keep(working, func() { close(certified) })
		go s.followRegistration(working, sync.OnceFunc(func() { close(registered) }))
		for _, step := range []chan struct{}{certified, registered} {
			select {
			case <-step:
			case <-ctx.Done():
				return o.Listener.Close()
			}
		}
		go wait.UntilWithContext(ctx, s.withdrawSpent, withdrawEvery)
		s.ready.Store(true)
		return serve(ctx, tls.NewListener(o.Listener, &tls.Config{
			MinVersion: tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				pair, err := tls.X509KeyPair(certificate.CurrentCertKeyContent())
				return &pair, err
			},
		}), s.admit(&admission.Webhook{Handler: admission.HandlerFunc(s.review)}))
	})
	return group.Wait()
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: longestWait, IdleTimeout: 5 * time.Minute}
	stopped := make(chan error, 1)
	defer context.AfterFunc(ctx, func() {
		finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestWait)
		defer cancel()
		stopped <- server.Shutdown(finishing)
	})()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}

func (s *server) followRegistration(ctx context.Context, seen func()) {
	s.client.Follow(ctx, guard.Webhooks(), "", guard.Configuration, "", func(live *unstructured.Unstructured) {
		s.registration.Store(registrationOf(live))
		seen()
	})
}

func (s *server) withdrawSpent(ctx context.Context) {
	if err := consent.WithdrawSpent(ctx, s.client); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot remove the consents that have expired")
	}
}

// admit lets in the API server's requests, a few at a time, and gives each its deadline.
func (s *server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		registered := s.registration.Load()
		if registered == nil || registered.path != "" && subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(registered.path)) != 1 {
			http.Error(w, "this is not the path that the guard's webhook configuration gives", http.StatusNotFound)
			return
		}
		// The API server says how long it will wait. An answer that is late counts as none.
		timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
		if err != nil || timeout <= 0 {
			timeout = longestWait
		}
		ctx, cancel := context.WithTimeout(r.Context(), min(timeout, longestWait)*5/6)
		defer cancel()
		select {
		case s.reviews <- struct{}{}:
			defer func() { <-s.reviews }()
			next.ServeHTTP(w, r.WithContext(ctx))
		case <-ctx.Done():
			http.Error(w, "the guard has too many reviews under way; try again", http.StatusServiceUnavailable)
		}
	})
}

func (s *server) probes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", s.outputs.metrics)
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "the guard has no certificate yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}
