// Package input_test gives davit files as people save them, files with mistakes,
// and files made to do harm. Each test ends by printing its count:
//
//	DAVIT_TEST_ALL=1 go test ./test/input -v | grep counted
package input_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/testcluster"
)

// childVariable makes the test binary be davit, under the caps that it lists.
const childVariable = "DAVIT_TEST_CAPS"

func TestMain(m *testing.M) {
	if caps, isChild := os.LookupEnv(childVariable); isChild {
		os.Exit(runCapped(caps))
	}
	os.Exit(testcluster.Main(isolated{m}))
}

// isolated keeps the user's own cache, clusters and logins out of the tests.
type isolated struct{ *testing.M }

func (i isolated) Run() int {
	home := must(os.MkdirTemp("", "davit-input-"))
	defer func() { _ = os.RemoveAll(home) }()
	for _, name := range []string{"DAVIT_CACHE_DIR", "DOCKER_CONFIG", "HELM_CONFIG_HOME", "KUBECONFIG"} {
		must(0, os.Setenv(name, filepath.Join(home, name)))
	}
	must(0, os.Setenv("DAVIT_DEFAULT_CATALOG", "none"))
	return i.M.Run()
}

// must is for setting up, which fails only if the machine does.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func everyCase() bool { return os.Getenv("DAVIT_TEST_ALL") != "" }

// files is content by path. Content that starts with an arrow is a link's target.
type files map[string]string

const arrow = "-> "

func (f files) with(more files) files {
	all := files{}
	maps.Copy(all, f)
	maps.Copy(all, more)
	return all
}

func (f files) under(folder string) files {
	moved := files{}
	for name, content := range f {
		moved[folder+"/"+name] = content
	}
	return moved
}

func (f files) write(dir string) string {
	for name, content := range f {
		name = filepath.Join(dir, name)
		must(0, os.MkdirAll(filepath.Dir(name), 0o750))
		if target, isLink := strings.CutPrefix(content, arrow); isLink {
			must(0, os.Symlink(target, name))
		} else {
			must(0, os.WriteFile(name, []byte(content), 0o600))
		}
	}
	return dir
}

type result struct {
	status      int
	stdout, log string
}

func (r result) all() string { return r.stdout + r.log }

// words splits a command line, in which @ at the start of a word stands for dir.
func words(line, dir string) []string {
	args := strings.Fields(line)
	for i, arg := range args {
		if name, inDir := strings.CutPrefix(arg, "@"); inDir {
			args[i] = filepath.Join(dir, name)
		}
	}
	return args
}

// davit runs a command line in this process. In what it prints, dir is an @ again.
func davit(t *testing.T, dir, line string) result {
	var out, log bytes.Buffer
	status := cli.Run(t.Context(), words(line, dir), cli.Streams{In: strings.NewReader(""), Out: &out, Err: &log})
	return result{status, strings.ReplaceAll(out.String(), dir, "@"), strings.ReplaceAll(log.String(), dir, "@")}
}

func (r result) want(t *testing.T, status int, texts ...string) result {
	t.Helper()
	if r.status != status {
		t.Errorf("the exit status is %d, want %d:\n%.3000s", r.status, status, r.all())
		return r
	}
	for _, text := range texts {
		if !strings.Contains(r.all(), text) {
			t.Errorf("want %q in:\n%.3000s", text, r.all())
		}
	}
	return r
}

func (r result) lacks(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if at := strings.Index(r.all(), text); at >= 0 {
			t.Errorf("%q was printed: %.600q", text, r.all()[max(0, at-300):])
		}
	}
}

// tally runs cases and prints how many passed.
type tally struct {
	t           *testing.T
	ran, passed atomic.Int64
}

func count(t *testing.T, what string) *tally {
	c := &tally{t: t}
	t.Cleanup(func() { t.Logf("counted %d of %d %s", c.passed.Load(), c.ran.Load(), what) })
	return c
}

func (c *tally) run(name string, test func(*testing.T)) {
	c.t.Run(name, func(t *testing.T) {
		t.Cleanup(func() {
			if !t.Skipped() {
				c.ran.Add(1)
			}
			if !t.Skipped() && !t.Failed() {
				c.passed.Add(1)
			}
		})
		test(t)
	})
}
