package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/davit-k8s/davit/internal/testkit"
)

// realIstio returns the manifests folder of Istio 1.30.3, or skips the test.
func realIstio(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("ISTIO_MANIFESTS")
	if dir == "" {
		t.Skip("ISTIO_MANIFESTS is not set to the manifests folder of Istio 1.30.3")
	}
	return dir
}

// TestIstioctlCases compares manifest generate with istioctl's output, byte for byte, and with its refusals.
func TestIstioctlCases(t *testing.T) {
	manifests := realIstio(t)
	cases, err := filepath.Glob(filepath.Join(testkit.Data(t), "istio-1.30.3", "*", "args"))
	if err != nil || len(cases) != 56 {
		t.Fatalf("found %d cases, want 56: %v", len(cases), err)
	}
	for _, argsFile := range cases {
		dir := filepath.Dir(argsFile)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			read := func(name string) string {
				data, _ := os.ReadFile(filepath.Join(dir, name))
				return string(data)
			}
			args := []string{"istio", "manifest", "generate", "--manifests", manifests}
			for _, arg := range strings.Fields(read("args")) {
				if args[len(args)-1] == "-f" {
					arg = filepath.Join(dir, arg)
				}
				args = append(args, arg)
			}
			var out, log bytes.Buffer
			status := Run(t.Context(), args, Streams{Out: &out, Err: &log})
			if word := strings.TrimSpace(read("refused.txt")); word != "" {
				if status == exitDone || out.Len() > 0 || !strings.Contains(log.String(), word) {
					t.Errorf("want a refusal that names %s; got status %d and:\n%s", word, status, &log)
				}
				return
			}
			if status != exitDone {
				t.Fatalf("status %d:\n%s", status, &log)
			}
			if want := read("expected.yaml"); out.String() != want {
				t.Errorf("(-istioctl +davit):\n%s", cmp.Diff(want, out.String()))
			}
		})
	}
}
