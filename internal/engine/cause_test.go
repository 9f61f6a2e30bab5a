package engine_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testkit"
)

// stall delays one request until its context ends, and then fails it as HTTP/2 does.
type stall struct {
	next http.RoundTripper
	// resource and method pick the requests, of which left counts down to the one.
	resource, method string
	left             atomic.Int32
	meanwhile        func()
}

func (s *stall) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != s.method || !strings.Contains(r.URL.Path, s.resource) || s.left.Add(-1) != 0 {
		return s.next.RoundTrip(r)
	}
	s.meanwhile()
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// stalling returns an engine whose nth request of a kind hangs.
func (w *world) stalling(nth int32, method, resource string, meanwhile func()) *engine.Engine {
	s := &stall{resource: resource, method: method, meanwhile: meanwhile}
	s.left.Store(nth)
	config := rest.CopyConfig(w.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { s.next = next; return s })
	return engine.New(must(kube.New(config))(w.t), w.ns)
}

func TestARunThatLosesItsLockSaysSo(t *testing.T) {
	for name, at := range map[string]struct {
		nth              int32
		method, resource string
		rare             bool
	}{
		"recording its intent": {1, http.MethodPost, "/secrets", false},
		"applying":             {1, http.MethodPatch, "/configmaps", false},
		"recording its end":    {2, http.MethodPut, "/secrets", true},
		"disowning":            {1, http.MethodPatch, "/configmaps", true},
	} {
		t.Run(name, func(t *testing.T) {
			if at.rare && os.Getenv("DAVIT_TEST_ALL") == "" {
				t.Skip("set DAVIT_TEST_ALL=1")
			}
			w := newWorld(t)
			w.install(w.release("1.0.0", configMap("main", "a: old")))
			next := w.release("2.0.0", configMap("main", "a: new"))
			e := w.stalling(at.nth, at.method, at.resource, func() {
				if err := w.admin.Typed.CoordinationV1().Leases(w.ns).Delete(t.Context(), record.LockName(w.id()), metav1.DeleteOptions{}); err != nil {
					t.Error(err)
				}
			})
			var err error
			if name == "disowning" {
				err = e.Disown(t.Context(), w.id())
			} else {
				_, err = e.Apply(t.Context(), w.plan(next), engine.ApplyOptions{Timeout: testkit.Timeout, RollbackOnFailure: true})
			}
			w.says(err, kube.ErrLockLost.Error(), "its Lease was deleted")
			if !errors.Is(err, kube.ErrLockLost) || strings.Contains(err.Error(), "canceled") || strings.Contains(err.Error(), "rolled back") {
				t.Errorf("want the lost lock and nothing else, got: %v", err)
			}
			w.install(next)
			w.configMap("main").want("data.a", "new")
		})
	}
}

func TestARunThatIsCancelledGivesTheCause(t *testing.T) {
	for name, at := range map[string]struct{ method, resource string }{
		"reading its record": {http.MethodGet, "/secrets"},
		"applying":           {http.MethodPatch, "/configmaps"},
		"taking its lock":    {http.MethodPost, "/leases"},
	} {
		t.Run(name, func(t *testing.T) {
			if at.resource == "/leases" && os.Getenv("DAVIT_TEST_ALL") == "" {
				t.Skip("set DAVIT_TEST_ALL=1")
			}
			w := newWorld(t)
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			cause := errors.New("upstream OLM has come back")
			e := w.stalling(1, at.method, at.resource, func() { cancel(cause) })
			if _, err := e.Apply(ctx, w.plan(w.release("1.0.0", configMap("main", "a: b"))), engine.ApplyOptions{}); !errors.Is(err, cause) {
				t.Errorf("got %v, want the cause", err)
			}
		})
	}
}

func TestATimeoutAfterTheLastStepUndoesNothing(t *testing.T) {
	// A time that runs out sooner, on a busy machine, shows nothing.
	for timeout := time.Second; timeout < testkit.Timeout; timeout *= 2 {
		w := newWorld(t)
		w.install(w.release("1.0.0", configMap("main", "a: old")))
		var recording atomic.Bool
		e := w.stalling(2, http.MethodPut, "/secrets", func() { recording.Store(true) })
		_, err := e.Apply(t.Context(), w.plan(w.release("2.0.0", configMap("main", "a: new"))), engine.ApplyOptions{Timeout: timeout, RollbackOnFailure: true})
		if recording.Load() {
			w.says(err, "timed out")
			w.configMap("main").want("data.a", "new")
			return
		}
	}
	t.Fatal("no run got as far as recording its end")
}
