package faults_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

// onAFullDisk has the kernel refuse to let any file of a command grow past its first block.
func onAFullDisk(cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 1 && exec "$@"`, "sh"}, cmd.Args...)
	return cmd
}

func filesIn(t *testing.T, folder string) (files []string) {
	must(0, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))(t)
	return files
}

func TestTheCacheLosesNothing(t *testing.T) {
	t.Parallel()
	image := publish(t, testkit.Registry(t), "case0000")
	render := func(cache string) *exec.Cmd {
		return davit(t.Context(), cache, "render", "case0000", "--catalog", image)
	}
	want := must(render(t.TempDir()).Output())(t)
	if !bytes.Contains(want, []byte("app:2")) {
		t.Fatalf("the operator is not in:\n%s", want)
	}
	rendersRightly := func(t *testing.T, cache string) {
		if got, err := render(cache).Output(); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%v, with the output:\n%s", err, got)
		}
	}

	t.Run("full", func(t *testing.T) {
		cache := t.TempDir()
		if output, err := onAFullDisk(render(cache)).CombinedOutput(); err == nil || !bytes.Contains(output, []byte("Free some space")) {
			t.Errorf("%v, with no next step in:\n%s", err, output)
		}
		if left := filesIn(t, cache); len(left) > 0 {
			t.Errorf("it left %v", left)
		}
		rendersRightly(t, cache)
	})
	t.Run("shared", func(t *testing.T) {
		cache := t.TempDir()
		var processes sync.WaitGroup
		for range 4 {
			processes.Go(func() { rendersRightly(t, cache) })
		}
		processes.Wait()
		rendersRightly(t, cache)
	})
	for name, damage := range map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"cut short": func(data []byte) []byte { return data[:len(data)/2] },
		"one bit":   func(data []byte) []byte { data[len(data)*3/4] ^= 1; return data },
	} {
		t.Run(name, func(t *testing.T) {
			cache := t.TempDir()
			rendersRightly(t, cache)
			files := filesIn(t, cache)
			if len(files) == 0 {
				t.Fatal("nothing was cached")
			}
			for _, file := range files {
				must(0, os.WriteFile(file, damage(must(os.ReadFile(file))(t)), 0o600))(t)
			}
			rendersRightly(t, cache)
		})
	}
}

func TestADownloadOnAFullDiskSaysWhatToDo(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		_, _ = reply.Write(append([]byte("\x1f\x8b\x08"), make([]byte, 1<<20)...))
	}))
	defer server.Close()
	cache := t.TempDir()
	output, err := onAFullDisk(davit(t.Context(), cache, "render", server.URL+"/bundle.tgz")).CombinedOutput()
	if err == nil || !bytes.Contains(output, []byte("Free some space")) || len(filesIn(t, cache)) > 0 {
		t.Errorf("%v, leaving %v:\n%s", err, filesIn(t, cache), output)
	}
}

// backUpOnAFullDisk tries to delete what a case has kept, with a backup that cannot be written.
func backUpOnAFullDisk(t *testing.T, p *plane, c *trial) {
	folder := t.TempDir()
	line := c.expand("crd delete widgets.$NS.test -y --backup ")
	args := append(strings.Fields(line), filepath.Join(folder, "widgets.jsonl"), "--kubeconfig", p.Kubeconfig)
	output, err := onAFullDisk(davit(t.Context(), p.cache, args...)).CombinedOutput()
	if err == nil || !bytes.Contains(output, []byte("write the backup")) || len(filesIn(t, folder)) > 0 {
		t.Errorf("%v, leaving %v:\n%s", err, filesIn(t, folder), output)
	}
	store := newEtcd(p.EtcdEndpoint, p.EtcdClient)
	must(0, store.read(t.Context()))(t)
	must(0, store.snapshot(c.namespace).check([]string{`^Widget/a `, `^Widget/b `, `!deletionTimestamp`}))(t)
}
