package engine_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testkit"
)

// throttle turns each write of a ConfigMap away once, as a busy API server does.
type throttle struct {
	next http.RoundTripper

	mu sync.Mutex
	// refused holds the requests that have yet to come back.
	refused          map[string]time.Time
	most, tooSoon, n int
}

func (b *throttle) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/configmaps/") || r.URL.Query().Has("dryRun") || b.isBack(r.URL.Path) {
		return b.next.RoundTrip(r)
	}
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody, Request: r}, nil
}

func (b *throttle) isBack(path string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	at, back := b.refused[path]
	if !back {
		b.refused[path] = time.Now()
		b.n, b.most = b.n+1, max(b.most, len(b.refused))
		return false
	}
	if delete(b.refused, path); time.Since(at) < time.Second {
		b.tooSoon++
	}
	return true
}

func TestABusyServerIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	documents := make([]string, 2*kube.Burst)
	for i := range documents {
		documents[i] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}}", i)
	}
	busy := &throttle{refused: map[string]time.Time{}}
	config := rest.CopyConfig(w.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { busy.next = next; return busy })
	w.engine = engine.New(must(kube.New(config))(t), w.ns)
	must(w.engine.Apply(t.Context(), w.plan(w.release("1.0.0", documents...)), engine.ApplyOptions{Timeout: testkit.Patience}))(t)

	made := must(w.admin.Typed.CoreV1().ConfigMaps(w.ns).List(t.Context(), metav1.ListOptions{LabelSelector: w.id().Label()}))(t)
	if len(made.Items) != len(documents) || busy.n != len(documents) || busy.tooSoon > 0 || busy.most > kube.Burst {
		t.Errorf("%d made after %d refusals; %d came back too soon, and %d waited at once", len(made.Items), busy.n, busy.tooSoon, busy.most)
	}
}
