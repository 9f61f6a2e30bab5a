// Package testcluster gives tests a real control plane: a sandbox, started by the
// first test that asks for it and shared by all the tests of a package.
//
//	func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }
//
// or, beside testscript:
//
//	func TestMain(m *testing.M) { testscript.Main(testcluster.Wrap(m), commands) }
//
// No container runs. Pods become ready and Jobs complete, unless an image is tagged
// never-ready or always-fails (give such a Job a backoffLimit of 0). Cluster IPs are
// loopback addresses, so on Linux a test can serve a webhook at its Service's address.
package testcluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/sandbox"
	"github.com/davit-k8s/davit/internal/testkit"
)

// Cluster is a control plane as one user sees it.
type Cluster struct {
	// User is the name under which Config, Kubeconfig and the clients act.
	User string
	// Config is shared: copy it before changing it.
	Config     *rest.Config
	Kubeconfig string
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// EtcdEndpoint is etcd's client URL. EtcdClient has the certificate that it demands.
	EtcdEndpoint string
	EtcdClient   *http.Client
	// AuditLog is the path of the API server's audit log.
	AuditLog string

	sandbox *sandbox.Sandbox
}

var (
	shared struct {
		once    sync.Once
		cluster *Cluster
		err     error
	}
	// home is read before any test can point the cache at a temporary folder.
	home = sandbox.UserHome()
	// serial keeps names apart.
	serial atomic.Int64
)

// Runner is what TestMain is given.
type Runner interface{ Run() int }

// Main runs the tests, then stops the shared control plane if one was started.
func Main(m Runner) int {
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.sandbox.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the control plane:", err)
			return 1
		}
	}
	return code
}

// Wrap returns a Runner that calls [Main], for testscript.Main.
func Wrap(m Runner) Runner { return wrapped{m} }

type wrapped struct{ m Runner }

func (w wrapped) Run() int { return Main(w.m) }

// Get returns the package's control plane, as its administrator.
func Get(t testing.TB) *Cluster {
	t.Helper()
	shared.once.Do(func() { shared.cluster, shared.err = start(sandbox.Options{}) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// Start returns a control plane for this test alone, whose API server has the given
// flags too. It costs seconds: prefer [Get]. Feature gates also reach the controllers.
func Start(t testing.TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	opts := sandbox.Options{APIServerFlags: apiServerFlags}
	for _, flag := range apiServerFlags {
		if strings.HasPrefix(flag, "--feature-gates=") {
			opts.ControllerManagerFlags = append(opts.ControllerManagerFlags, flag)
		}
	}
	c, err := start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.sandbox.Stop(); err != nil {
			t.Errorf("stop the control plane: %v", err)
		}
	})
	return c
}

func start(opts sandbox.Options) (_ *Cluster, err error) {
	ctx := context.Background()
	if opts.Programs, err = home.Locate(ctx, os.Stderr); err != nil {
		return nil, err
	}
	opts.Audit = true
	s, err := sandbox.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	return connect(s, sandbox.AdminUser, sandbox.AdminGroup)
}

func connect(s *sandbox.Sandbox, user string, groups ...string) (_ *Cluster, err error) {
	c := &Cluster{
		User:         user,
		Kubeconfig:   filepath.Join(s.Dir, uniqueName("user")+".kubeconfig"),
		EtcdEndpoint: s.EtcdEndpoint,
		EtcdClient:   s.EtcdClient,
		AuditLog:     s.AuditLog,
		sandbox:      s,
	}
	if err := s.WriteKubeconfig(c.Kubeconfig, user, groups...); err != nil {
		return nil, err
	}
	if c.Config, err = s.Config(user, groups...); err != nil {
		return nil, err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return c, err
}

// NewAdmin returns the cluster as an administrator whose name no other test has,
// so that [Cluster.Writes] contains this test's writes alone.
func (c *Cluster) NewAdmin(t testing.TB) *Cluster {
	t.Helper()
	return c.As(t, uniqueName(t.Name()), sandbox.AdminGroup)
}

// As returns the cluster as any user, who has only the rights that RBAC grants.
func (c *Cluster) As(t testing.TB, user string, groups ...string) *Cluster {
	t.Helper()
	other, err := connect(c.sandbox, user, groups...)
	if err != nil {
		t.Fatal(err)
	}
	return other
}

// Namespace creates a namespace named after the test. It is left in place, because
// deleting one is slow and the cluster is thrown away.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := uniqueName(t.Name())
	core := c.Client.CoreV1()
	if _, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if c.sandbox.Controllers {
		// Until the account exists, pods are refused.
		testkit.Eventually(t, func() error {
			_, err := core.ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
			return err
		})
	}
	return name
}

// NeedControllers skips the test where there is no kube-controller-manager: no
// pods, no garbage collection, no deleting of namespaces.
func (c *Cluster) NeedControllers(t testing.TB) {
	t.Helper()
	if !c.sandbox.Controllers {
		t.Skip("needs kube-controller-manager, and this control plane has none")
	}
}

// uniqueName returns a short DNS label that starts like hint.
func uniqueName(hint string) string {
	label := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(hint))
	return fmt.Sprintf("%.30s-%d", label, serial.Add(1))
}
