package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// proxyUser is the name under which the API server calls aggregated APIs.
const proxyUser = "front-proxy"

// keyPair is a certificate and its key in PEM.
type keyPair struct{ cert, key []byte }

// authority is a CA whose key stays in memory.
type authority struct {
	cert    *x509.Certificate
	key     *ecdsa.PrivateKey
	certPEM []byte
}

// writeKeys writes what the programs' flags name, and returns the CA of users and of the server.
func writeKeys(dir string) (*authority, error) {
	ca, caErr := newAuthority("davit-sandbox")
	proxyCA, proxyCAErr := newAuthority("davit-sandbox-front-proxy")
	if err := errors.Join(caErr, proxyCAErr); err != nil {
		return nil, err
	}
	server, serverErr := ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	proxy, proxyErr := proxyCA.issueClient(proxyUser, nil)
	_, accounts, accountsErr := newKey()
	if err := errors.Join(serverErr, proxyErr, accountsErr); err != nil {
		return nil, err
	}
	return ca, writePrivate(dir, map[string][]byte{
		"ca.crt": ca.certPEM, "server.crt": server.cert, "server.key": server.key,
		"proxy-ca.crt": proxyCA.certPEM, "proxy.crt": proxy.cert, "proxy.key": proxy.key,
		"accounts.key": accounts,
	})
}

func writePrivate(dir string, files map[string][]byte) error {
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func newAuthority(name string) (*authority, error) {
	key, _, err := newKey()
	if err != nil {
		return nil, err
	}
	ca := &authority{key: key, cert: &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}}
	ca.certPEM, err = ca.sign(ca.cert, key)
	return ca, err
}

func (a *authority) issueClient(user string, groups []string) (keyPair, error) {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

func (a *authority) issue(template *x509.Certificate) (keyPair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return keyPair{}, err
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	certPEM, err := a.sign(template, key)
	return keyPair{cert: certPEM, key: keyPEM}, err
}

func (a *authority) sign(template *x509.Certificate, key *ecdsa.PrivateKey) ([]byte, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}
