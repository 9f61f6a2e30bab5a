package fetch

import (
	"net/url"
	"testing"
)

func FuzzLogins(f *testing.F) {
	f.Add(`{"auths": {"https://*.example.com/v2/": {"auth": "YTpi"}}}`)
	f.Add(`{"docker.io/a": {"username": "a", "password": "b"}}`)
	_, refusal := ParseLogins(nil)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseLogins([]byte(text)); err != nil && err.Error() != refusal.Error() {
			t.Errorf("the error depends on the content: %v", err)
		}
	})
}

// FuzzChartURL checks that no entry of an index takes a repository's login to another host.
func FuzzChartURL(f *testing.F) {
	for _, seed := range []string{"a.tgz", "//other.example.com/a.tgz", "https://charts.example.com@other.example.com/", "http://charts.example.com/a"} {
		f.Add(seed)
	}
	repository := &chartRepository{url: must(url.Parse("https://me:secret@charts.example.com/stable/"))}
	f.Fuzz(func(t *testing.T, reference string) {
		address, err := repository.resolve(reference)
		if err == nil && address.User != nil && (address.Scheme != "https" || address.Host != "charts.example.com") {
			t.Errorf("%q leads to %s", reference, address)
		}
	})
}
