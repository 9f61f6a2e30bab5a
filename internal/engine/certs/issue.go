// Package certs issues and renews the serving certificates that a Release asks
// for, and puts them where they belong. It does no I/O.
package certs

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

const (
	// defaultLifetime is long because nothing may be running to renew a certificate.
	defaultLifetime = 10 * 365 * 24 * time.Hour
	// backdate allows for servers whose clocks are behind this machine's.
	backdate = time.Hour
)

// pair is a certificate, its key and the CAs that clients should trust, in PEM.
type pair struct {
	cert, key, ca []byte
}

// leaf returns the serving certificate if the pair is whole and covers the names.
func (p pair) leaf(dnsNames []string) *x509.Certificate {
	parsed, err := tls.X509KeyPair(p.cert, p.key)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(p.ca) {
		return nil
	}
	for _, name := range dnsNames {
		// Age is judged apart, so that an expired certificate still has an expiry to show.
		options := x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: parsed.Leaf.NotBefore.Add(backdate / 2)}
		if _, err := parsed.Leaf.Verify(options); err != nil {
			return nil
		}
	}
	return parsed.Leaf
}

// renewAt is that long before a certificate expires, or for zero a third of its life before.
func renewAt(leaf *x509.Certificate, before time.Duration) time.Time {
	return leaf.NotAfter.Add(-cmp.Or(before, leaf.NotAfter.Sub(leaf.NotBefore)/3))
}

// issue makes a CA and a certificate from it. The CA's key is thrown away, so
// nothing else can ever be signed by it. The previous CA stays trusted, because
// pods serve the previous certificate until they are rolled.
func issue(dnsNames []string, previousCA []byte, now time.Time, lifetime time.Duration) (pair, error) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair{}, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair{}, err
	}
	ca := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "davit-" + rand.Text()[:8]},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey)
	if err != nil {
		return pair{}, err
	}
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"davit"}},
		NotBefore: ca.NotBefore, NotAfter: ca.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range dnsNames {
		if address := net.ParseIP(name); address != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, address)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, leaf, ca, &key.PublicKey, caKey)
	if err != nil {
		return pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return pair{}, err
	}
	return pair{
		cert: encode("CERTIFICATE", certDER),
		key:  encode("EC PRIVATE KEY", keyDER),
		ca:   bytes.Join([][]byte{encode("CERTIFICATE", caDER), firstBlock(previousCA)}, nil),
	}, nil
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func firstBlock(bundle []byte) []byte {
	if block, _ := pem.Decode(bundle); block != nil && block.Type == "CERTIFICATE" {
		return pem.EncodeToMemory(block)
	}
	return nil
}
