package faults_test

import (
	"bytes"
	"context"
	"errors"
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
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/sandbox"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

var errInjected = errors.New("injected fault")

// plane is a control plane whose API server can be killed, with a registry and a cache.
type plane struct {
	*sandbox.Sandbox
	admin           *kube.Client
	proxy           *httputil.ReverseProxy
	registry, cache string
}

// supervisor starts the API server again each time that it is killed.
const supervisor = `#!/bin/sh
while :; do
	%q "$@" &
	echo $! >apiserver.pid
	wait $!
	[ $? -eq 137 ] || exit 1
done
`

func startPlane(t *testing.T) *plane {
	programs := must(sandbox.UserHome().Locate(t.Context(), os.Stderr))(t)
	if programs.ControllerManager == "" {
		t.Skip("needs kube-controller-manager, and this control plane has none")
	}
	script := filepath.Join(t.TempDir(), "kube-apiserver")
	must(0, os.WriteFile(script, fmt.Appendf(nil, supervisor, programs.APIServer), 0o700))(t)
	programs.APIServer = script
	p := &plane{registry: testkit.Registry(t), cache: t.TempDir()}
	p.Sandbox = must(sandbox.Start(t.Context(), sandbox.Options{
		Programs:       programs,
		APIServerFlags: []string{"--enable-priority-and-fairness=false"},
		// These watch every kind, or react to every role, and change nothing that is compared.
		ControllerManagerFlags: []string{"--controllers=-resourcequota-controller,-clusterrole-aggregation-controller,-root-ca-certificate-publisher-controller"},
	}))(t)
	t.Cleanup(func() { must(0, p.Stop())(t) })
	config := must(p.Config(sandbox.AdminUser, sandbox.AdminGroup))(t)
	p.admin = must(kube.New(config))(t)
	p.proxy = httputil.NewSingleHostReverseProxy(must(url.Parse(p.Server))(t))
	p.proxy.Transport, p.proxy.ErrorLog = must(rest.TransportFor(config))(t), log.New(io.Discard, "", 0)
	p.proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	return p
}

// restartServer kills the API server, and returns when the next one is ready.
func (p *plane) restartServer(t *testing.T) {
	pid := func() string {
		return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(p.Dir, "apiserver.pid")))(t)))
	}
	killed := pid()
	must(0, must(os.FindProcess(must(strconv.Atoi(killed))(t)))(t).Kill())(t)
	testkit.Eventually(t, func() error {
		if pid() == killed {
			return errors.New("the API server has not ended")
		}
		return p.admin.Typed.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error()
	})
}

// publish pushes the catalog of a case, and returns its reference.
func publish(t *testing.T, registry, namespace string) string {
	image := must(crane.Image(map[string][]byte{"configs/catalog.json": catalogOf(namespace)}))(t)
	image = must(mutate.Config(image, v1.Config{Labels: map[string]string{fetch.ConfigsLabel: "/configs"}}))(t)
	reference := registry + "/" + namespace + ":latest"
	must(0, crane.Push(image, reference))(t)
	return reference
}

func (p *plane) find(document string) (dynamic.ResourceInterface, *unstructured.Unstructured, error) {
	objects, err := manifest.ParseObjects("case.yaml", []byte("---\n"+document))
	if err != nil {
		return nil, nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(objects[0].GroupVersionKind())
	return p.admin.In(resource, objects[0].GetNamespace()), objects[0], nil
}

func (p *plane) apply(ctx context.Context, documents ...string) error {
	return kube.Each(ctx, documents, func(ctx context.Context, document string) error {
		resource, object, err := p.find(document)
		if err == nil {
			_, err = resource.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "user", Force: true})
		}
		return err
	})
}

func (p *plane) delete(ctx context.Context, document string) error {
	resource, object, err := p.find(document)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, object.GetName(), metav1.DeleteOptions{})
}

// locksOf names the Leases that a process holds.
func (p *plane) locksOf(ctx context.Context, holder *process) (names []types.NamespacedName, err error) {
	leases, err := p.admin.Typed.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		if lease.Spec.HolderIdentity != nil && strings.Contains(*lease.Spec.HolderIdentity, fmt.Sprintf("(process %d,", holder.cmd.Process.Pid)) {
			names = append(names, types.NamespacedName{Namespace: lease.Namespace, Name: lease.Name})
		}
	}
	return names, nil
}

// hasten has a dead process's Leases run out in one second. The next run still has to take them over.
func (p *plane) hasten(ctx context.Context, dead *process) error {
	names, err := p.locksOf(ctx, dead)
	for _, name := range names {
		_, patchErr := p.admin.Typed.CoordinationV1().Leases(name.Namespace).
			Patch(ctx, name.Name, types.MergePatchType, []byte(`{"spec": {"leaseDurationSeconds": 1}}`), metav1.PatchOptions{})
		err = errors.Join(err, patchErr)
	}
	return err
}

// The roles of a process.
const (
	command    = "command"
	controller = "controller"
)

// process is one davit, with a proxy of its own.
type process struct {
	role   string
	cmd    *exec.Cmd
	output transcript
	// doomed means that it is being killed, and no further write may land.
	doomed atomic.Bool
	ended  chan struct{}
}

func davit(ctx context.Context, cache string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asDavit+"=1", "DAVIT_CACHE_DIR="+cache, "DAVIT_DEFAULT_CATALOG=none", "KUBECONFIG="+os.DevNull)
	// Wait closes it. The only error is for a second call.
	_, _ = cmd.StdinPipe()
	return cmd
}

// start runs davit, whose every request goes to serve.
func (p *plane) start(ctx context.Context, role, line string, serve func(*process, http.ResponseWriter, *http.Request)) (*process, error) {
	started := &process{role: role, ended: make(chan struct{})}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) { serve(started, reply, r) }))
	started.cmd = davit(ctx, p.cache, append(strings.Fields(line), "--server", "http://"+front.Listener.Addr().String())...)
	started.cmd.Stdout, started.cmd.Stderr = &started.output, &started.output
	if err := started.cmd.Start(); err != nil {
		return nil, errors.Join(err, front.Listener.Close())
	}
	front.Start()
	go func() {
		defer close(started.ended)
		// Callers read the status from the ProcessState.
		_ = started.cmd.Wait()
		front.Close()
	}()
	return started, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
