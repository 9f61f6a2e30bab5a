package charts

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/source/fetch"
)

const archivePath = "/1.29.6/istio-1.29.6-linux-amd64.tar.gz"

func releaseArchive(t *testing.T) []byte {
	t.Helper()
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressed)
	err := writer.AddFS(fstest.MapFS{
		"istio-1.29.6/bin/istioctl":                     {Data: []byte("not needed")},
		"istio-1.29.6/manifests/profiles/default.yaml":  {Data: []byte("spec: {}")},
		"istio-1.29.6/manifests/charts/base/Chart.yaml": {Data: []byte("version: 1.29.6")},
	})
	if err := errors.Join(err, writer.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

// site serves one release on loopback.
type site struct {
	checksum atomic.Value
	requests atomic.Int32
}

func serve(t *testing.T) (*site, Finder) {
	t.Helper()
	archive, s := releaseArchive(t), &site{}
	s.checksum.Store(fmt.Sprintf("%x istio-1.29.6-linux-amd64.tar.gz\n", sha256.Sum256(archive)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		switch r.URL.Path {
		case archivePath:
			_, _ = w.Write(archive)
		case archivePath + ".sha256":
			_, _ = fmt.Fprint(w, s.checksum.Load())
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return s, Finder{Fetcher: fetch.New(fetch.Options{CacheDir: t.TempDir()}), Mirror: server.URL}
}

func TestReleaseIsDownloadedOnce(t *testing.T) {
	s, finder := serve(t)
	for _, version := range []string{"1.29.6", "v1.29.6"} {
		set, err := finder.Find(t.Context(), "", version)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := fs.Stat(set.FS, "profiles/default.yaml"); err != nil || set.Version != "1.29.6" {
			t.Errorf("got version %s and %v", set.Version, err)
		}
	}
	if n := s.requests.Load(); n != 2 {
		t.Errorf("%d requests, want one for the checksum and one for the archive", n)
	}
}

func TestBadChecksumIsRefusedAndNotRemembered(t *testing.T) {
	for bad, want := range map[string]string{strings.Repeat("0", 64): "not the expected", "<html>": "not a SHA-256"} {
		s, finder := serve(t)
		good := s.checksum.Swap(bad)
		if _, err := finder.Find(t.Context(), "", "1.29.6"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		s.checksum.Store(good)
		if _, err := finder.Find(t.Context(), "", "1.29.6"); err != nil {
			t.Errorf("once the site is fixed: %v", err)
		}
	}
}

func TestFind(t *testing.T) {
	_, finder := serve(t)
	dir := t.TempDir()
	archive, source := filepath.Join(dir, "istio.tgz"), filepath.Join(dir, "checkout")
	err := errors.Join(os.WriteFile(archive, releaseArchive(t), 0o600), os.CopyFS(source, fstest.MapFS{
		"manifests/profiles/default.yaml":                                     {},
		"manifests/charts/base/Chart.yaml":                                    {Data: []byte("version: 1.0.0")},
		"manifests/charts/base/files/profile-compatibility-version-1.9.yaml":  {},
		"manifests/charts/base/files/profile-compatibility-version-1.27.yaml": {},
		"manifests/charts/base/files/profile-compatibility-version-1.28.yaml": {},
	}))
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ location, version, want string }{
		{archive, "", "1.29.6"},
		{finder.Mirror + archivePath, "", "1.29.6"},
		{source, "", "1.29.0-source"},
		{source + "/manifests", "1.29.4", "1.29.4"},
		{archive, "1.30.3", "the charts of Istio 1.29.6, not 1.30.3"},
		{source + "/manifests/charts", "", "does not contain Istio's charts"},
		{"", "", "there is no release " + DefaultVersion},
		{"", "1.29", "not a version of Istio"},
	} {
		set, err := finder.Find(t.Context(), tc.location, tc.version)
		if err == nil && set.Version != tc.want || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q, %q: got %+v and %v, want %s", tc.location, tc.version, set, err, tc.want)
		}
	}
}
