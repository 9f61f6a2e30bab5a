package fetch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/klauspost/compress/zstd"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFetcher(t testing.TB, options Options) *Fetcher {
	options.CacheDir = t.TempDir()
	if options.Keychain == nil {
		options.Keychain = authn.NewMultiKeychain()
	}
	return New(options)
}

// tarOf takes entries as "NAME=CONTENT", "NAME->TARGET" or, for a hard link, "NAME>>TARGET".
func tarOf(entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		header := &tar.Header{Name: name, Size: int64(len(content))}
		for arrow, kind := range map[string]byte{"->": tar.TypeSymlink, ">>": tar.TypeLink} {
			if name, target, ok := strings.Cut(entry, arrow); ok {
				header = &tar.Header{Name: name, Linkname: target, Typeflag: kind}
			}
		}
		must(0, w.WriteHeader(header))
		must(w.Write([]byte(content)))
	}
	must(0, w.Close())
	return out.Bytes()
}

func zipOf(entries ...string) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		must(must(w.Create(name)).Write([]byte(content)))
	}
	must(0, w.Close())
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(w.Write(data))
	must(0, w.Close())
	return out.Bytes()
}

func saved(t testing.TB, name string, data []byte) string {
	name = filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(name, data, 0o600))
	return name
}

// listing gives every file as NAME=CONTENT.
func listing(t testing.TB, files *Files) string {
	t.Helper()
	var all []string
	check(t, fs.WalkDir(files.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all = append(all, name+"="+string(must(fs.ReadFile(files.FS, name))))
		}
		return err
	}))
	return strings.Join(all, " ")
}

func TestArchives(t *testing.T) {
	plain := tarOf("./a=1", "d/e/b=2")
	for name, test := range map[string]struct {
		data          []byte
		want, wantErr string
	}{
		"tar":                {data: plain, want: "a=1 d/e/b=2"},
		"tar.gz":             {data: gzipped(plain), want: "a=1 d/e/b=2"},
		"tar.zst":            {data: must(zstd.NewWriter(nil)).EncodeAll(plain, nil), want: "a=1 d/e/b=2"},
		"zip":                {data: zipOf("d/", "a=1", `d\e\b=2`), want: "a=1 d/e/b=2"},
		"compressed file":    {data: gzipped([]byte("text")), want: "input=text"},
		"absolute name":      {data: tarOf("/etc/a=1"), want: "etc/a=1"},
		"last entry wins":    {data: tarOf("a=1", "a=2"), want: "a=2"},
		"links inside":       {data: tarOf("d/a=1", "b->c", "c->d/a", "e->d", "f>>d/a"), want: "b=1 c=1 d/a=1 e/a=1 f=1"},
		"links to nothing":   {data: tarOf("d/a=1", "b->c", "c->b", "d/up->..", "d/self->.", "e->none"), want: "d/a=1"},
		"name outside":       {data: tarOf("d/../../a=1"), wantErr: "leads outside"},
		"zip name outside":   {data: zipOf(`..\a=1`), wantErr: "leads outside"},
		"link outside":       {data: tarOf("d/a->../../secret"), wantErr: "leads outside"},
		"absolute link":      {data: tarOf("a->/secret"), wantErr: "leads outside"},
		"hard link outside":  {data: tarOf("a>>../secret"), wantErr: "leads outside"},
		"cut short":          {data: gzipped(plain)[:60], wantErr: "cut short"},
		"very long name":     {data: tarOf(strings.Repeat("d/", 600) + "a=1"), wantErr: "contains a path of more than"},
		"file and folder as": {data: tarOf("a=1", "a/b=2"), want: "a/b=2"},
	} {
		t.Run(name, func(t *testing.T) {
			files, err := newFetcher(t, Options{}).Open(t.Context(), saved(t, "input", test.data))
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Fatalf("got error %v, want %q", err, test.wantErr)
				}
				return
			}
			check(t, err)
			if got := listing(t, files); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			first, _, _ := strings.Cut(test.want, "=")
			check(t, fstest.TestFS(files.FS, first))
		})
	}
}

