package sandbox

import (
	"context"
	"errors"
	"os"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// serviceRange is on loopback, so that the API server's call to a webhook that has
// no pod behind it never reaches whatever has that address on the user's network.
const serviceRange = "127.96.0.0/16"

// auditPolicy logs deletions with their body, because that is where they say "dry run".
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
- {level: None, users: ["` + systemUser + `", "system:apiserver"]}
- {level: Request, verbs: [delete, deletecollection]}
- {level: Metadata}
`

func (s *Sandbox) startAPIServer(ctx context.Context, opts Options) (kubernetes.Interface, error) {
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s.Server = "https://" + loopback(port)
	flags := s.apiServerFlags(port)
	if opts.Audit {
		s.AuditLog = s.path("audit.log")
		if err := os.WriteFile(s.path("audit.yaml"), []byte(auditPolicy), 0o600); err != nil {
			return nil, err
		}
		flags = append(flags, "--audit-policy-file=audit.yaml", "--audit-log-path="+s.AuditLog, "--audit-log-maxsize=100000")
	}
	if err := s.run("kube-apiserver", opts.Programs.APIServer, port, append(flags, opts.APIServerFlags...)...); err != nil {
		return nil, err
	}
	client, err := s.systemClient()
	if err != nil {
		return nil, err
	}
	return client, s.await(ctx, "kube-apiserver", func(ctx context.Context) error {
		if err := client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (s *Sandbox) apiServerFlags(port int) []string {
	// These plugins add what only a kubelet or a controller would take away again.
	disabled := "TaintNodesByCondition"
	if !s.Controllers {
		disabled += ",ServiceAccount,StorageObjectInUseProtection"
	}
	return []string{
		"--etcd-servers=" + s.EtcdEndpoint,
		"--etcd-cafile=etcd-ca.crt",
		"--etcd-certfile=etcd.crt",
		"--etcd-keyfile=etcd.key",
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--endpoint-reconciler-type=none", // an Endpoints object may not contain a loopback address
		"--service-cluster-ip-range=" + serviceRange,
		"--cert-dir=.",
		"--tls-cert-file=server.crt",
		"--tls-private-key-file=server.key",
		"--client-ca-file=ca.crt",
		"--anonymous-auth=false",
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--disable-admission-plugins=" + disabled,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=accounts.key",
		"--service-account-signing-key-file=accounts.key",
		"--requestheader-client-ca-file=proxy-ca.crt",
		"--requestheader-allowed-names=" + proxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=proxy.crt",
		"--proxy-client-key-file=proxy.key",
	}
}

func (s *Sandbox) startControllerManager(ctx context.Context, opts Options, client kubernetes.Interface) error {
	if err := s.WriteKubeconfig(s.path("system.kubeconfig"), systemUser, AdminGroup); err != nil {
		return err
	}
	flags := []string{
		"--kubeconfig=system.kubeconfig",
		"--leader-elect=false",
		"--secure-port=0",
		// The node has no kubelet, and these two would evict its pods for that.
		"--controllers=*,-node-lifecycle-controller,-taint-eviction-controller",
		"--pvclaimbinder-sync-period=1s", // only this binds a volume that comes after its claim
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
		"--service-account-private-key-file=accounts.key",
		"--root-ca-file=ca.crt",
		"--flex-volume-plugin-dir=" + s.path("volume-plugins"), // the default is a system folder, which it would create
	}
	const name = "kube-controller-manager"
	if err := s.run(name, opts.Programs.ControllerManager, 0, append(flags, opts.ControllerManagerFlags...)...); err != nil {
		return err
	}
	return s.await(ctx, name, func(ctx context.Context) error {
		accounts, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		if err == nil && len(accounts.Items) == 0 {
			return errors.New("it has not made the default service account")
		}
		return err
	})
}
