package testkit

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
	"path"
	"testing"
	"testing/fstest"
)

// IstioReleases serves the manifests folder of Istio 1.30.3 as a release of each
// version. The server's URL is for DAVIT_ISTIO_RELEASES.
func IstioReleases(t testing.TB, manifests string, versions ...string) *httptest.Server {
	t.Helper()
	site, source := fstest.MapFS{}, os.DirFS(manifests)
	for _, version := range versions {
		files := fstest.MapFS{}
		err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(source, name)
			files[path.Join("istio-"+version, "manifests", name)] = &fstest.MapFile{Data: bytes.ReplaceAll(data, []byte("1.30.3"), []byte(version))}
			return err
		})
		var packed bytes.Buffer
		compressor := gzip.NewWriter(&packed)
		archive := tar.NewWriter(compressor)
		if err := errors.Join(err, archive.AddFS(files), archive.Close(), compressor.Close()); err != nil {
			t.Fatal(err)
		}
		name := fmt.Sprintf("%s/istio-%[1]s-linux-amd64.tar.gz", version)
		site[name] = &fstest.MapFile{Data: packed.Bytes()}
		site[name+".sha256"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%x\n", sha256.Sum256(packed.Bytes()))}
	}
	server := httptest.NewServer(http.FileServerFS(site))
	t.Cleanup(server.Close)
	return server
}
