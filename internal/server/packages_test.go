package server_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/testkit"
)

func (o *cluster) checkIcons(t *testing.T, namespace string) {
	client := must(rest.HTTPClientFor(o.Config))
	for _, c := range []struct{ name, known, want string }{
		{"p", "", `200 image/png "p.c.p.v1"`},
		{"p", `"p.c.p.v1"`, `304  "p.c.p.v1"`},
		{"p", `"p.c.p.v0"`, `200 image/png "p.c.p.v1"`},
		{"unknown", "", "404 application/json "},
	} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, o.Config.Host+packages+namespace+"/packagemanifests/"+c.name+"/icon", nil))
		request.Header.Set("If-None-Match", c.known)
		response, err := client.Do(request)
		must(0, err)
		must(0, response.Body.Close())
		if got := fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Type"), " ", response.Header.Get("ETag")); got != c.want {
			t.Errorf("the icon of %s, knowing %s: got %s, want %s", c.name, c.known, got, c.want)
		}
	}
}

func (o *cluster) checkRenewal(t *testing.T, namespace string) {
	const name = olm.PackagesService + ".olm.svc"
	// It is dated an hour back, so a third of its life is left in two seconds.
	aged, due, err := certs.Renew(release.Certificate{DNSNames: []string{name}, Lifetime: 30*time.Minute + 3*time.Second}, nil, time.Now())
	must(0, err)
	patch := must(json.Marshal(map[string]any{"data": aged.Object["data"]}))
	must(o.Client.CoreV1().Secrets("olm").Patch(t.Context(), olm.PackagesSecret, types.MergePatchType, patch, metav1.PatchOptions{}))

	testkit.Eventually(t, func() error {
		var service struct {
			Spec struct {
				CABundle []byte
				Service  struct{ Port int }
			}
		}
		get := o.Client.CoreV1().RESTClient().Get().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices", olm.PackagesAPIService)
		must(0, json.Unmarshal(must(get.SetHeader("Accept", "application/json").DoRaw(t.Context())), &service))
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(service.Spec.CABundle)
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: trusted, ServerName: name}}
		connection, err := dialer.DialContext(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", service.Spec.Service.Port))
		if err != nil {
			return err
		}
		defer connection.Close()
		served := connection.(*tls.Conn).ConnectionState().PeerCertificates[0]
		if made := served.NotBefore.Add(time.Hour); made.Before(due.RenewAt.Truncate(time.Second)) {
			return fmt.Errorf("the certificate is of %s, and was due at %s", made, due.RenewAt)
		}
		return nil
	})
	o.await(t, packages+namespace+"/packagemanifests/p", `"p.v1"`)
}