func TestLimits(t *testing.T) {
	big := "a=" + strings.Repeat("0", 2*mib)
	limits := Limits{Download: mib, Stream: mib, Unpacked: mib, Expansion: 500, Files: 3}
	for name, data := range map[string][]byte{
		"expansion of a tar":  gzipped(tarOf(big)),
		"expansion of a zip":  zipOf(big),
		"expansion of a file": gzipped([]byte(big)),
		"number of files":     tarOf("a=", "b=", "c=", "d="),
		"files through links": tarOf("d/a=", "d/b=", "e->d"),
		"size of an archive":  tarOf(big),
		"size of a stream":    []byte(big),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFetcher(t, Options{Limits: limits, Stdin: bytes.NewReader(data)})
			if _, err := f.Open(t.Context(), "-"); !errors.As(err, new(*LimitError)) {
				t.Fatalf("got %v, want a LimitError", err)
			}
			if left := listing(t, &Files{FS: os.DirFS(f.CacheDir())}); left != "" {
				t.Errorf("the cache still holds %.80s", left)
			}
		})
	}
}

func TestPlainFilesStayOutOfTheCache(t *testing.T) {
	f := newFetcher(t, Options{Stdin: strings.NewReader("secret")})
	file := saved(t, "é a.yaml", []byte("secret"))
	check(t, os.WriteFile(file+".neighbour", nil, 0o600))
	for location, want := range map[string]string{"-": "stdin=secret", file: "é a.yaml=secret"} {
		must(f.Open(t.Context(), location)) // A second reading gives the same.
		files := must(f.Open(t.Context(), location))
		if got := listing(t, files); got != want || string(must(files.Bytes())) != "secret" || files.Digest == "" {
			t.Errorf("%s: got %q with digest %q, want %q", location, got, files.Digest, want)
		}
	}
	if entries := must(os.ReadDir(f.CacheDir())); len(entries) > 0 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestDirectoryLinksCannotEscape(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Symlink(saved(t, "outside", []byte("secret")), filepath.Join(dir, "link")))
	files := must(newFetcher(t, Options{}).Open(t.Context(), dir))
	if data, err := fs.ReadFile(files.FS, "link"); err == nil {
		t.Errorf("read %q through a link", data)
	}
}

func TestDamagedCacheIsReplaced(t *testing.T) {
	f, archive := newFetcher(t, Options{}), saved(t, "a.tar", tarOf("a=content"))
	key := Download{}.cacheKey(must(f.Open(t.Context(), archive)).Digest)
	whole := must(os.ReadFile(f.packPath(key)))
	for name, damaged := range map[string][]byte{
		"changed": bytes.Replace(whole, []byte("content"), []byte("CONTENT"), 1),
		"cut":     whole[:len(whole)/2],
		"empty":   nil,
	} {
		check(t, os.WriteFile(f.packPath(key), damaged, 0o600))
		if got := listing(t, must(f.Open(t.Context(), archive))); got != "a=content" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestFetchersShareACache(t *testing.T) {
	cache, archive := t.TempDir(), saved(t, "a.tar", tarOf("a="+strings.Repeat("x", mib)))
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			files, err := New(Options{CacheDir: cache}).Open(t.Context(), archive)
			if err != nil || len(must(fs.ReadFile(files.FS, "a"))) != mib {
				t.Errorf("got a short file, or %v", err)
			}
		})
	}
	running.Wait()
}

func TestKindOf(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("here", 0o700))
	want := map[string]Kind{
		"-": Stdin, "here": Path, "./gone": Path, "/gone": Path, "gone/deeper": Path, "gone.yaml": Path, "v1.2/app.yaml": Path,
		"https://example.com/a": URL, "oci://example.com/a": Image, "example.com/a/b": Image, "localhost/a": Image,
		"localhost:5000/a": Image, "team/bundle:v1": Image, "etcd": Name, "my.operator": Name,
	}
	for _, location := range slices.Sorted(maps.Keys(want)) {
		if got := KindOf(location); got != want[location] {
			t.Errorf("%s is a %s, want %s", location, got, want[location])
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(tarOf("d/a=1", "b->d", "c>>d/a"))
	f.Add(gzipped(tarOf("a=1")))
	f.Add(zipOf("d/a=1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		limits := Limits{Download: mib, Stream: mib, Unpacked: mib, Expansion: 1, Files: 100}
		if files, err := newFetcher(t, Options{Limits: limits, Stdin: bytes.NewReader(data)}).Open(t.Context(), "-"); err == nil {
			listing(t, files)
		}
	})
}
