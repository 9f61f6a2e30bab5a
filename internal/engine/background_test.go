package engine_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/crd/migrate"
	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/engine/apply"
	"github.com/davit-k8s/davit/internal/engine/plan"
	"github.com/davit-k8s/davit/internal/engine/record"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

// withStoredWidget installs v1 with one object, and returns a release that must migrate it.
func (w *world) withStoredWidget() *release.Release {
	w.install(w.release("1", crd("", version("v1", true, "size"))))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	return w.release("2", crd("", version("v2", true, "size")))
}

// advanceUntil advances a run until the message of one of its waits has some words, and returns that wait.
func (w *world) advanceUntil(run *engine.Run, words string) apply.Wait {
	w.t.Helper()
	for {
		waits := must(run.Advance())(w.t)
		if i := slices.IndexFunc(waits, func(wait apply.Wait) bool { return strings.Contains(wait.Message, words) }); i >= 0 {
			return waits[i]
		}
		if len(waits) == 0 {
			w.t.Fatalf("the run ended without a wait that says %q", words)
		}
		select {
		case <-run.Wake():
		case <-run.Done():
		}
	}
}

// startBounded starts a run that times out, so that an Advance which blocks fails the test.
func (w *world) startBounded(rel *release.Release) *engine.Run {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), testkit.Timeout)
	w.t.Cleanup(cancel)
	return must(w.engine.Start(ctx, w.plan(rel).Plans[0], nil))(w.t)
}

func TestAdvanceReturnsWhileAMigrationWaitsForItsLock(t *testing.T) {
	w := newWorld(t)
	second := w.withStoredWidget()
	run := w.startBounded(second)
	lock := must(w.admin.Lock(t.Context(), w.ns, migrate.LockName(w.crd().name), nil))(t)

	if wait := w.advanceUntil(run, "waiting for the lock"); !wait.Background || wait.Readiness || wait.Object.Name != w.crd().name {
		t.Errorf("wait = %+v", wait)
	}
	if _, known := run.Seen()[release.CRDRef(w.crd().name)]; known {
		t.Error("the migration's own writes to the CRD would be taken for drift")
	}
	w.crd().want("status.storedVersions", "[v1 v2]")

	lock.Release()
	for len(must(run.Advance())(t)) > 0 {
		select {
		case <-run.Wake():
		case <-run.Done():
		}
	}
	run.Close()
	w.crd().want("status.storedVersions", "[v2]")
	w.settled(second)
}

// stuckRewrite never answers the rewrite of a widget, and is slow to notice that it was cancelled.
type stuckRewrite struct {
	next    http.RoundTripper
	reached chan struct{}
	once    sync.Once
	pending atomic.Int32
}

func (s *stuckRewrite) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPatch || !strings.HasSuffix(r.URL.Path, "/widgets/one") || r.URL.Query().Has("dryRun") {
		return s.next.RoundTrip(r)
	}
	s.pending.Add(1)
	defer s.pending.Add(-1)
	s.once.Do(func() { close(s.reached) })
	<-r.Context().Done()
	time.Sleep(500 * time.Millisecond)
	return nil, r.Context().Err()
}

func TestAStuckMigrationEndsWithItsRun(t *testing.T) {
	for name, end := range map[string]func(*world, *engine.Run){
		"closed": func(_ *world, run *engine.Run) { run.Close() },
		"failed": func(w *world, run *engine.Run) {
			if !run.Fail(engine.ErrTimeout) {
				w.t.Error("the unfinished migration asked for no rollback")
			}
		},
		"lock lost": func(w *world, run *engine.Run) {
			w.check(w.admin.Typed.CoordinationV1().Leases(w.ns).Delete(w.t.Context(), record.LockName(w.id()), metav1.DeleteOptions{}))
			<-run.Done()
			_, err := run.Advance()
			if w.says(err, "while waiting for", "widgets.$NS.test"); !errors.Is(err, kube.ErrLockLost) || run.Fail(err) {
				w.t.Errorf("got %v, want a lost lock and no rollback", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			second, direct := w.withStoredWidget(), w.engine
			stuck := &stuckRewrite{reached: make(chan struct{})}
			config := rest.CopyConfig(w.cluster.Config)
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { stuck.next = next; return stuck })
			w.engine = engine.New(must(kube.New(config))(t), w.ns)
			run := w.startBounded(second)
			w.advanceUntil(run, "waiting for the API servers")
			select {
			case <-stuck.reached:
			case <-run.Done():
			}
			if waits := must(run.Advance())(t); len(waits) != 1 || !waits[0].Background {
				t.Fatalf("waits = %v, want the migration", waits)
			}

			end(w, run)
			if stuck.pending.Load() > 0 || must(w.admin.LockRenewed(t.Context(), w.ns, migrate.LockName(w.crd().name)))(t) {
				t.Error("the migration outlived its run")
			}
			run.Close()
			w.crd().want("status.storedVersions", "[v1 v2]")

			w.engine = direct
			w.install(second, plan.Options{NoWait: true})
			w.crd().want("status.storedVersions", "[v2]")
			w.widget("v2").want("spec.size", "large")
		})
	}
}

// slowRewrite takes longer over the rewrite of a widget than a run with that timeout has.
type slowRewrite struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (s slowRewrite) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/widgets/one") && !r.URL.Query().Has("dryRun") {
		if err := kube.Pause(r.Context(), s.timeout); err != nil {
			return nil, err
		}
	}
	return s.next.RoundTrip(r)
}

func TestAMigrationThatTimesOutLeavesTheOperatorRunning(t *testing.T) {
	const timeout = 10 * time.Second
	w := newWorld(t)
	w.install(w.release("1", crd("", version("v1", true, "size")), deployment("web:1", "")))
	w.widget("v1").apply("user", widget("v1", "size: large"))
	change := w.plan(w.release("2", crd("", version("v2", true, "size")), deployment("web:1", "")))
	config := rest.CopyConfig(w.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return slowRewrite{next, timeout} })

	_, err := engine.New(must(kube.New(config))(t), w.ns).Apply(t.Context(), change, engine.ApplyOptions{Timeout: timeout, RollbackOnFailure: true})
	w.says(err, "timed out", "was rolled back to revision 1")
	w.deployment().want("status.readyReplicas", "1")
	w.widget("v1").want("spec.size", "large")
}
