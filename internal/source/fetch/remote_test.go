package fetch

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// publish pushes an image, and returns a reference to it through a front that
// may answer requests itself.
func publish(t *testing.T, image remote.Taggable, front func(http.ResponseWriter, *http.Request) bool) string {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	check(t, remote.Push(must(name.ParseReference(serve(t, store.ServeHTTP)+"/app:v1")), image))
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if front == nil || !front(w, r) {
			store.ServeHTTP(w, r)
		}
	}) + "/app:v1"
}

func imageWith(labels map[string]string, layers ...[]byte) v1.Image {
	image := must(mutate.Config(empty.Image, v1.Config{Labels: labels}))
	for _, layer := range layers {
		image = must(mutate.AppendLayers(image, static.NewLayer(gzipped(layer), types.DockerLayer)))
	}
	return image
}

func TestImageContent(t *testing.T) {
	platform := func(architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{
			Add:        imageWith(nil, tarOf("a="+architecture)),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		}
	}
	chart := must(mutate.AppendLayers(mutate.ConfigMediaType(empty.Image, "application/vnd.cncf.helm.config.v1+json"),
		static.NewLayer(gzipped(tarOf("app/Chart.yaml=1")), "application/vnd.cncf.helm.chart.content.v1.tar+gzip"),
		static.NewLayer([]byte("signature"), "application/vnd.cncf.helm.chart.provenance.v1.prov")))
	for title, test := range map[string]struct {
		image remote.Taggable
		want  string
	}{
		"layers": {imageWith(nil, tarOf("a=1", "b=1", "d/c=1", "e/f=1"), tarOf("a=2", ".wh.b=", "d/new=2", "d/.wh..wh..opq=", "g->/a")), "a=2 d/new=2 e/f=1 g=2"},
		"catalog": {
			imageWith(map[string]string{ConfigsLabel: "/configs"}, tarOf("bin/opm=x", "bin/sh->/bin/none", "configs/p/c.json=1", "configs2/x=1")),
			"p/c.json=1",
		},
		"index": {mutate.AppendManifests(empty.Index, platform("arm64"), platform("amd64")), "a=amd64"},
		"chart": {chart, "app/Chart.yaml=1"},
	} {
		t.Run(title, func(t *testing.T) {
			files, err := newFetcher(t, Options{}).Open(t.Context(), publish(t, test.image, nil))
			check(t, err)
			if got := listing(t, files); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestImageIsCachedByDigest(t *testing.T) {
	var requests, pulls atomic.Int32
	image := imageWith(map[string]string{"label": "kept"}, tarOf("a=1"))
	ref := publish(t, image, func(_ http.ResponseWriter, r *http.Request) bool {
		requests.Add(1)
		if r.Method == http.MethodGet && r.URL.Path != "/v2/" {
			pulls.Add(1)
		}
		return false
	})
	f := newFetcher(t, Options{})
	digest := must(f.Image(t.Context(), ref)).Digest
	if want := must(image.Digest()).String(); digest != want {
		t.Errorf("digest %s, want %s", digest, want)
	}
	pulls.Store(0)
	if files := must(f.Image(t.Context(), ref)); pulls.Load() != 0 || files.Labels["label"] != "kept" {
		t.Errorf("by tag: %d pulls, labels %v", pulls.Load(), files.Labels)
	}
	requests.Store(0)
	if must(f.Image(t.Context(), ref+"@"+digest)); requests.Load() != 0 {
		t.Errorf("by digest: %d requests", requests.Load())
	}
}

func TestChangedLayerIsRefused(t *testing.T) {
	image := imageWith(nil, tarOf("a=1"))
	layer := must(image.Manifest()).Layers[0].Digest.String()
	changed := gzipped(tarOf("a=1"))
	changed[4]++ // the time in the header: still a sound archive, of the same size
	ref := publish(t, image, func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, layer) && must(w.Write(changed)) > 0
	})
	if _, err := newFetcher(t, Options{}).Image(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %v, want a wrong checksum", err)
	}
}

func TestAnIndexCannotBeGivenAnotherImage(t *testing.T) {
	listed, other := imageWith(nil, tarOf("a=1")), imageWith(nil, tarOf("a=2"))
	digest := must(listed.Digest()).String()
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: listed}, mutate.IndexAddendum{Add: other})
	ref := publish(t, index, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, digest) {
			return false
		}
		w.Header().Set("Content-Type", string(types.DockerManifestSchema1Signed))
		w.Header().Set("Docker-Content-Digest", digest)
		return must(w.Write(must(other.RawManifest()))) > 0
	})
	if _, err := newFetcher(t, Options{}).Image(t.Context(), ref); !errors.As(err, new(*ChecksumError)) {
		t.Errorf("got %v, want a wrong checksum", err)
	}
}

