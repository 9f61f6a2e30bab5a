package catalog

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/testkit"
)

type cachedTree struct {
	t          *testing.T
	dir, cache string
}

func newCachedTree(t *testing.T) cachedTree {
	c := cachedTree{t, t.TempDir(), t.TempDir()}
	c.write(layout{}.bundle("a/1", "a", "1.0.0").bundle("a/2", "a", "2.0.0").bundle("b/1", "b", "1.0.0"))
	c.warm()
	return c
}

func (c cachedTree) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cachedTree) write(files layout) {
	for name, text := range files {
		c.check(os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o700))
		c.check(os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600))
	}
}

func (c cachedTree) open() (*files, *watchedFS) {
	fsys := &watchedFS{FS: os.DirFS(c.dir)}
	opened, err := Open(fsys, Options{Name: "test", CacheDir: c.cache})
	c.check(err)
	return opened.(*files), fsys
}

// read returns package a's shape, and where manifests had to be read to list the catalog.
func (c cachedTree) read() (text, read string) {
	opened, fsys := c.open()
	_, _, err := opened.Summaries(c.t.Context())
	c.check(err)
	return shape(packageOf(c.t, opened, "a")), fsys.manifestsRead()
}

// warm waits until the files are old enough to be cached.
func (c cachedTree) warm() {
	testkit.Eventually(c.t, func() error {
		if _, read := c.read(); read != "" {
			return os.ErrNotExist
		}
		return nil
	})
}

func (c cachedTree) indexFiles() []string {
	names, err := filepath.Glob(filepath.Join(c.cache, "*", "*"))
	c.check(err)
	return names
}

func TestCacheFollowsChanges(t *testing.T) {
	for name, change := range map[string]struct {
		do   func(cachedTree)
		want string
	}{
		"added":                    {func(c cachedTree) { c.write(layout{}.bundle("a/3", "a", "3.0.0")) }, wholeShape + " 3.0.0<2.0.0"},
		"removed":                  {func(c cachedTree) { c.check(os.RemoveAll(filepath.Join(c.dir, "a/2"))) }, "*stable: 1.0.0"},
		"a file added to a bundle": {func(c cachedTree) { c.write(layout{"a/2/manifests/broken.yaml": "{"}) }, "*stable: 1.0.0"},
		"ci.yaml":                  {func(c cachedTree) { c.write(layout{"a/ci.yaml": "updateGraph: replaces-mode"}) }, "*stable: 1.0.0 2.0.0"},
		"same size and time": {func(c cachedTree) {
			const name = "a/1/manifests/csv.yaml"
			before, err := os.Stat(filepath.Join(c.dir, name))
			c.check(err)
			c.write(layout{name: csvText("a", "1.0.1")})
			c.check(os.Chtimes(filepath.Join(c.dir, name), time.Time{}, before.ModTime()))
		}, "*stable: 1.0.1 2.0.0<1.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCachedTree(t)
			change.do(c)
			if got, read := c.read(); got != change.want || read != "a" {
				t.Errorf("got %s after reading %q, want %s", got, read, change.want)
			}
		})
	}
}

func TestFreshFilesAreNotCached(t *testing.T) {
	c := newCachedTree(t)
	c.check(os.RemoveAll(c.cache))
	info, err := os.Stat(filepath.Join(c.dir, "a/1/manifests/csv.yaml"))
	c.check(err)
	opened, _ := c.open()
	opened.now = func() time.Time { return changeTime(info) }
	if packageOf(t, opened, "a"); len(c.indexFiles()) > 0 {
		t.Error("an index was kept of a file that could still change unseen")
	}
}

func TestDamagedCacheIsMended(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"emptied":  func(string) string { return "" },
		"cut":      func(s string) string { return s[:len(s)-20] },
		"header":   func(s string) string { return strings.Replace(s, "2.0.0", "9.0.0", 1) },
		"fragment": func(s string) string { return strings.ReplaceAll(s, "a.v1.0.0", "a.v9.0.0") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCachedTree(t)
			for _, name := range c.indexFiles() {
				data, err := os.ReadFile(name)
				c.check(err)
				c.check(os.WriteFile(name, []byte(damage(string(data))), 0o600))
			}
			if got, read := c.read(); got != wholeShape || !strings.HasPrefix(read, "a") {
				t.Errorf("got %s after reading %q", got, read)
			}
			if _, read := c.read(); read != "" {
				t.Errorf("the next run read %q again", read)
			}
		})
	}
}

func TestCacheThatCannotBeWritten(t *testing.T) {
	c := newCachedTree(t)
	c.cache = filepath.Join(c.indexFiles()[0], "below-a-file")
	if got, _ := c.read(); got != wholeShape {
		t.Errorf("got %s", got)
	}
}

func TestReadersShareACache(t *testing.T) {
	c := newCachedTree(t)
	var readers sync.WaitGroup
	for range 8 {
		opened, _ := c.open()
		readers.Go(func() { _ = os.RemoveAll(c.cache) })
		for range 2 {
			readers.Go(func() {
				if p, err := opened.Package(t.Context(), "a"); err != nil || shape(p) != wholeShape {
					t.Errorf("got %+v, %v", p, err)
				}
			})
		}
	}
	readers.Wait()
}

func TestListingByPathSeesChangesAndStaysInside(t *testing.T) {
	c, outside := newCachedTree(t), newCachedTree(t)
	root, err := os.OpenRoot(c.dir)
	c.check(err)
	defer func() { _ = root.Close() }()
	expect := func(want string) {
		t.Helper()
		opened, err := Open(root.FS(), Options{Name: "test", Folder: c.dir, CacheDir: c.cache})
		c.check(err)
		if got := shape(packageOf(t, opened, "a")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	outside.write(layout{}.bundle("a/9", "a", "9.0.0"))
	c.check(os.Symlink(filepath.Join(outside.dir, "a/9"), filepath.Join(c.dir, "a/9")))
	expect(wholeShape)
	c.write(layout{}.bundle("a/3", "a", "3.0.0"))
	expect(wholeShape + " 3.0.0<2.0.0")
}
