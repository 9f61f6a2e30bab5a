package oracle_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// The exit statuses that davit documents.
const (
	done    = 0
	failed  = 1
	refused = 3
)

// outcome is what one run of davit did.
type outcome struct {
	Installs []struct{ Revision int }
	Findings []struct{ Code, Object, Cause any }
	Error    string

	status int
	output string
	// writes leaves out those to Leases, since a lock is no change to the cluster.
	writes []string
	// paused is whether the run came to its pause.
	paused bool
}

// mentions reports whether a finding has the word in its code, object or cause.
func (o *outcome) mentions(word string) bool { return strings.Contains(fmt.Sprint(o.Findings), word) }

// pause stops a run at one of its writes, so that others can act at a known point of it.
type pause struct {
	// at is the name of a ConfigMap. If it is empty, the pause is at the first write.
	at     string
	action func()
}

// davit runs the binary through a proxy, which sees its writes and can delay one.
type davit struct {
	t           *testing.T
	binary, dir string
	upstream    http.Handler
	current     atomic.Pointer[traffic]
}

// traffic is the proxy's state for one run.
type traffic struct {
	pause            *pause
	once             sync.Once
	reached, resumed chan struct{}

	mu     sync.Mutex
	writes []string
}

func newDavit(t *testing.T, cluster *testcluster.Cluster, binary string) *davit {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(cluster.Config.Host))(t))
	proxy.Transport = must(rest.TransportFor(cluster.Config))(t)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // Every run ends by dropping its watches.
	d := &davit{t: t, binary: binary, dir: t.TempDir(), upstream: proxy}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	config := fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test, contexts: [{name: test, context: {cluster: test}}],
  clusters: [{name: test, cluster: {server: %q, disable-compression: true}}]}`, server.URL)
	must(0, os.WriteFile(filepath.Join(d.dir, "kubeconfig"), []byte(config), 0o600))(t)
	return d
}

func (d *davit) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews") {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		// A deletion says in its body that it is a dry run.
		if r.Method != http.MethodDelete || !bytes.Contains(body, []byte(`"dryRun"`)) {
			d.current.Load().meet(r.Method, r.URL.Path)
		}
	}
	d.upstream.ServeHTTP(reply, r)
}

func (t *traffic) meet(method, path string) {
	if t.pause != nil && (t.pause.at == "" || strings.HasSuffix(path, "/configmaps/"+t.pause.at)) {
		t.once.Do(func() { close(t.reached) })
		<-t.resumed
	}
	if !strings.Contains(path, "/leases") {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.writes = append(t.writes, method+" "+path)
	}
}

func (d *davit) run(args []string, p *pause) *outcome {
	seen := &traffic{pause: p, reached: make(chan struct{}), resumed: make(chan struct{})}
	d.current.Store(seen)
	resume := sync.OnceFunc(func() { close(seen.resumed) })
	defer resume()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(d.t.Context(), d.binary, slices.Concat(args, []string{"-y", "-o", "json", "--timeout", testkit.Timeout.String()})...)
	cmd.Env = []string{"HOME=" + d.dir, "KUBECONFIG=" + filepath.Join(d.dir, "kubeconfig"), "DAVIT_DEFAULT_CATALOG=none"}
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	must(0, cmd.Start())(d.t)
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	o := &outcome{}
	select {
	case <-seen.reached:
		o.paused = true
		p.action()
		resume()
		<-ended
	case <-ended:
	}
	o.status, o.output = cmd.ProcessState.ExitCode(), stdout.String()+stderr.String()
	if err := json.Unmarshal(stdout.Bytes(), o); err != nil {
		d.t.Fatalf("davit %s exited with %d and printed no JSON document: %v\n%s", strings.Join(args, " "), o.status, err, o.output)
	}
	seen.mu.Lock()
	defer seen.mu.Unlock()
	o.writes = slices.Clone(seen.writes)
	return o
}
