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

	"github.com/davit-k8s/davit/internal/crd/objects"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/testkit"
)

// throttle turns each write of a ConfigMap away once, as a busy API server does.
type throttle struct {
	next http.RoundTripper

	mu sync.Mutex
	// refused has the requests that have yet to come back.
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
	must(w.engine.Apply(t.Context(), w.plan(w.release("1.0.0", documents...)), engine.ApplyOptions{Timeout: testkit.Timeout}))(t)

	made := must(w.admin.Typed.CoreV1().ConfigMaps(w.ns).List(t.Context(), metav1.ListOptions{LabelSelector: w.id().Label()}))(t)
	if len(made.Items) != len(documents) || busy.n != len(documents) || busy.tooSoon > 0 || busy.most > kube.Burst {
		t.Errorf("%d made after %d refusals; %d came back too soon, and %d waited at once", len(made.Items), busy.n, busy.tooSoon, busy.most)
	}
}

// crowd notes how many lists of custom resources are in flight at once.
type crowd struct {
	next http.RoundTripper

	mu        sync.Mutex
	now, most int
}

func (c *crowd) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && strings.Contains(r.URL.Path, ".test/v1/") {
		c.add(1)
		defer c.add(-1)
		// A slow server, so that lists overlap if they may.
		time.Sleep(50 * time.Millisecond)
	}
	return c.next.RoundTrip(r)
}

func (c *crowd) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += n
	c.most = max(c.most, c.now)
}

func TestOnlyAFewCRDsAreSweptAtOnce(t *testing.T) {
	w := newWorld(t)
	documents := make([]string, 2*objects.MaxSweeps)
	for i := range documents {
		documents[i] = strings.NewReplacer("widgets", fmt.Sprintf("k%ds", i), "Widget", fmt.Sprint("K", i)).Replace(crd("", version("v1", true)))
	}
	w.install(w.release("1", documents...))
	change := w.planUninstall(w.id(), plan.Options{DeleteCRDs: true})
	lists := &crowd{}
	config := rest.CopyConfig(w.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { lists.next = next; return lists })
	must(engine.New(must(kube.New(config))(t), w.ns).Apply(t.Context(), change, engine.ApplyOptions{Timeout: testkit.Timeout}))(t)
	if lists.most == 0 || lists.most > objects.MaxSweeps {
		t.Errorf("%d lists were in flight at once", lists.most)
	}
}