func TestATagPassesOverOnlyAMirrorThatLacksIt(t *testing.T) {
	image := imageWith(nil, tarOf("a=1"))
	tagged := publish(t, image, nil)
	host, _, _ := strings.Cut(tagged, "/")
	for status, passes := range map[int]bool{http.StatusNotFound: true, http.StatusServiceUnavailable: false} {
		mirror := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Retry-After", "0"); r.URL.Path != "/v2/" {
				w.WriteHeader(status)
			}
		})
		f := newFetcher(t, Options{Mirrors: must(ParseMirrors([]string{host + "=" + mirror}))})
		if _, err := f.Image(t.Context(), tagged); (err == nil) != passes {
			t.Errorf("by tag, past a mirror that answers %d: %v", status, err)
		}
		must(f.Image(t.Context(), Pinned(tagged, must(image.Digest()).String())))
	}
}

func TestThrottledPullIsRetried(t *testing.T) {
	var refusals atomic.Int32
	ref := publish(t, imageWith(nil, tarOf("a=1")), func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/blobs/") || refusals.Add(1) > 2 {
			return false
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	var said bytes.Buffer
	must(newFetcher(t, Options{Progress: func(m string) { said.WriteString(m) }}).Image(t.Context(), ref))
	if got := strings.Count(said.String(), "429 Too Many Requests; trying again in 0s"); got != 2 {
		t.Errorf("progress was %q", said.String())
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "": time.Second, "-1": time.Second, "Mon, 02 Jan 2006 15:04:05 GMT": 0} {
		if got := retryAfter(header, time.Second); got != want {
			t.Errorf("%q: got %s, want %s", header, got, want)
		}
	}
}

func TestDockerCredentials(t *testing.T) {
	ref := publish(t, imageWith(nil, tarOf("a=1")), func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "ada" && password == "pw" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	host, _, _ := strings.Cut(ref, "/")
	if _, err := newFetcher(t, Options{}).Image(t.Context(), ref); err == nil || !strings.Contains(err.Error(), "docker login "+host) {
		t.Errorf("without credentials: %v", err)
	}
	config := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ada:pw")))
	t.Setenv("DOCKER_CONFIG", filepath.Dir(saved(t, "config.json", []byte(config))))
	_, err := newFetcher(t, Options{Keychain: authn.DefaultKeychain}).Image(t.Context(), ref)
	check(t, err)
}

func TestDownload(t *testing.T) {
	archive := gzipped(tarOf("top/keep/a=1", "top/drop=2"))
	var requests atomic.Int32
	base := "http://" + serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path != "/a.tgz" {
			http.NotFound(w, r)
			return
		}
		must(w.Write(archive))
	})
	f := newFetcher(t, Options{})
	for _, d := range []Download{
		{URL: base + "/a.tgz", Only: "top/keep", SHA256: fmt.Sprintf("%X", sha256.Sum256(archive))},
		{URL: base + "/a.tgz", Only: "top/keep", Immutable: true},
	} {
		requests.Store(0)
		must(f.Download(t.Context(), d))
		if got := listing(t, must(f.Download(t.Context(), d))); got != "a=1" || requests.Load() != 1 {
			t.Errorf("%+v: got %q in %d requests", d, got, requests.Load())
		}
	}
	if got := listing(t, must(f.Open(t.Context(), base+"/a.tgz")).Inner()); got != "drop=2 keep/a=1" {
		t.Errorf("unwrapped: got %q", got)
	}
	if _, err := f.Download(t.Context(), Download{URL: base + "/a.tgz", SHA256: "00"}); !errors.As(err, new(*ChecksumError)) {
		t.Errorf("wrong checksum: got %v", err)
	}
	_, err := f.Open(t.Context(), strings.Replace(base, "//", "//ada:hidden@", 1)+"/gone?token=hidden")
	if !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "hidden") {
		t.Errorf("missing file: got %v", err)
	}
}

func TestAChecksumIsOfTheStoredBytes(t *testing.T) {
	archive := gzipped(tarOf("a=1"))
	base := "http://" + serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		must(w.Write(archive))
	})
	files := must(newFetcher(t, Options{}).Download(t.Context(), Download{URL: base + "/a.tgz", SHA256: fmt.Sprintf("%x", sha256.Sum256(archive))}))
	if got := listing(t, files); got != "a=1" {
		t.Errorf("got %q", got)
	}
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "got:", r.Header.Get("Authorization"), strings.Contains(r.Referer(), "pw"))
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); ok {
			http.Redirect(w, r, "http://"+other, http.StatusFound)
		}
	})
	files := must(newFetcher(t, Options{}).Open(t.Context(), "http://ada:pw@"+own+"/a?token=pw"))
	if got := string(must(files.Bytes())); got != "got:false" {
		t.Errorf("the other server saw %q", got)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// The transport here is a mock: no request leaves the process.
func TestPlainHTTPIsOnlyForLocalhost(t *testing.T) {
	f := newFetcher(t, Options{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Scheme != "https" {
			t.Errorf("%s was requested", r.URL)
		}
		return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"http://files.test/a"}}, Body: http.NoBody}, nil
	})})
	for _, location := range []string{"http://files.test/a", "https://files.test/redirects"} {
		if _, err := f.Open(t.Context(), location); !errors.Is(err, ErrPlainHTTP) {
			t.Errorf("%s: got %v", location, err)
		}
	}
}
