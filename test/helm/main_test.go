// Package helm_test takes published charts through the same steps under Helm and under davit, each on
// a control plane of its own, and compares the two. docs/helm.md says how to lay the charts out:
//
//	DAVIT_TEST_CHARTS=/path/to/charts go test ./test/helm -timeout 1h -v
package helm_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/davit-k8s/davit/internal/cli"
)

// asDavit in the environment makes this binary davit.
const asDavit = "DAVIT_TEST_AS_DAVIT"

func TestMain(m *testing.M) {
	if os.Getenv(asDavit) != "" {
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// chart is a folder under DAVIT_TEST_CHARTS: two versions of a published chart in old/ and new/,
// values in values.yaml if it needs any, and a change of values in change.yaml.
type chart struct{ name, dir string }

func charts(t *testing.T) []chart {
	root := os.Getenv("DAVIT_TEST_CHARTS")
	if root == "" {
		t.Skip("needs real charts: set DAVIT_TEST_CHARTS, as docs/helm.md says")
	}
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm on PATH")
	}
	entries, err := os.ReadDir(root)
	if err != nil || len(entries) == 0 {
		t.Fatalf("no charts in %s: %v", root, err)
	}
	var all []chart
	for _, entry := range entries {
		all = append(all, chart{name: entry.Name(), dir: filepath.Join(root, entry.Name())})
	}
	return all
}

// source returns the arguments for one version with the chart's values, which both programs take.
func (c chart) source(version string) []string {
	args := []string{filepath.Join(c.dir, version), "-n", c.name}
	file := filepath.Join(c.dir, "values.yaml")
	if _, err := os.Stat(file); err == nil {
		args = append(args, "-f", file)
	}
	return args
}

// changed is source with the change of values.
func (c chart) changed(version string) []string {
	return append(c.source(version), "-f", filepath.Join(c.dir, "change.yaml"))
}

// command is a program, helm or davit, and its arguments.
type command []string

func helm(args ...string) command  { return append(command{"helm"}, args...) }
func davit(args ...string) command { return append(command{"davit"}, args...) }

func (c command) with(args []string) command { return slices.Concat(c, args) }

// run returns the standard output. With no kubeconfig, the program has no cluster.
func (c command) run(ctx context.Context, kubeconfig string) ([]byte, error) {
	program, env := c[0], append(os.Environ(), "KUBECONFIG="+os.DevNull)
	if kubeconfig != "" {
		env = append(env, "KUBECONFIG="+kubeconfig)
	}
	if program == "davit" {
		program, env = os.Args[0], append(env, asDavit+"=1")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, c[1:]...)
	cmd.Env, cmd.Stderr = env, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s%s", c, err, out, &stderr)
	}
	return out, nil
}
