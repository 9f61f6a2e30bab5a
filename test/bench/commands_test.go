package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

func BenchmarkStartAndSearch(b *testing.B) {
	program, kubectl := davit(b), peer(b, "kubectl")
	search := []string{"search", "postgres", "--catalog", testkit.Data(b, "community-operators", "operators")}
	run(b, program, search...)
	var ours, theirs, searches times
	for range 30 {
		ours.run(b, program, "version")
		theirs.run(b, kubectl, "version", "--client")
		searches.run(b, program, search...)
	}
	report(row{"Start-up", "s", ours.median(), theirs.median(), "`kubectl version --client`", 1})
	report(row{"`search` in the tree of 7,019 bundles, warm", "s", searches.median(), ours.median(), "Start-up", 8})
}

func BenchmarkCatalogCold(b *testing.B) {
	program, scale := davit(b), machineScale(b)
	var ours times
	for range 5 {
		b.Setenv("DAVIT_CACHE_DIR", b.TempDir())
		ours.run(b, program, "search", "--catalog", testkit.Data(b, "community-operators", "catalogs", "v4.21"))
	}
	report(row{"Load, validate and index `catalogs/v4.21`, cold", "s", ours.median(), opmColdSeconds * scale, "opm, carried", 1.0 / 4})
}

// loadSet returns the folders of 30 real bundles, by package, in their order.
func loadSet(b *testing.B) (packages []string, folders map[string]string) {
	b.Helper()
	list, err := os.ReadFile(testkit.Data(b, "load-set.txt"))
	check(b, err)
	folders = map[string]string{}
	for line := range strings.Lines(string(list)) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), " ")
		packages, folders[name] = append(packages, name), testkit.Data(b, "community-operators", "operators", name, version)
	}
	return packages, folders
}

// applyAndWait is kubectl's install of objects that are already rendered.
func applyAndWait(b *testing.B, into *times, file, namespace string) {
	b.Helper()
	kubectl := peer(b, "kubectl")
	_, applying := run(b, kubectl, "apply", "--server-side", "-f", file)
	_, waiting := run(b, kubectl, "wait", "--for=condition=Available", "deployment", "--all", "-n", namespace, "--timeout=5m")
	*into = append(*into, applying+waiting)
	run(b, kubectl, "delete", "-f", file)
}

func BenchmarkOperatorInstall(b *testing.B) {
	packages, folders := loadSet(b)
	program, cluster := davit(b), freshCluster(b)
	var ours, theirs times
	for i, name := range packages {
		namespace := cluster.Namespace(b)
		source := []string{folders[name], "--name", name, "-n", namespace, "--no-deps"}
		objects, _ := run(b, program, append([]string{"render"}, source...)...)
		turns := []func(){func() {
			ours.run(b, program, append([]string{"install", "-y"}, source...)...)
			run(b, program, "uninstall", name, "-n", namespace, "--delete-crds", "-y")
		}, func() {
			applyAndWait(b, &theirs, write(b, filepath.Join(b.TempDir(), "objects.yaml"), objects), namespace)
		}}
		// Each goes first in turn, because the server is still busy with the other's removal.
		turns[i%2]()
		turns[1-i%2]()
	}
	report(row{"An operator, from bundle to ready", "s", ours.median(), theirs.median(), "`kubectl apply --server-side` and `wait`, already rendered", 0.65})
}
