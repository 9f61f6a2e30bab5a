package mirror

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/davit-k8s/davit/internal/source"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is a registry that counts its traffic, and can be made to refuse after some.
type server struct {
	host              string
	blobReads, writes atomic.Int64
	// allowed is how many more blob reads and writes succeed.
	allowed atomic.Int64
}

func newServer(t *testing.T, referrersAPI bool) *server {
	s, handler := &server{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithReferrersSupport(referrersAPI))
	s.allowed.Store(1 << 30)
	running := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counter := &s.writes
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			counter = &s.blobReads
		} else if r.Method == http.MethodGet || r.Method == http.MethodHead {
			handler.ServeHTTP(w, r)
			return
		}
		if s.allowed.Add(-1) < 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		counter.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(running.Close)
	s.host = running.Listener.Addr().String()
	return s
}

func options(t *testing.T) fetch.Options {
	return fetch.Options{CacheDir: t.TempDir(), Keychain: authn.NewMultiKeychain()}
}

func quiet() *Progress { return &Progress{Finished: func(Artifact, bool) {}} }

// published is an index of three images with two layers each, signed in both forms.
func published(t *testing.T, from *server) (image string, cargo *Cargo) {
	image = from.host + "/team/app:v1"
	check(t, remote.WriteIndex(must(name.ParseReference(image)), must(random.Index(2000, 2, 3))))
	signer := testkit.NewSigner(t)
	signer.SignTag(image)
	signer.SignBundle(image)
	selection := NewSelection(&source.Loader{}, options(t))
	selection.AddImages(image)
	cargo = must(selection.Gather(t.Context()))
	t.Cleanup(cargo.Close)
	return image, cargo
}

func TestACopyKeepsDigestsAndSignaturesAndResumes(t *testing.T) {
	for _, referrersAPI := range []bool{true, false} {
		from, to := newServer(t, referrersAPI), newServer(t, !referrersAPI)
		image, cargo := published(t, from)
		r := &Registry{Prefix: to.host + "/mirror", Fetcher: fetch.New(options(t))}
		target := must(name.NewTag(r.Reference(cargo.Artifacts[0])))

		to.allowed.Store(15)
		if err := r.Load(t.Context(), cargo, quiet()); err == nil || !strings.Contains(err.Error(), "docker login") {
			t.Fatalf("a refused write: %v", err)
		}
		if _, err := remote.Head(target); !fetch.IsMissing(err) {
			t.Fatalf("the tag of an unfinished image: %v", err)
		}
		to.allowed.Store(1 << 30)
		rest := quiet()
		check(t, r.Load(t.Context(), cargo, rest))
		if rest.Bytes.Load() == 0 || rest.Bytes.Load() > cargo.Size()-4000 {
			t.Errorf("the second run copied %d of %d bytes", rest.Bytes.Load(), cargo.Size())
		}
		copied := must(remote.Index(target))
		check(t, validate.Index(copied))
		digest := must(remote.Head(must(name.ParseReference(image)))).Digest
		if referrers := must(must(remote.Referrers(target.Digest(digest.String()))).IndexManifest()); must(copied.Digest()) != digest || len(referrers.Manifests) != 1 {
			t.Errorf("the copy is %s with %d referrers, want %s with 1", must(copied.Digest()), len(referrers.Manifests), digest)
		}

		// A signature that is made at the mirror stays, and one that is made later at the source joins it.
		testkit.NewSigner(t).SignTag(target.String())
		to.writes.Store(0)
		if check(t, r.Load(t.Context(), cargo, quiet())); to.writes.Load() != 0 {
			t.Errorf("%d writes where all is there", to.writes.Load())
		}
		testkit.NewSigner(t).SignTag(image)
		again := NewSelection(&source.Loader{}, options(t))
		again.AddImages(image)
		cargo = must(again.Gather(t.Context()))
		t.Cleanup(cargo.Close)
		check(t, r.Load(t.Context(), cargo, quiet()))
		if layers := must(must(remote.Image(target.Tag(fetch.AttachedTag(digest.String(), "sig")))).Manifest()).Layers; len(layers) != 3 {
			t.Errorf("%d signatures, want 3", len(layers))
		}
	}
}

