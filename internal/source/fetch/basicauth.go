package fetch

import (
	"net/http"
	"net/url"
	"strings"
)

// basicAuth carries a URL's user and password through redirects. Its own server always gets them.
// Another port or a subdomain of that host, where Helm would send them too, gets them only if it asks.
type basicAuth struct {
	next   http.RoundTripper
	origin *url.URL
}

func (b basicAuth) RoundTrip(request *http.Request) (*http.Response, error) {
	if !sameOrigin(b.origin, request.URL) {
		response, err := b.next.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusUnauthorized || !b.mayAnswer(request.URL) {
			return response, err
		}
		_ = response.Body.Close()
	}
	request = request.Clone(request.Context())
	password, _ := b.origin.User.Password()
	request.SetBasicAuth(b.origin.User.Username(), password)
	return b.next.RoundTrip(request)
}

func (b basicAuth) mayAnswer(asker *url.URL) bool {
	host, own := strings.ToLower(asker.Hostname()), strings.ToLower(b.origin.Hostname())
	return (host == own || strings.HasSuffix(host, "."+own)) && (asker.Scheme == "https" || b.origin.Scheme == "http")
}

func sameOrigin(a, b *url.URL) bool {
	host := func(u *url.URL) string {
		return strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && host(a) == host(b)
}
