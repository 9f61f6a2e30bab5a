//go:build unix

package main

import (
	"archive/zip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell fails the test unless the script succeeds in the folder and prints each of wants.
func shell(t *testing.T, dir, script string, wants ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	for _, want := range wants {
		if !strings.Contains(string(output), want) {
			t.Errorf("%s did not print %q:\n%s", script, want, output)
		}
	}
	return string(output)
}

func newRelease(t *testing.T) *release {
	return &release{version: "v1.2.3", out: t.TempDir(), log: io.Discard, date: time.Unix(1e9, 0).UTC()}
}

func useCluster(t *testing.T, cluster *testcluster.Cluster) {
	t.Setenv("PATH", filepath.Dir(testkit.Kubectl(t))+":"+os.Getenv("PATH"))
	t.Setenv("KUBECONFIG", cluster.Kubeconfig)
	t.Setenv("KUBECACHEDIR", t.TempDir())
}

func TestMistakesAreFoundBeforeCompiling(t *testing.T) {
	const good = "--version v1.2.3 --image example.com/davit "
	for args, want := range map[string]string{
		"":                                      "--version",
		good + "--version 1.2.3":                "--version",
		good + "--version v1.2.3+build":         "--version",
		good + "--image davit":                  "--image",
		good + "--image example.com/davit:v1":   "--image",
		good + "--targets plan9/386":            "--targets takes",
		good + "--targets darwin/arm64 --push":  "--push needs",
		good + "--out .":                        "not empty",
		good + "--targets linux/amd64 anything": "unexpected argument",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want one about %s", args, err, want)
		}
	}
}

func TestArchivesUnpackAndAreTheSameEachTime(t *testing.T) {
	const program = "#!/bin/sh\necho ran as $0\n"
	first, second := newRelease(t), newRelease(t)
	for _, r := range []*release{first, second} {
		check(t, r.pack("darwin/arm64", []byte(program)))
		check(t, r.pack("windows/amd64", []byte(program)))
		check(t, r.writeChecksums())
	}
	shell(t, first.out, `diff -r . "`+second.out+`"; tar -xzf davit_v1.2.3_darwin_arm64.tar.gz; ./kubectl-davit; ./kubectl_complete-davit
		sha256sum -c checksums.txt || shasum -a 256 -c checksums.txt`,
		"ran as ./kubectl-davit", "ran as ./kubectl_complete-davit", "darwin_arm64.tar.gz: OK", "windows_amd64.zip: OK")

	archive, err := zip.OpenReader(filepath.Join(first.out, "davit_v1.2.3_windows_amd64.zip"))
	check(t, err)
	defer archive.Close()
	file, err := archive.Open("davit.exe")
	check(t, err)
	if data, err := io.ReadAll(file); err != nil || string(data) != program {
		t.Errorf("davit.exe = %q, %v", data, err)
	}
}

// A plain apply copies each object into an annotation, which upstream's largest CRD does not fit.
func TestManifestsTakeAPlainKubectlApply(t *testing.T) {
	useCluster(t, testcluster.Get(t))
	r := newRelease(t)
	check(t, r.writeManifests("example.invalid/davit:v1.2.3"))
	shell(t, r.out, `kubectl apply -f crds.yaml; kubectl wait --for condition=Established --timeout 2m -f crds.yaml; kubectl apply -f olm.yaml
		kubectl get crd clusterserviceversions.operators.coreos.com -o jsonpath='{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.replaces}'`,
		"clusterextensions.olm.operatorframework.io created", "deployment.apps/davit-controller created", `"description":"The name of a CSV`)
}

func TestARealReleaseWorksOutsideTheCheckout(t *testing.T) {
	if os.Getenv("DAVIT_TEST_ALL") == "" || runtime.GOOS != "linux" {
		t.Skip("compiles davit anew, for Linux: set DAVIT_TEST_ALL=1")
	}
	out, repository := t.TempDir(), testkit.Registry(t)+"/tools/davit"
	check(t, run(t.Context(), []string{"--version", "v1.2.3", "--image", repository, "--targets", "linux/" + runtime.GOARCH, "--out", out, "--push"}, t.Output()))
	shell(t, out, "sha256sum -c checksums.txt; mkdir bin image; tar -xzf *.tar.gz -C bin; tar -xf *_image.tar -C image; cat bin/THIRD-PARTY-LICENSES",
		"olm.yaml: OK", "==== k8s.io/client-go v", "==== Go: LICENSE")

	digest, err := crane.Digest(repository + ":v1.2.3")
	check(t, err)
	shell(t, out, "cat olm.yaml", repository+":v1.2.3@"+digest)
	archived, err := layout.ImageIndexFromPath(filepath.Join(out, "image"))
	check(t, err)
	hash, err := v1.NewHash(digest)
	check(t, err)
	index, err := archived.ImageIndex(hash)
	check(t, err)
	check(t, validate.Index(index))

	check(t, os.CopyFS(filepath.Join(out, "catalog"), os.DirFS("../../examples/catalog")))
	t.Setenv("PATH", filepath.Join(out, "bin")+":"+os.Getenv("PATH"))
	shell(t, out, "davit version; davit olm manifests | grep ' image: '; davit demo", "davit v1.2.3 (", "image: "+repository+":v1.2.3\n", "That is the tour.")
	useCluster(t, testcluster.Start(t))
	shell(t, out, "kubectl davit install bookshop --catalog catalog -n books -y; kubectl __complete davit status -n books b | grep -x bookshop", "Installed bookshop")
}

func TestGoInstallInACloneWorksOutsideIt(t *testing.T) {
	if os.Getenv("DAVIT_TEST_ALL") == "" || runtime.GOOS != "linux" {
		t.Skip("compiles the last commit anew, for Linux: set DAVIT_TEST_ALL=1")
	}
	root, err := filepath.Abs("../..")
	check(t, err)
	dir := t.TempDir()
	t.Setenv("GOBIN", filepath.Join(dir, "bin"))
	shell(t, dir, `git clone -q --depth 1 "file://`+root+`" clone; go install -C clone ./cmd/davit; mv clone/examples/catalog .; rm -rf clone`)
	t.Setenv("PATH", filepath.Join(dir, "bin")+":"+os.Getenv("PATH"))
	shell(t, dir, "davit demo", "That is the tour.")
	useCluster(t, testcluster.Start(t))
	shell(t, dir, "davit install bookshop --catalog catalog -n books -y", "Installed bookshop")
}
