package fetch

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release/relocate"
)

// ParseMirrors reads mirrors written as SOURCE=TARGET.
func ParseMirrors(texts []string) (relocate.Mirrors, error) {
	var mirrors relocate.Mirrors
	for _, text := range texts {
		source, target, _ := strings.Cut(text, "=")
		m := relocate.Mirror{Source: strings.TrimSuffix(source, "/"), Target: strings.TrimSuffix(target, "/")}
		if !m.Valid() {
			return nil, fmt.Errorf("%q is not a mirror; write it as SOURCE=TARGET, such as quay.io=registry.example.com/quay", text)
		}
		mirrors = append(mirrors, m)
	}
	return mirrors, nil
}

// Mirrored returns the name by which a node should pull an image.
func (f *Fetcher) Mirrored(image string) string { return f.options.Mirrors.Image(image) }

// Trusting returns a transport that honours the proxy variables, and trusts
// certificates in PEM form besides the system's.
func Trusting(certificates []byte) (http.RoundTripper, error) {
	pool, err := systemRootsWith(certificates)
	if err != nil {
		return nil, err
	}
	return transportWith(&tls.Config{MinVersion: tls.VersionTLS12, RootCAs: pool}), nil
}

func transportWith(config *tls.Config) *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: stallTimeout}
}

func systemRootsAnd(file string) (*x509.CertPool, error) {
	data, err := manifest.ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("read the extra CAs: %w", err)
	}
	pool, err := systemRootsWith(data)
	if err != nil {
		return nil, fmt.Errorf("%s contains %w", file, err)
	}
	return pool, nil
}

func systemRootsWith(certificates []byte) (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(certificates) {
		return nil, errors.New("no certificate in PEM form")
	}
	return pool, nil
}
