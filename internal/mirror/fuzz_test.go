package mirror

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// FuzzArchiveContents checks that no listing names a place outside the mirror's prefix.
func FuzzArchiveContents(f *testing.F) {
	head := `{"apiVersion": "` + apiVersion + `", "kind": "` + archiveKind + `", "artifacts": `
	f.Add(head + `[]}`)
	f.Add(head + `[{"path": "../a", "tag": "1"}]}`)
	f.Add(head + `[{"path": "a/b", "tag": "1", "digest": "sha256:00"}]}`)
	file := filepath.Join(f.TempDir(), "a.tar")
	f.Fuzz(func(t *testing.T, listing string) {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		err := w.WriteHeader(&tar.Header{Name: contentsFile, Size: int64(len(listing))})
		_, writeErr := w.Write([]byte(listing))
		if err := errors.Join(err, writeErr, w.Close(), os.WriteFile(file, archive.Bytes(), 0o600)); err != nil {
			t.Fatal(err)
		}
		cargo, err := OpenArchive(t.Context(), file)
		if err != nil {
			return
		}
		defer cargo.Close()
		for _, a := range cargo.Artifacts {
			if !fs.ValidPath(a.Path) {
				t.Errorf("%q was accepted", a.Path)
			}
		}
	})
}
