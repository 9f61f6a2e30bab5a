package fetch

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
)

func loginFile(t *testing.T, host, password string) string {
	t.Helper()
	return saved(t, "config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
}

func TestOneProgramsLoginDoesNotHideTheOthers(t *testing.T) {
	guarded := false
	reference := publish(t, imageWith(nil, tarOf("v=1")), func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		refused := guarded && password != "fresh"
		if refused {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
	guarded = true
	host, _, _ := strings.Cut(reference, "/")
	fresh, stale := loginFile(t, host, "fresh"), loginFile(t, host, "stale")
	for about, files := range map[string][2]string{
		"Docker's is stale":          {stale, fresh},
		"Helm's is stale":            {fresh, stale},
		"Docker's helper is missing": {saved(t, "config.json", []byte(`{"credsStore": "not-installed"}`)), fresh},
	} {
		t.Setenv("DOCKER_CONFIG", filepath.Dir(files[0]))
		t.Setenv("HELM_REGISTRY_CONFIG", files[1])
		if _, err := New(Options{CacheDir: t.TempDir()}).Image(t.Context(), reference); err != nil {
			t.Errorf("%s: %v", about, err)
		}
	}
}

func TestDockerHubHasOneLoginUnderAllItsNames(t *testing.T) {
	none := saved(t, "config.json", []byte("{}"))
	for _, key := range []string{"https://index.docker.io/v1/", "docker.io", "registry-1.docker.io"} {
		file := loginFile(t, key, "hunter2")
		for holder, files := range map[string][3]string{"Docker": {file, none, ""}, "Helm": {none, file, ""}, "a pull secret": {none, none, file}} {
			t.Setenv("DOCKER_CONFIG", filepath.Dir(files[0]))
			t.Setenv("HELM_REGISTRY_CONFIG", files[1])
			for _, host := range append([]string{"docker.io.example"}, dockerHub...) {
				logins := must(New(Options{LoginFile: files[2]}).credentials(must(name.NewRepository(host + "/team/app"))))
				if found := logins[0].Password == "hunter2"; found == strings.HasSuffix(host, ".example") {
					t.Errorf("saved by %s as %s, asked for %s: found is %v", holder, key, host, found)
				}
			}
		}
	}
}

func TestWhereARepositorysLoginGoes(t *testing.T) {
	var sent bool
	chart := func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if sent = password == "hunter2"; !sent && r.URL.Path != "/open.tgz" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = w.Write(gzipped(tarOf("app/Chart.yaml=1")))
	}
	otherPort := serve(t, chart)
	otherHost := strings.Replace(otherPort, "127.0.0.1", "localhost", 1)
	var listed, redirect string
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/index.yaml":
			_, _ = fmt.Fprintf(w, "entries: {app: [{version: 1.0.0, urls: [%q]}]}", listed)
		case "/moved.tgz":
			http.Redirect(w, r, redirect, http.StatusFound)
		default:
			chart(w, r)
		}
	})
	for _, tt := range []struct {
		name, listed, redirect string
		pass, want             bool
	}{
		{name: "a redirect to its own server", listed: "moved.tgz", redirect: "http://" + host + "/app.tgz", want: true},
		{name: "a redirect to another port that asks", listed: "moved.tgz", redirect: "http://" + otherPort + "/app.tgz", want: true},
		{name: "a redirect to another port that does not", listed: "moved.tgz", redirect: "http://" + otherPort + "/open.tgz"},
		{name: "a redirect to another host", listed: "moved.tgz", redirect: "http://" + otherHost + "/app.tgz"},
		{name: "a chart on another host", listed: "http://" + otherHost + "/app.tgz"},
		{name: "the same with --pass-credentials", listed: "http://" + otherHost + "/app.tgz", pass: true, want: true},
	} {
		t.Setenv("HELM_REPOSITORY_CONFIG", saved(t, "repositories.yaml",
			fmt.Appendf(nil, "repositories: [{name: ours, url: 'http://%s', username: me, password: hunter2, pass_credentials_all: %v}]", host, tt.pass)))
		listed, redirect, sent = tt.listed, tt.redirect, !tt.want
		if _, err := newFetcher(t, Options{}).OpenVersion(t.Context(), "ours/app", ""); sent != tt.want || tt.want && err != nil {
			t.Errorf("%s: sent is %v, with the error %v", tt.name, sent, err)
		}
	}
	if _, err := newFetcher(t, Options{}).Open(t.Context(), "http://"+host+"/app.tgz"); err != nil {
		t.Errorf("a chart by its own URL: %v", err)
	}
	if _, err := newFetcher(t, Options{}).ForTenant(nil).Open(t.Context(), "http://"+host+"/app.tgz"); err == nil {
		t.Error("a tenant had the use of Helm's login")
	}
}
