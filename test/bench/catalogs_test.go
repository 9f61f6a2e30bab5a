package bench

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/davit-k8s/davit/internal/engine"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm/install"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/testkit"
)

func diskRegistry(b *testing.B) string {
	b.Helper()
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(b.TempDir()))))
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// wholeCatalog is the real tree as one file-based catalog. That takes minutes, so it is kept between runs.
func wholeCatalog(b *testing.B) string {
	b.Helper()
	tree := testkit.Data(b, "community-operators", "operators")
	cache, err := os.UserCacheDir()
	check(b, err)
	dir := filepath.Join(cache, "davit-bench", "catalog")
	if _, err := os.Stat(dir); err != nil {
		check(b, os.MkdirAll(filepath.Dir(dir), 0o700))
		run(b, davit(b), "catalog", "build", tree, "--out", dir, "--push", diskRegistry(b)+"/catalog:all")
	}
	return dir
}

// renamedCopies returns a catalog with so many copies of each package.
func renamedCopies(b *testing.B, whole string, copies int) string {
	b.Helper()
	files, err := filepath.Glob(filepath.Join(whole, "*", "catalog.json"))
	check(b, err)
	dir := b.TempDir()
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(b, err)
		name := filepath.Base(filepath.Dir(file))
		for i := range copies {
			renamed := fmt.Sprint(name, "-", i)
			write(b, filepath.Join(dir, renamed, "catalog.json"), bytes.ReplaceAll(text, []byte(`"`+name+`"`), []byte(`"`+renamed+`"`)))
		}
	}
	return dir
}

// publish pushes a catalog with two packages added: "probe" in the given versions, and what it requires.
func publish(b *testing.B, dir, image string, versions ...string) {
	b.Helper()
	tree := b.TempDir()
	writeOperator(b, tree, "needed", "1.0.0", "")
	for _, version := range versions {
		writeOperator(b, tree, "probe", version, "needed")
	}
	run(b, davit(b), "catalog", "build", tree, "--out", filepath.Join(dir, "added"))
	built, err := fetch.NewImage{Files: os.DirFS(dir), Folder: "configs", Config: v1.Config{Labels: map[string]string{fetch.ConfigsLabel: "/configs"}}}.Build()
	check(b, err)
	_, err = fetch.New(fetch.Options{CacheDir: b.TempDir()}).Push(b.Context(), image, built)
	check(b, err)
}

// servePackages starts the package server, and returns once its API is available.
func (o *olm) servePackages() *server {
	address := freeAddress(o.b)
	s := serve(o.b, o.program, "package-server", "--address", address.String())
	rel, err := install.Release(install.Options{Version: "bench", NoDefaultCatalog: true, NoDefaultGroup: true, LocalPort: int32(address.Port)})
	check(o.b, err)
	client, err := kube.New(o.admin.Config)
	check(o.b, err)
	e := engine.New(client, "")
	change, err := e.Plan(o.b.Context(), engine.Request{}, rel)
	check(o.b, err)
	_, err = e.Apply(o.b.Context(), change, engine.ApplyOptions{Timeout: 3 * time.Minute})
	check(o.b, err)
	return s
}

// catalogCost is what one size of catalog cost, in seconds and MiB.
type catalogCost struct{ load, resolve, poll, list, controller, packageServer float64 }

func measureCatalog(b *testing.B, dir string) (cost catalogCost) {
	b.Helper()
	host := diskRegistry(b)
	publish(b, dir, host+"/catalog:latest", "1.0.0")
	publish(b, dir, host+"/catalog:new", "1.0.0", "1.1.0")
	o, kubectl := startOLM(b), peer(b, "kubectl")
	o.seat([]string{"probe"}, false)

	start := time.Now()
	o.addCatalog(fields{"sourceType": "grpc", "image": host + "/catalog:latest"})
	cost.load, cost.resolve = time.Since(start).Seconds(), o.subscribe("probe").Seconds()
	o.settle()
	// Polling begins only now: each poll is a write, so nothing settles afterwards.
	run(b, kubectl, "patch", "-n", "olm", "catalogsource/load", "--type=merge", "-p", `{"spec":{"updateStrategy":{"registryPoll":{"interval":"1s"}}}}`)
	run(b, kubectl, "wait", "-n", "olm", "catalogsource/load", "--timeout=10m", "--for=jsonpath={.status.latestImageRegistryPoll}")
	cost.poll = o.untilSucceeded([]string{"probe"}, func() { check(b, crane.Tag(host+"/catalog:new", "latest")) }).Seconds()
	cost.controller = o.controller.peakMiB()

	b.Setenv("DAVIT_CACHE_DIR", b.TempDir())
	packages := o.servePackages()
	packageCount := func(names []byte) int { return bytes.Count(names, []byte("\n")) - 1 }
	folders, err := os.ReadDir(dir)
	check(b, err)
	testkit.Eventually(b, func() error {
		if listed, _ := run(b, kubectl, "get", "packagemanifests", "-n", "olm"); packageCount(listed) < len(folders) {
			return fmt.Errorf("%d packages are listed, of %d", packageCount(listed), len(folders))
		}
		return nil
	})
	var lists times
	for range 5 {
		lists.run(b, kubectl, "get", "packagemanifests", "-n", "olm")
	}
	cost.list, cost.packageServer = lists.median(), packages.peakMiB()
	return cost
}

func BenchmarkGrowthCatalogs(b *testing.B) {
	const work, mostMiB = "Ten copies of the whole tree as one catalog: ", 500
	whole := wholeCatalog(b)
	var sizes []catalogCost
	for _, copies := range []int{1, 10} {
		b.Run(fmt.Sprint(copies), func(b *testing.B) { sizes = append(sizes, measureCatalog(b, renamedCopies(b, whole, copies))) })
	}
	if len(sizes) < 2 {
		return
	}
	usual, larger := sizes[0], sizes[1]
	growth(work+"pull and load", "s", usual.load, larger.load, linear)
	growth("A Subscription with a dependency, to `Succeeded`", "s", usual.resolve, larger.resolve, linear)
	growth("A poll with one package changed, to the upgrade's `Succeeded`", "s", usual.poll, larger.poll, linear)
	growth("`kubectl get packagemanifests`, warm", "s", usual.list, larger.list, linear)
	growth("The controller's peak memory", "MiB", usual.controller, larger.controller, mostMiB/usual.controller)
	growth("The package server's", "MiB", usual.packageServer, larger.packageServer, 0)
}
