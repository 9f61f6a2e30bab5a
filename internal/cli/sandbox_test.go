//go:build unix

package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/internal/sandbox"
)

// sandboxUser is someone with a home of their own, who runs davit from a shell.
type sandboxUser struct {
	home, temp string
	env        []string
}

func newSandboxUser(t *testing.T) sandboxUser {
	programs, err := sandbox.UserHome().Locate(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	u := sandboxUser{home: filepath.Join(t.TempDir(), "it's my home"), temp: t.TempDir()}
	u.env = append(os.Environ(), "KUBEBUILDER_ASSETS="+filepath.Dir(programs.APIServer), "SHELL=/bin/sh", "TMPDIR="+u.temp,
		"HOME="+u.home, "XDG_CACHE_HOME=", "DAVIT_CACHE_DIR=", "DAVIT_DEFAULT_CATALOG=none", "KUBECONFIG=")
	return u
}

// run fails the test unless the script exits with status and prints each of wants.
func (u sandboxUser) run(t *testing.T, script string, status int, wants ...string) string {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Env = u.env
	output, err := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("%s: %v, want status %d\n%s", script, err, status, output)
	}
	for _, want := range wants {
		if !strings.Contains(string(output), want) {
			t.Fatalf("%s did not print %q:\n%s", script, want, output)
		}
	}
	return string(output)
}

func (u sandboxUser) leftNothing(t *testing.T) {
	t.Helper()
	if left, err := os.ReadDir(u.temp); err != nil || len(left) > 0 {
		t.Errorf("temporary files are left: %v, %v", left, err)
	}
	if _, err := os.Stat(filepath.Join(u.home, ".kube")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the user's kubeconfig was touched: %v", err)
	}
}

func TestSandboxUpEnvDown(t *testing.T) {
	u := newSandboxUser(t)
	t.Cleanup(func() { u.run(t, "davit sandbox down", 0, "No sandbox was up") })
	u.run(t, "davit sandbox env", 1, "no sandbox is up", "davit sandbox up")
	u.run(t, "davit sandbox env --shell csh", 2, `unknown shell "csh"`)

	// Of two at once, both get the one sandbox.
	u.run(t, "davit sandbox up >/dev/null & davit sandbox up && wait $!", 0, "stand-in marks")
	config, err := clientcmd.BuildConfigFromFlags("", u.run(t, `eval "$(davit sandbox env)"; printf %s "$KUBECONFIG"`, 0))
	if err != nil {
		t.Fatal(err)
	}
	server := discovery.NewDiscoveryClientForConfigOrDie(config)
	if _, err := server.ServerVersion(); err != nil {
		t.Fatal(err)
	}
	u.run(t, "davit sandbox up -o json", 0, fmt.Sprintf(`"server": %q`, config.Host))
	u.run(t, "davit sandbox up --foreground", 1, "a sandbox is up already")
	const in = `eval "$(davit sandbox env)"; `
	u.run(t, in+"davit olm install --image localhost/davit:v1 --no-default-catalog -y --timeout 5s", 1, "runs no container", "davit sandbox up --olm")
	u.run(t, in+"davit controller", 1, "does not have OLM's CRDs", "davit olm install --no-controller")
	u.run(t, "davit sandbox env --shell fish", 0, `set -gx KUBECONFIG '`, `it\'s`)

	u.run(t, "davit sandbox down", 0, "The sandbox is down")
	if _, err := server.ServerVersion(); err == nil {
		t.Error("the API server still answers")
	}
	u.leftNothing(t)
}

func TestSandboxUpSaysWhyItFailed(t *testing.T) {
	u := newSandboxUser(t)
	u.run(t, `mkdir -p "$HOME" && cd "$HOME" && printf '#!/bin/sh\necho out of order; exit 7' | tee etcd >kube-apiserver && chmod +x * &&
		KUBEBUILDER_ASSETS=. davit sandbox up`, 1, "etcd ended (exit status 7)", "out of order")
	u.leftNothing(t)
}
