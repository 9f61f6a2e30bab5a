package kube

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/davit-k8s/davit/internal/release"
)

// steadfast has client-go repeat a request that met a passing failure of the control plane itself,
// as it does any whose answer says when to try again. That covers every read and write of every command.
type steadfast struct{ next http.RoundTripper }

// etcdDown matches what the API server says while etcd elects a leader or cannot be reached.
var etcdDown = regexp.MustCompile(`etcdserver: (leader changed|no leader|not leader|request timed out|too many requests|server stopped)|rpc error: code = Unavailable`)

func (s steadfast) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusInternalServerError || response.Header.Get("Retry-After") != "" {
		return response, err
	}
	// An error's body is short. If it breaks off, the status still stands.
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	// A read can always be repeated. But a kubelet, or the server or webhook of a group outside Kubernetes' own, may be down for good.
	if request.Method == http.MethodGet && !isExtension(request.URL.Path) && !strings.HasSuffix(request.URL.Path, "/log") || etcdDown.Match(body) {
		response.Header.Set("Retry-After", "1")
	}
	return response, nil
}

func isExtension(path string) bool {
	_, rest, grouped := strings.Cut(path, "/apis/")
	group, _, _ := strings.Cut(rest, "/")
	return grouped && !(release.Ref{Group: group}).IsBuiltIn()
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (s steadfast) WrappedRoundTripper() http.RoundTripper { return s.next }
