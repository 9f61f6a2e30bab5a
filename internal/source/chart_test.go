package source

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/source/fetch"
)

func TestHelmignoreIsForAChartsSourceAlone(t *testing.T) {
	account := func(name string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: " + name + "}}")}
	}
	files := fstest.MapFS{
		"app/Chart.yaml":                     {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		"app/.helmignore":                    {Data: []byte("extra.yaml\nLICENSE\n")},
		"app/templates/own.yaml":             account("own"),
		"app/charts/db/Chart.yaml":           {Data: []byte("{apiVersion: v2, name: db, version: 1.0.0}")},
		"app/charts/db/templates/extra.yaml": account("extra"),
	}
	var packed bytes.Buffer
	dir, archive := t.TempDir(), tar.NewWriter(&packed)
	folder, file := filepath.Join(dir, "app"), filepath.Join(dir, "app.tar")
	err := errors.Join(archive.AddFS(files), archive.Close(), os.WriteFile(file, packed.Bytes(), 0o600),
		os.CopyFS(dir, files), os.Symlink("../LICENSE", filepath.Join(folder, "LICENSE")))
	if err != nil {
		t.Fatal(err)
	}
	loader := &Loader{Fetcher: fetch.New(fetch.Options{CacheDir: t.TempDir()})}
	for location, want := range map[string]int{folder: 1, file + "//app": 1, file: 2} {
		result, err := loader.Load(t.Context(), Request{Source: location, Namespace: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		if got := len(result.Root().Components[0].Objects); got != want {
			t.Errorf("%s has %d objects, want %d", location, got, want)
		}
	}
}
