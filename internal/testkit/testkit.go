// Package testkit contains the helpers for tests that need no cluster.
package testkit

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/davit-k8s/davit/internal/remedy"
)

// Timeout is how long [Eventually] waits. Only a failing test spends it.
const Timeout = 2 * time.Minute

// Data returns a path under DAVIT_TEST_DATA, the folder of real bundles and
// cases. It skips the test when that is not set.
func Data(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("DAVIT_TEST_DATA")
	if dir == "" {
		t.Skip("needs real data: set DAVIT_TEST_DATA to the folder that contains it")
	}
	path := filepath.Join(dir, filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("DAVIT_TEST_DATA is set, but: %v", err)
	}
	return path
}

// Kubectl returns the path of kubectl, and skips the test if there is none.
func Kubectl(t testing.TB) string {
	t.Helper()
	for _, name := range []string{filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "kubectl"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("needs kubectl, on PATH or in KUBEBUILDER_ASSETS")
	return ""
}

// Registry serves an empty OCI registry in plain HTTP until the test ends, and
// returns its address, 127.0.0.1:PORT.
func Registry(t testing.TB) string {
	t.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Eventually calls check until it returns nil, and fails the test with its last
// error after [Timeout].
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", Timeout, err)
		}
		time.Sleep(pause)
	}
}

// Upstream returns a path in the folder of upstream's checkouts, and skips the test if there is none.
func Upstream(t testing.TB, elem ...string) string {
	t.Helper()
	checkouts := os.Getenv("DAVIT_UPSTREAM")
	if checkouts == "" {
		t.Skip("needs upstream's fixtures: set DAVIT_UPSTREAM to the folder of checkouts")
	}
	return filepath.Join(append([]string{checkouts}, elem...)...)
}

// Flags is the wording of a command line, for a test that reads remedies.
func Flags() remedy.Wording {
	return remedy.Wording{Setting: remedy.Setting.Flag, Command: remedy.Command.String}
}

// Said returns an error with its next steps, as a command line words them. It is empty for nil.
func Said(err error) string {
	if err == nil {
		return ""
	}
	return remedy.Describe(err, Flags())
}
