package fetch

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func TestChartRepository(t *testing.T) {
	packed := func(version string) []byte { return gzipped(tarOf("app/Chart.yaml=" + version)) }
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _, sent := r.BasicAuth(); sent {
			t.Error("credentials went to another host")
		}
		_, _ = w.Write(packed("1.9.0"))
	})
	index := fmt.Sprintf(`entries:
  app:
    - {version: 2.0.0-rc.1, urls: [app-2.0.0-rc.1.tgz]}
    - {version: 1.9.0, urls: ["http://%s/app.tgz"]}
    - {version: 1.10, urls: [app-1.10.tgz], digest: %x}
    - {version: 0.1.0, urls: [app-0.1.0.tgz], digest: %[2]x}`, elsewhere, sha256.Sum256(packed("1.10")))
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		version, isChart := strings.CutPrefix(r.URL.Path, "/charts/app-")
		switch _, password, _ := r.BasicAuth(); {
		case !strings.HasPrefix(r.URL.Path, "/charts/"):
			http.NotFound(w, r)
		case password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case isChart:
			_, _ = w.Write(packed(strings.TrimSuffix(version, ".tgz")))
		default:
			_, _ = w.Write([]byte(index))
		}
	})
	known := saved(t, "repositories.yaml", fmt.Appendf(nil, "repositories: [{name: ours, url: 'http://%s/charts/', username: me, password: hunter2}]", host))
	tests := []struct {
		name, location, version, want string
		unknownToHelm                 bool
	}{
		{name: "the newest stable", location: "http://HOST/charts/app", want: "Chart.yaml=1.10"},
		{name: "a range, on another host", location: "ours/app", version: "<1.10", want: "Chart.yaml=1.9.0"},
		{name: "a prerelease by name", location: "http://me:hunter2@HOST/charts/app", version: "2.0.0-rc.1", unknownToHelm: true, want: "Chart.yaml=2.0.0-rc.1"},
		{name: "a wrong checksum", location: "ours/app", version: "0.1.0", want: "checksum"},
		{name: "no such version", location: "ours/app", version: "3.x", want: `no version matches 3.x; there are 2.0.0-rc.1, 1.10`},
		{name: "no such chart", location: "ours/ap", want: `has no chart "ap"; it has app`},
		{name: "no credentials", location: "http://HOST/charts/app", unknownToHelm: true, want: "helm repo add"},
		{name: "a URL with no index beside it", location: "http://HOST/files/app", want: "not a chart"},
		{name: "a file", location: "http://HOST/charts/app-1.10.tgz", want: "not a chart"},
		{name: "a path", location: "theirs/app", want: "not a chart"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Setenv("HELM_REPOSITORY_CONFIG", known)
			if tt.unknownToHelm {
				t.Setenv("HELM_REPOSITORY_CONFIG", known+".missing")
			}
			files, err := newFetcher(t, Options{}).OpenVersion(t.Context(), strings.Replace(tt.location, "HOST", host, 1), tt.version)
			got := "not a chart"
			if err != nil {
				got = err.Error()
			} else if files != nil {
				got = listing(t, files)
				if want := "http://" + host + "/charts/app"; files.Location != want {
					t.Errorf("location = %s, want %s", files.Location, want)
				}
			}
			if !strings.Contains(got, tt.want) || strings.Contains(got, "hunter2") {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestChartVersionsInARegistry(t *testing.T) {
	repository := strings.TrimSuffix(publish(t, imageWith(nil, tarOf("v=1")), nil), ":v1")
	for _, tag := range []string{"1.2.0_build", "2.0.0", "3", "20240101"} {
		check(t, remote.Push(must(name.ParseReference(repository+":"+tag)), imageWith(nil, tarOf("v="+tag))))
	}
	for version, want := range map[string]string{"": "v=2.0.0", "1.x": "v=1.2.0_build", "1.2.0+build": "v=1.2.0_build", "3": "v=3"} {
		files := must(newFetcher(t, Options{}).OpenVersion(t.Context(), "oci://"+repository, version))
		if got := listing(t, files); got != want || files.Location != "oci://"+repository {
			t.Errorf("%q: got %s from %s, want %s", version, got, files.Location, want)
		}
	}
}

func TestAnExactVersionNeedNotBeListed(t *testing.T) {
	reference := publish(t, imageWith(nil, tarOf("v=1")), func(w http.ResponseWriter, r *http.Request) bool {
		listing := strings.HasSuffix(r.URL.Path, "/tags/list")
		if listing {
			_, _ = w.Write([]byte(`{"tags": ["0.9.0"]}`))
		}
		return listing
	})
	repository := strings.TrimSuffix(reference, ":v1")
	check(t, remote.Push(must(name.ParseReference(repository+":1.0.0")), imageWith(nil, tarOf("v=1"))))
	if files, err := newFetcher(t, Options{}).OpenVersion(t.Context(), "oci://"+repository, "1.0.0"); err != nil || files.Version != "1.0.0" {
		t.Errorf("got %+v, %v", files, err)
	}
	if _, err := newFetcher(t, Options{}).OpenVersion(t.Context(), "oci://"+repository, "2.0.0"); err == nil || !strings.Contains(err.Error(), "there are 0.9.0") {
		t.Errorf("a version that is not there: %v", err)
	}
}

func TestAnIndexMayPointIntoARegistry(t *testing.T) {
	repository := strings.TrimSuffix(publish(t, imageWith(nil, tarOf("v=1")), nil), ":v1")
	for _, tag := range []string{"latest", "1.0.0", "2.0.0_a"} {
		check(t, remote.Push(must(name.ParseReference(repository+":"+tag)), imageWith(nil, tarOf("v="+tag))))
	}
	host := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, urls: ['oci://%s']}, {version: 2.0.0+a, urls: ['oci://%[1]s:2.0.0+a']}]}", repository)
	})
	for version, want := range map[string]string{"1.0.0": "v=1.0.0", "2.x": "v=2.0.0_a"} {
		if got := listing(t, must(newFetcher(t, Options{}).OpenVersion(t.Context(), "http://"+host+"/app", version))); got != want {
			t.Errorf("%s: got %s, want %s", version, got, want)
		}
	}
}

func TestRepositoryWithItsOwnCA(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			_, _ = w.Write([]byte("entries: {app: [{version: 1.0.0, urls: [app.tgz]}]}"))
			return
		}
		_, _ = w.Write(gzipped(tarOf("app/Chart.yaml=1")))
	}))
	defer server.Close()
	ca := saved(t, "ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	t.Setenv("HELM_REPOSITORY_CONFIG", saved(t, "repositories.yaml",
		fmt.Appendf(nil, "repositories: [{name: trusted, url: '%s', caFile: '%s'}, {name: plain, url: '%[1]s'}]", server.URL, ca)))
	if _, err := newFetcher(t, Options{}).OpenVersion(t.Context(), "trusted/app", ""); err != nil {
		t.Error(err)
	}
	if _, err := newFetcher(t, Options{}).OpenVersion(t.Context(), "plain/app", ""); err == nil {
		t.Error("a repository with no CA of its own was trusted")
	}
}

func TestHelmRegistryLogin(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HELM_REGISTRY_CONFIG", saved(t, "config.json", []byte(`{"auths": {"charts.example": {"auth": "bWU6aHVudGVyMg=="}}}`)))
	for repository, want := range map[string]string{"charts.example/app": "hunter2", "other.example/app": ""} {
		logins := must(New(Options{}).credentials(must(name.NewRepository(repository))))
		if got := logins[len(logins)-1].Password; got != want {
			t.Errorf("%s: the password is %q, want %q", repository, got, want)
		}
	}
}
