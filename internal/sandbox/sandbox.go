// Package sandbox runs a throwaway Kubernetes control plane on loopback.
//
// etcd, kube-apiserver (with RBAC) and, where there is one, kube-controller-manager
// are real. No container runs: a stand-in reports workloads as ready. However the
// process that started a sandbox ends, the sandbox's processes end with it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// AdminUser is the user of [Sandbox.Kubeconfig].
	AdminUser = "admin"
	// AdminGroup has every right.
	AdminGroup = "system:masters"

	// systemUser is who the controllers and the stand-in are. The audit log leaves it out.
	systemUser = "system:sandbox"
	// startAttempts bounds the retries after another process took a port first.
	startAttempts = 4
)

// Options says what to run.
type Options struct {
	// Programs are the executables to run; see [Home.Locate].
	Programs Programs
	// APIServerFlags and ControllerManagerFlags follow the sandbox's own flags.
	APIServerFlags, ControllerManagerFlags []string
	// Audit logs each request, but for the control plane's own, to [Sandbox.AuditLog].
	Audit bool
	// OLM and Guard, if they are set, are started by [Home.Serve] before the sandbox counts as up.
	OLM, Guard Starter
}

// Starter starts something that works on a cluster until it is stopped.
type Starter func(context.Context, *rest.Config) (stop func() error, err error)

// Sandbox is a running control plane.
type Sandbox struct {
	// Dir contains the data, keys and logs. It is private to the user and goes with the sandbox.
	Dir string
	// Server is the API server's URL.
	Server string
	// Kubeconfig is the path of a kubeconfig for [AdminUser].
	Kubeconfig string
	// EtcdEndpoint is etcd's client URL. EtcdClient has the certificate that it demands.
	EtcdEndpoint string
	EtcdClient   *http.Client
	// AuditLog is the path of the audit log, or empty without [Options.Audit].
	AuditLog string
	// Controllers reports whether kube-controller-manager runs. Without it there are
	// no pods and no garbage collection, and a namespace never finishes deleting.
	Controllers bool

	ca        *authority
	processes *group
	// alive ends when the sandbox is stopped or a program exits; its cause says which.
	alive   context.Context
	end     context.CancelCauseFunc
	standIn sync.WaitGroup
}

// Start returns a sandbox that is ready for requests. ctx bounds only the start:
// the sandbox runs until [Sandbox.Stop] or the end of this process.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	for attempt := 1; ; attempt++ {
		s, err := newSandbox(ctx)
		if err != nil {
			return nil, fmt.Errorf("start the sandbox: %w", err)
		}
		if err = s.start(ctx, opts); err == nil {
			return s, nil
		}
		err = errors.Join(err, s.Stop())
		if !errors.Is(err, errPortTaken) || attempt == startAttempts {
			return nil, fmt.Errorf("start the sandbox: %w", err)
		}
	}
}

func newSandbox(ctx context.Context) (*Sandbox, error) {
	dir, err := os.MkdirTemp("", "davit-sandbox-")
	if err != nil {
		return nil, err
	}
	processes, err := newGroup(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	s := &Sandbox{Dir: dir, processes: processes}
	s.alive, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, opts Options) (err error) {
	s.Controllers = opts.Programs.ControllerManager != ""
	if s.ca, err = writeKeys(s.Dir); err != nil {
		return fmt.Errorf("make keys: %w", err)
	}
	if err := s.startEtcd(ctx, opts); err != nil {
		return err
	}
	client, err := s.startAPIServer(ctx, opts)
	if err != nil {
		return err
	}
	if err := s.startStandIn(ctx, client); err != nil {
		return err
	}
	if s.Controllers {
		if err := s.startControllerManager(ctx, opts, client); err != nil {
			return err
		}
	}
	s.Kubeconfig = s.path("admin.kubeconfig")
	return s.WriteKubeconfig(s.Kubeconfig, AdminUser, AdminGroup)
}

// Stop ends the sandbox's processes and removes its folder. It may be called again.
func (s *Sandbox) Stop() error {
	s.end(nil)
	s.standIn.Wait()
	s.processes.kill()
	return os.RemoveAll(s.Dir)
}

// Done is closed when the sandbox is stopped or one of its programs exits.
func (s *Sandbox) Done() <-chan struct{} { return s.alive.Done() }

// Err says why Done was closed.
func (s *Sandbox) Err() error { return context.Cause(s.alive) }

// Config returns the client configuration of a user who is in the given groups.
// Any name will do. The client is not rate limited.
func (s *Sandbox) Config(user string, groups ...string) (*rest.Config, error) {
	pair, err := s.ca.issueClient(user, groups)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %s: %w", user, err)
	}
	return &rest.Config{
		Host:            s.Server,
		QPS:             -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.ca.certPEM, CertData: pair.cert, KeyData: pair.key},
	}, nil
}

// WriteKubeconfig writes a self-contained kubeconfig for a user who is in the given groups.
func (s *Sandbox) WriteKubeconfig(path, user string, groups ...string) error {
	config, err := s.Config(user, groups...)
	if err != nil {
		return err
	}
	const name = "davit-sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	}, path)
}

func (s *Sandbox) systemClient() (kubernetes.Interface, error) {
	config, err := s.Config(systemUser, AdminGroup)
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NoWarnings{}
	return kubernetes.NewForConfig(config)
}

func (s *Sandbox) path(name string) string { return filepath.Join(s.Dir, name) }
