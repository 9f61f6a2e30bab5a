package olmv1_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/cli"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/bundle"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

var sample = []string{"etcd", "rabbitmq-messaging-topology-operator"}

// alsoNeeded is the bundles that copyWithNeeds would miss: one that is not its package's newest, and one that only a constraint names.
var alsoNeeded = []string{"lib-bucket-provisioner/1.0.0", "service-binding-operator/1.4.0"}

// refusedUpstream is true of a bundle that has dependencies, or cannot watch all namespaces.
func refusedUpstream(b *bundle.Bundle) bool {
	return !b.Supports(v1alpha1.InstallModeTypeAllNamespaces) || slices.ContainsFunc(b.Properties(), func(p release.Property) bool {
		return strings.HasSuffix(p.Type, ".required") || p.Type == "olm.constraint"
	})
}

// published is the newest bundle of each package, read when it is first asked for.
type published struct {
	t       *testing.T
	tree    string
	folders map[string]string
	bundles map[string]*bundle.Bundle
}

// load returns nil for a bundle that is broken as published.
func (p *published) load(folder string) *bundle.Bundle {
	if _, read := p.bundles[folder]; !read {
		p.bundles[folder], _ = bundle.Load(os.DirFS(filepath.Join(p.tree, folder)))
	}
	return p.bundles[folder]
}

// copyWithNeeds copies a bundle, and the newest bundles that meet its needs. A catalog of every bundle would take minutes to build.
func (p *published) copyWithNeeds(folder, to string) {
	if _, err := os.Stat(filepath.Join(to, folder)); err == nil || p.load(folder) == nil {
		return
	}
	must(0, os.CopyFS(filepath.Join(to, folder), os.DirFS(filepath.Join(p.tree, folder))))(p.t)
	for _, need := range p.load(folder).Properties() {
		var wanted struct{ PackageName, VersionRange string }
		switch need.Type {
		case "olm.package.required":
			must(0, json.Unmarshal(need.Value, &wanted))(p.t)
			if version := p.highest(wanted.PackageName, wanted.VersionRange); version != "" {
				p.copyWithNeeds(filepath.Join(wanted.PackageName, version), to)
			}
		case "olm.gvk.required":
			for _, other := range p.folders {
				if b := p.load(other); b != nil && slices.ContainsFunc(b.Properties(), func(has release.Property) bool {
					return has.Type == "olm.gvk" && bytes.Equal(has.Value, need.Value)
				}) {
					p.copyWithNeeds(other, to)
				}
			}
		}
	}
}

func (p *published) highest(name, versions string) (folder string) {
	var best semver.Version
	allows := must(semver.ParseRange(versions))(p.t)
	// A package that was never published has no entries.
	entries, _ := os.ReadDir(filepath.Join(p.tree, name))
	for _, entry := range entries {
		if version, err := semver.ParseTolerant(entry.Name()); err == nil && allows(version) && version.GTE(best) {
			best, folder = version, entry.Name()
		}
	}
	return folder
}

func TestPublishedBundlesThatUpstreamRefuses(t *testing.T) {
	all, tree := os.Getenv("DAVIT_TEST_ALL") != "", t.TempDir()
	p := &published{t: t, tree: testkit.Data(t, "community-operators", "operators"), folders: map[string]string{}, bundles: map[string]*bundle.Bundle{}}
	for line := range strings.Lines(string(must(os.ReadFile(testkit.Data(t, "newest.txt")))(t))) {
		if name, version, _ := strings.Cut(strings.TrimSpace(line), " "); all || slices.Contains(sample, name) {
			p.folders[name] = filepath.Join(name, version)
		}
	}
	refused := map[string]*bundle.Bundle{}
	for name, folder := range p.folders {
		if b := p.load(folder); b != nil && refusedUpstream(b) {
			refused[name] = b
			p.copyWithNeeds(folder, tree)
		}
	}
	if all {
		for _, folder := range alsoNeeded {
			p.copyWithNeeds(folder, tree)
		}
	}
	if len(refused) < len(sample) {
		t.Fatalf("upstream would refuse only %d of the sample", len(refused))
	}
	u := soleUser(t)
	u.davit(0, fmt.Sprintf("catalog build %s --out %s --push $REGISTRY/main:latest", tree, filepath.Join(t.TempDir(), "out")))
	u.apply(catalog("main", ""))
	// In turn, because some have CRDs in common.
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		t.Run(name, func(t *testing.T) {
			b, one := refused[name], &user{t: t, ns: testcluster.Get(t).Namespace(t)}
			var said strings.Builder
			plan := []string{"install", b.Package, "--version", b.Version, "--catalog", tree, "-n", one.ns, "--dry-run", "--kubeconfig", testcluster.Get(t).Kubeconfig}
			if all && cli.Run(t.Context(), plan, cli.Streams{Out: &said, Err: &said}) != 0 {
				t.Logf("the command line refuses it too:\n%s", said.String())
				return
			}
			defer one.removeExtensions()
			one.apply(fmt.Sprintf(`{apiVersion: olm.operatorframework.io/v1, kind: ClusterExtension, metadata: {name: %s}, spec: {namespace: $NS,
  source: {sourceType: Catalog, catalog: {packageName: %[1]s, version: %[2]q, selector: {matchLabels: {test: %[3]s}}}}}}`, b.Package, b.Version, u.ns))
			one.await("ClusterExtension/"+b.Package, "{.status.install.bundle.version} "+condition("Installed"), b.Version+" True/Succeeded: …")
		})
	}
}

func (u *user) removeExtensions() {
	const ours = `{.items[?(@.spec.namespace=="$NS")].metadata.name}`
	for name := range strings.FieldsSeq(u.get("ClusterExtension", ours)) {
		u.patch("ClusterExtension/"+name, `{"metadata": {"annotations": {"davit.dev/delete-crds": "true"}}}`)
		must(0, u.of("ClusterExtension", "").Delete(u.t.Context(), name, metav1.DeleteOptions{}))(u.t)
	}
	u.await("ClusterExtension", ours, "")
}