func TestAnArchiveIsTheSameHoweverItsMakingWasInterrupted(t *testing.T) {
	from, dir := newServer(t, true), t.TempDir()
	_, cargo := published(t, from)
	write := func(file string) (data []byte, reads int64) {
		from.blobReads.Store(0)
		check(t, cargo.WriteArchive(t.Context(), filepath.Join(dir, file), quiet()))
		return must(os.ReadFile(filepath.Join(dir, file))), from.blobReads.Load()
	}
	whole, all := write("whole.tar")
	if again, reads := write("whole.tar"); reads != 0 || !bytes.Equal(again, whole) {
		t.Errorf("over a whole archive: %d reads", reads)
	}

	from.allowed.Store(4)
	if err := cargo.WriteArchive(t.Context(), filepath.Join(dir, "failed.tar"), quiet()); err == nil {
		t.Fatal("a refused read went unnoticed")
	}
	from.allowed.Store(1 << 30)
	if resumed, reads := write("failed.tar"); reads != all-4 || !bytes.Equal(resumed, whole) {
		t.Errorf("after 4 blobs: %d reads of %d", reads, all)
	}

	damaged := slices.Clone(whole)
	damaged[600] ^= 1
	partials := [][]byte{damaged}
	for cut := 0; cut < len(whole); cut += 3333 {
		partials = append(partials, whole[:cut])
	}
	for _, partial := range partials {
		check(t, os.WriteFile(filepath.Join(dir, "killed.tar.partial"), partial, 0o600))
		if resumed, _ := write("killed.tar"); !bytes.Equal(resumed, whole) {
			t.Errorf("from %d bytes, the archive differs", len(partial))
		}
		check(t, os.Remove(filepath.Join(dir, "killed.tar")))
	}
}

func TestABadArchiveIsNamedAndTagsNothing(t *testing.T) {
	from, to, file := newServer(t, true), newServer(t, true), filepath.Join(t.TempDir(), "a.tar")
	_, cargo := published(t, from)
	check(t, cargo.WriteArchive(t.Context(), file, quiet()))
	whole, r := must(os.ReadFile(file)), &Registry{Prefix: to.host, Fetcher: fetch.New(options(t))}
	flipped := slices.Clone(whole)
	flipped[600] ^= 1
	for want, data := range map[string][]byte{
		"does not match its digest": flipped,
		"cut short":                 whole[:len(whole)-2000],
		"not made by davit mirror":  []byte("notes"),
		"davit.dev/v9alpha1":        bytes.Replace(whole, []byte(apiVersion), []byte("davit.dev/v9alpha1"), 1),
		"names is not valid":        bytes.ReplaceAll(whole, []byte("/team/"), []byte("/../x/")),
	} {
		check(t, os.WriteFile(file, data, 0o600))
		opened, err := OpenArchive(t.Context(), file)
		if err == nil {
			err = r.Load(t.Context(), opened, quiet())
			opened.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
	if _, err := remote.Head(must(name.NewTag(r.Reference(cargo.Artifacts[0])))); !fetch.IsMissing(err) {
		t.Errorf("the tag: %v", err)
	}
	check(t, os.WriteFile(file, []byte("notes"), 0o600))
	if err := cargo.WriteArchive(t.Context(), file, quiet()); err == nil || string(must(os.ReadFile(file))) != "notes" {
		t.Errorf("over another file: %v", err)
	}
}

func TestTheFirstVersionOfEachFormatIsStillRead(t *testing.T) {
	cargo := must(OpenArchive(t.Context(), "testdata/v1alpha1/archive.tar"))
	defer cargo.Close()
	r, out := &Registry{Prefix: testkit.Registry(t), Fetcher: fetch.New(options(t))}, t.TempDir()
	check(t, r.Load(t.Context(), cargo, quiet()))
	check(t, os.WriteFile(filepath.Join(out, SettingsFile), must(os.ReadFile("testdata/v1alpha1/settings.yaml")), 0o600))
	settings := must(LoadSettings(must(r.WriteFiles(cargo, out, Settings{}))[0]))
	if got := settings.Mirrors.Image("quay.io/acme/earlier:v1"); got != "registry.example.com/mirror/quay.io/acme/earlier:v1" || len(settings.ImagePullSecrets) != 1 {
		t.Errorf("what an earlier run mirrored is at %s, with the secrets %q", got, settings.ImagePullSecrets)
	}
	last := cargo.Artifacts[len(cargo.Artifacts)-1]
	files := must(r.Fetcher.Image(t.Context(), settings.Mirrors.Image(last.Name())))
	if names := must(must(catalog.Open(files.FS, catalog.Options{})).Names(t.Context())); !slices.Equal(names, []string{"ledger"}) {
		t.Errorf("the catalog has %q", names)
	}
}

func TestIndexesThatMultiplyAreRefused(t *testing.T) {
	from := newServer(t, true)
	ref := must(name.NewTag(from.host + "/app:v1"))
	image := must(random.Image(10, 1))
	check(t, remote.Write(ref, image))
	below := *must(remote.Head(ref))
	for range 7 {
		index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: slices.Repeat([]v1.Descriptor{below}, 20)}
		check(t, remote.Put(ref, rawManifest{must(json.Marshal(index)), types.OCIImageIndex}))
		below = *must(remote.Head(ref))
	}
	selection := NewSelection(&source.Loader{}, options(t))
	selection.AddImages(ref.String())
	if _, err := selection.Gather(t.Context()); err == nil || !strings.Contains(err.Error(), "limit of 1000 manifests") {
		t.Errorf("error = %v", err)
	}
}
