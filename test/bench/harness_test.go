// Package bench measures the built program on real control planes, beside its peers. hack/bench runs it.
package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/davit-k8s/davit/internal/testcluster"
)

// scratch lasts as long as the run.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "davit-bench-"); err != nil {
		panic(err)
	}
	code := testcluster.Main(m)
	printRows()
	_ = os.RemoveAll(scratch)
	os.Exit(code)
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// build builds as a release does. DAVIT_BENCH_BINARY names another build to measure.
var build = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("DAVIT_BENCH_BINARY"); given != "" {
		return given, nil
	}
	program := filepath.Join(scratch, "davit")
	if log, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../../cmd/davit").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, log)
	}
	return program, nil
})

// davit returns the program, with caches of the benchmark's own.
func davit(b *testing.B) string {
	b.Helper()
	program, err := build()
	check(b, err)
	b.Setenv("DAVIT_CACHE_DIR", b.TempDir())
	b.Setenv("KUBECACHEDIR", b.TempDir())
	b.Setenv("DAVIT_DEFAULT_CATALOG", "none")
	// Go programs on both sides run as they would for a user.
	b.Setenv("GOGC", "")
	return program
}

func peer(b *testing.B, name string) string {
	b.Helper()
	for _, candidate := range []string{filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name), name} {
		if program, err := exec.LookPath(candidate); err == nil {
			return program
		}
	}
	b.Skipf("%s is neither in KUBEBUILDER_ASSETS nor on PATH", name)
	return ""
}

// freshCluster keeps one benchmark's leavings from slowing the next.
func freshCluster(b *testing.B) *testcluster.Cluster {
	b.Helper()
	cluster := testcluster.Start(b)
	cluster.NeedControllers(b)
	b.Setenv("KUBECONFIG", cluster.Kubeconfig)
	return cluster
}

// run returns a program's output, and how long it took.
func run(b *testing.B, program string, args ...string) ([]byte, time.Duration) {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), program, args...)
	var log bytes.Buffer
	cmd.Stderr = &log
	start := time.Now()
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, &log)
	}
	return out, time.Since(start)
}

// times is the times of several runs.
type times []time.Duration

func (t *times) run(b *testing.B, program string, args ...string) {
	b.Helper()
	_, took := run(b, program, args...)
	*t = append(*t, took)
}

func (t *times) median() float64 {
	sorted := slices.Sorted(slices.Values(*t))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]).Seconds() / 2
}

func write(b *testing.B, path string, content []byte) string {
	b.Helper()
	check(b, os.MkdirAll(filepath.Dir(path), 0o700))
	check(b, os.WriteFile(path, content, 0o600))
	return path
}

// server is a program that runs until the benchmark ends.
type server struct {
	b    *testing.B
	cmd  *exec.Cmd
	stop func()
}

func serve(b *testing.B, program string, args ...string) *server {
	b.Helper()
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	check(b, err)
	s := &server{b: b, cmd: exec.Command(program, args...)}
	s.cmd.Stderr = log
	check(b, s.cmd.Start())
	s.stop = sync.OnceFunc(func() {
		_ = s.cmd.Process.Signal(os.Interrupt)
		_, _ = s.cmd.Wait(), log.Close()
		if b.Failed() {
			text, _ := os.ReadFile(log.Name())
			b.Logf("%s:\n%s", s.cmd, text[max(0, len(text)-4000):])
		}
	})
	b.Cleanup(s.stop)
	return s
}

func (s *server) proc(file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.cmd.Process.Pid, file))
	if err != nil {
		s.b.Skipf("needs Linux's /proc: %v", err)
	}
	return string(text)
}

func (s *server) number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	check(s.b, err)
	return n
}

// peakMiB is the most that has been resident, the program's own code included.
func (s *server) peakMiB() float64 {
	_, rest, _ := strings.Cut(s.proc("status"), "VmHWM:")
	return s.number(strings.Fields(rest)[0]) / 1024
}

func (s *server) cpuSeconds() float64 {
	const user, system, ticksPerSecond = 13, 14, 100
	fields := strings.Fields(s.proc("stat"))
	return (s.number(fields[user]) + s.number(fields[system])) / ticksPerSecond
}
