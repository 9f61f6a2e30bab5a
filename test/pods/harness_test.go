// Package pods_test runs the davit binary against a cluster with real containers:
//
//	hack/cluster --pods go test ./test/pods
//
// Nothing can be downloaded there, so run "go mod download" first.
package pods_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/davit-k8s/davit/internal/testkit"
)

// cluster is one test's turn on the cluster. The operator's CRD is
// cluster-wide, so the tests do not run in parallel.
type cluster struct {
	t        *testing.T
	dir      string
	registry string
	// config is for a client that must run beside a command.
	config *rest.Config
}

var prepared struct {
	once sync.Once
	err  error
}

// newCluster builds the programs and pushes the images, once. When the test ends it
// removes the operator's API and the given namespaces.
func newCluster(t *testing.T, namespaces ...string) *cluster {
	c := &cluster{t: t, dir: os.Getenv("CLUSTER_DIR"), registry: os.Getenv("REGISTRY")}
	if _, err := os.Stat(filepath.Join(c.dir, "containerd.sock")); err != nil || c.dir == "" || c.registry == "" {
		t.Skip("needs real pods: run hack/cluster --pods go test ./test/pods")
	}
	prepared.once.Do(func() { prepared.err = c.prepare() })
	var err error
	c.config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig())
	if err := errors.Join(prepared.err, err); err != nil {
		t.Fatal(err)
	}
	c.config.QPS = -1
	t.Cleanup(func() { c.reset(namespaces) })
	return c
}

func (c *cluster) prepare() error {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", c.bin("")+"/", "../../cmd/davit", "../operator")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build: %w\n%s", err, output)
	}
	return c.pushImages()
}

func (c *cluster) bin(name string) string { return filepath.Join(c.dir, "bin", name) }

// kubeconfig is never the user's own, whatever KUBECONFIG says.
func (c *cluster) kubeconfig() string { return filepath.Join(c.dir, "admin.conf") }

// try runs a program with the given input. Its error contains all that the program printed.
func (c *cluster) try(input, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig(), "DAVIT_CACHE_DIR="+filepath.Join(c.dir, "davit-cache"), "DAVIT_DEFAULT_CATALOG=none",
		// kubectl would go on using versions that an upgrade has removed.
		"KUBECACHEDIR="+c.t.TempDir())
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (c *cluster) must(stdout string, err error) string {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
	return stdout
}

// davit and kubectl return the standard output of a command that must succeed.
func (c *cluster) davit(args ...string) string {
	c.t.Helper()
	stdout := c.must(c.try("", c.bin("davit"), args...))
	c.t.Logf("$ davit %s\n%s", strings.Join(args, " "), stdout)
	return stdout
}

func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.must(c.try("", "kubectl", args...))
}

// greet applies a Greeting of v1alpha1.
func (c *cluster) greet(namespace, name, message string) error {
	manifest := fmt.Sprintf("{apiVersion: test.davit.dev/v1alpha1, kind: Greeting, metadata: {name: %q}, spec: {message: %q}}", name, message)
	_, err := c.try("---\n"+manifest, "kubectl", "apply", "--server-side", "-n", namespace, "-f", "-")
	return err
}

// greetFirst is greet after an install. kube-proxy routes to a pod a moment
// after it is ready, and no API says when.
func (c *cluster) greetFirst(namespace, name, message string) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error { return c.greet(namespace, name, message) })
}

// awaitField waits until an object, given as RESOURCE/NAME, has a value at a JSONPath.
func (c *cluster) awaitField(namespace, object, path, want string) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		got, err := c.try("", "kubectl", "get", "-n", namespace, object, "-o", "jsonpath={"+path+"}")
		if err == nil && got != want {
			return fmt.Errorf("%s has %s = %q, want %q", object, path, got, want)
		}
		return err
	})
}

func (c *cluster) reset(namespaces []string) {
	if c.t.Failed() {
		c.describe(namespaces)
	}
	// The objects of a CRD cannot be deleted while its conversion webhook is dead.
	const crd = "crd/greetings.test.davit.dev"
	if c.kubectl("get", crd, "--ignore-not-found", "-o", "name") != "" {
		c.kubectl("patch", crd, "--type=merge", "-p", `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)
	}
	c.kubectl("delete", "validatingwebhookconfigurations", "--all")
	c.kubectl("delete", crd, "--ignore-not-found", "--timeout=2m")
	c.kubectl(append([]string{"delete", "--ignore-not-found", "--timeout=2m", "namespace", "davit-system"}, namespaces...)...)
}

func (c *cluster) describe(namespaces []string) {
	for _, namespace := range namespaces {
		for _, args := range [][]string{{"get", "pods,events"}, {"logs", "-l", "app=greeter", "--tail=30", "--prefix"}} {
			if output, err := c.try("", "kubectl", append(args, "-n", namespace)...); err == nil && output != "" {
				c.t.Logf("$ kubectl %s -n %s\n%s", strings.Join(args, " "), namespace, output)
			}
		}
	}
}
