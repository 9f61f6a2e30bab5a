package sandbox

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"strings"
)

// startEtcd demands a client certificate at both of etcd's ports, because every
// user of the machine can connect to loopback.
func (s *Sandbox) startEtcd(ctx context.Context, opts Options) (err error) {
	if s.EtcdClient, err = writeEtcdKeys(s.Dir); err != nil {
		return fmt.Errorf("make etcd's keys: %w", err)
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	s.EtcdEndpoint = "https://" + loopback(port)
	err = s.run("etcd", opts.Programs.Etcd, port,
		"--data-dir=etcd",
		"--listen-client-urls="+s.EtcdEndpoint,
		"--advertise-client-urls="+s.EtcdEndpoint,
		"--client-cert-auth",
		"--trusted-ca-file=etcd-ca.crt",
		"--cert-file=etcd.crt",
		"--key-file=etcd.key",
		"--listen-peer-urls=https://"+loopback(0),
		"--peer-client-cert-auth",
		"--peer-trusted-ca-file=etcd-ca.crt",
		"--peer-cert-file=etcd.crt",
		"--peer-key-file=etcd.key",
		"--quota-backend-bytes=8000000000",
		// The data does not outlive the process, and a lone member need not wait to be elected.
		"--unsafe-no-fsync",
		"--heartbeat-interval=20",
		"--election-timeout=100",
	)
	if err != nil {
		return err
	}
	return s.await(ctx, "etcd", s.probeEtcd)
}

// probeEtcd cannot take another sandbox's etcd for ours, since that has another CA.
func (s *Sandbox) probeEtcd(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.EtcdEndpoint+"/v3/cluster/member/list", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := s.EtcdClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", resp.Status)
	}
	return nil
}

// writeEtcdKeys returns a client that etcd admits. etcd has a CA of its own, so
// that the certificate of a Kubernetes user is no way around RBAC.
func writeEtcdKeys(dir string) (*http.Client, error) {
	ca, err := newAuthority("davit-sandbox-etcd")
	if err != nil {
		return nil, err
	}
	pair, err := ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "etcd"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		// etcd's JSON gateway calls etcd with the serving certificate.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.cert, pair.key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.certPEM)
	config := &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config}},
		writePrivate(dir, map[string][]byte{"etcd-ca.crt": ca.certPEM, "etcd.crt": pair.cert, "etcd.key": pair.key})
}
