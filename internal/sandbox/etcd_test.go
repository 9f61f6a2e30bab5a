//go:build unix

package sandbox

import (
	"crypto/tls"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestOnlyItsOwnerReachesASandbox(t *testing.T) {
	programs := realPrograms(t)
	programs.ControllerManager = ""
	s, err := Start(t.Context(), Options{Programs: programs})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Stop() })

	own := s.EtcdClient.Transport.(*http.Transport).TLSClientConfig
	admin, err := s.ca.issueClient(AdminUser, []string{AdminGroup})
	if err != nil {
		t.Fatal(err)
	}
	user, err := tls.X509KeyPair(admin.cert, admin.key)
	if err != nil {
		t.Fatal(err)
	}
	anonymous, kubernetesUser := own.Clone(), own.Clone()
	anonymous.Certificates = nil
	kubernetesUser.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &user, nil }

	addresses := []string{strings.TrimPrefix(s.EtcdEndpoint, "https://")}
	log, err := os.ReadFile(s.path("etcd.log"))
	if err != nil {
		t.Fatal(err)
	}
	// The kernel picks the peer port, so only the log has it.
	peer := regexp.MustCompile(`(?:listening for peers on |serving peer traffic","address":")(127\.0\.0\.1:\d+)`).FindSubmatch(log)
	if peer == nil {
		t.Fatalf("etcd's log names no peer port:\n%s", log)
	}
	for _, address := range append(addresses, string(peer[1])) {
		for _, c := range []struct {
			name, scheme string
			config       *tls.Config
			admitted     bool
		}{
			{"etcd's certificate", "https", own, true},
			{"plain HTTP", "http", nil, false},
			{"no certificate", "https", anonymous, false},
			{"a Kubernetes user's certificate", "https", kubernetesUser, false},
		} {
			if got := answers(t, c.config, c.scheme+"://"+address+"/version"); got != c.admitted {
				t.Errorf("%s with %s: admitted is %t", address, c.name, got)
			}
		}
	}
	for _, path := range []string{s.Dir, s.Kubeconfig, s.path("etcd.key")} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", path, info, err)
		}
	}
}

func answers(t *testing.T, config *tls.Config, url string) bool {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
