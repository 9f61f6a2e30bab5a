package cli

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/util/cert"
)

// cmdConverter serves a conversion webhook for the Service convert, and sets $PORT and $CA.
func cmdConverter(ts *testscript.TestScript, _ bool, _ []string) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("convert."+ts.Getenv("NS")+".svc", nil, nil)
	ts.Check(err)
	pair, err := tls.X509KeyPair(certificate, key)
	ts.Check(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(relabel))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	ts.Defer(server.Close)
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	ts.Check(err)
	ts.Setenv("PORT", port)
	ts.Setenv("CA", base64.StdEncoding.EncodeToString(certificate))
}

// relabel converts between versions that have the same fields.
func relabel(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []map[string]any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, object := range review.Request.Objects {
		object["apiVersion"] = review.Request.DesiredAPIVersion
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{ // The API server reports a broken answer.
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
		"response": map[string]any{"uid": review.Request.UID, "convertedObjects": review.Request.Objects, "result": map[string]any{"status": "Success"}},
	})
}
