package catalogs_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/davit-k8s/davit/internal/release/relocate"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/catalog/build"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

// world is a store, and a registry that can be told to misbehave.
type world struct {
	*testing.T
	*catalogs.Store
	host    string
	fetcher *fetch.Fetcher

	blobs, polls, throttle atomic.Int64
	private                atomic.Bool
}

func newWorld(t *testing.T) *world {
	w, images := &world{T: t}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case w.throttle.Add(-1) >= 0:
			out.Header().Set("Retry-After", "0")
			out.WriteHeader(http.StatusTooManyRequests)
			return
		case w.private.Load() && password != "right":
			out.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			out.WriteHeader(http.StatusUnauthorized)
			return
		case r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"):
			w.blobs.Add(1)
		case r.Method == http.MethodHead:
			w.polls.Add(1)
		}
		images.ServeHTTP(out, r)
	}))
	t.Cleanup(server.Close)
	w.host = server.Listener.Addr().String()
	w.fetcher = fetch.New(fetch.Options{CacheDir: t.TempDir(), Keychain: authn.NewMultiKeychain(), Mirrors: relocate.Mirrors{{Source: "localhost:1", Target: w.host}}})
	w.Store = catalogs.New(w.fetcher)
	t.Cleanup(w.Close)
	return w
}

// publish pushes some of the example catalog, and returns its image by digest.
func (w *world) publish(path string) string {
	from, err := catalog.Open(os.DirFS("../../../examples/catalog"), catalog.Options{Path: path})
	if err != nil {
		w.Fatal(err)
	}
	result, err := build.Build(w.Context(), from, build.Options{Out: w.TempDir(), Push: w.host + "/catalog:latest", Pusher: w.fetcher})
	if err != nil {
		w.Fatal(err)
	}
	return result.Image
}

func (w *world) await(key catalogs.Key, wanted func(*catalogs.Catalog) bool) (c *catalogs.Catalog) {
	w.Helper()
	testkit.Eventually(w, func() error {
		if c = w.Get(key); !wanted(c) {
			return fmt.Errorf("%s is %s: %w", key, c.State, c.Err)
		}
		return nil
	})
	return c
}

func image(reference string) catalogs.Spec {
	return catalogs.Spec{Source: catalogs.Source{Image: reference}}
}

func ready(c *catalogs.Catalog) bool  { return c.State == catalogs.Ready && c.Err == nil }
func failed(c *catalogs.Catalog) bool { return c.State == catalogs.Failed }

func TestAnImageIsPulledOnceAndPolledByDigest(t *testing.T) {
	w := newWorld(t)
	if first, again := w.publish("ledger"), w.publish("ledger"); first != again {
		t.Errorf("the same bundles gave %s, then %s", first, again)
	}
	w.throttle.Store(12)
	one, two, spec := catalogs.Key{Namespace: "a", Name: "one"}, catalogs.Key{Name: "two"}, image(w.host+"/catalog:latest")
	spec.Poll = 10 * time.Millisecond
	w.Set(one, spec)
	w.Set(two, spec)
	before := w.await(one, ready)
	w.await(two, ready)
	polls := w.polls.Load()
	w.await(one, func(c *catalogs.Catalog) bool { return w.polls.Load() > polls+6 && c.Polled.After(before.Polled) })
	if blobs := w.blobs.Load(); blobs != 2 || w.Get(one).Content != before.Content {
		t.Errorf("%d blobs were pulled, want one configuration and one layer, and the same content", blobs)
	}

	pinned := w.publish(".")
	good := w.await(one, func(c *catalogs.Catalog) bool { return c.Content.Name() == pinned })
	broken, err := fetch.NewImage{
		Files: fstest.MapFS{"catalog.yaml": {Data: []byte("schema: [olm.package")}}, Folder: "configs",
		Config: v1.Config{Labels: map[string]string{fetch.ConfigsLabel: "/configs"}},
	}.Build()
	if err == nil {
		_, err = w.fetcher.Push(t.Context(), spec.Image, broken)
	}
	if err != nil {
		t.Fatal(err)
	}
	after := w.await(one, func(c *catalogs.Catalog) bool { return c.Err != nil })
	if _, err := after.Package(t.Context(), "bookshop"); err != nil || !after.Healthy() || after.Content != good.Content {
		t.Errorf("a broken push cost the last good content: %v", err)
	}
}

func TestWhatOneTenantPulledIsNotServedToAnother(t *testing.T) {
	w := newWorld(t)
	spec := image(w.publish("ledger"))
	w.private.Store(true)
	login := func(password string) fetch.Login {
		return fetch.Login{Scope: w.host, Config: authn.AuthConfig{Username: "user", Password: password}}
	}
	owner, other := catalogs.Key{Namespace: "owner", Name: "c"}, catalogs.Key{Namespace: "other", Name: "c"}
	spec.Logins = []fetch.Login{login("stale"), login("right")}
	w.Set(owner, spec)
	c := w.await(owner, ready)
	p, err := c.Package(t.Context(), "ledger")
	if err != nil {
		t.Fatal(err)
	}
	if b, digest, err := c.Bundle(t.Context(), p.Latest()); err != nil || b.Version != "1.0.0" || !strings.HasSuffix(p.Latest().Image, digest) {
		t.Fatalf("the owner's bundle: %s, %v", digest, err)
	}

	spec.Logins = []fetch.Login{login("stale")}
	w.Set(other, spec)
	if c := w.await(other, failed); c.Content != nil {
		t.Error("the other tenant has the catalog")
	}
	if _, err := w.fetcher.ForTenant(nil).Image(t.Context(), p.Latest().Image); err == nil {
		t.Error("a tenant with no login has the bundle")
	}
	spec.Logins = []fetch.Login{login("right")}
	w.Set(other, spec)
	w.await(other, ready)
}

func TestADeadCatalogFailsAloneAndAMirrorComesFirst(t *testing.T) {
	w := newWorld(t)
	w.publish("ledger")
	dead, mirrored, urgent := catalogs.Key{Namespace: "team", Name: "z"}, catalogs.Key{Namespace: "olm", Name: "a"}, catalogs.Key{Namespace: "olm", Name: "b"}
	w.Set(dead, image(w.host+"/missing:latest"))
	w.Set(catalogs.Key{Namespace: "elsewhere", Name: "x"}, image(w.host+"/missing:latest"))
	spec := image("localhost:1/catalog:latest")
	w.Set(mirrored, spec)
	spec.Priority = 1
	w.Set(urgent, spec)
	w.await(dead, failed)
	w.await(mirrored, ready)
	var order []string
	for _, c := range w.Visible("team", "olm") {
		order = append(order, c.Name())
	}
	if got := strings.Join(order, " "); got != "olm/b team/z olm/a" {
		t.Errorf("visible: %s", got)
	}
}
