package lint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/testkit"
)

func TestForgottenReplaces(t *testing.T) {
	files := newTree()
	files.add("owl", 1, "stable", "", "")
	files.add("owl", 2, "stable", "replaces: owl.v1", "")
	files.add("owl", 3, "stable", "", "")
	files.add("owl", 4, "stable", "replaces: owl.v3", "")
	expect(t, run(t, files, Options{}).Findings,
		"owl/4/metadata/annotations.yaml:3 blocking ...2 heads: owl.v2, owl.v4",
		"owl/3/manifests/csv.yaml:5 warning VersionStranded: owl.v2...from 2.0.0, 1.0.0 to the head, 4.0.0. Add `replaces: owl.v2` to the spec of owl.v3.")

	files.add("owl", 3, "stable", "replaces: owl.2", "")
	expect(t, run(t, files, Options{}).Findings, "2 heads", "owl/3/manifests/csv.yaml:8 ...the package has no owl.2")

	files.add("owl", 3, "stable", "replaces: owl.v2", "")
	expect(t, run(t, files, Options{}).Findings)
}

func TestWhatOpmLetsThrough(t *testing.T) {
	requires := func(kind, value string) string { return "{type: " + kind + ", value: {" + value + "}}" }
	needing := func(properties ...string) []string {
		return []string{head, channel("stable", "name: v1"), version(1, properties...)}
	}
	for _, tt := range []struct {
		name  string
		blobs []string
		want  []string
	}{
		{"alone in a channel", []string{head, channel("stable", "name: v1", "name: v2, replaces: v1"), channel("fast", "name: v3"), version(1), version(2), version(3)},
			[]string{"c.yaml:6 warning VersionIsolated: v3...Add `replaces: v2` to the entry v3 in channel fast."}},
		{"alone, but replaced elsewhere", []string{head, channel("stable", "name: v1"), channel("fast", "name: v2, replaces: v1"), version(1), version(2)}, nil},
		{"two that skip each other", []string{head, channel("stable", "name: v1, skips: [v2]", "name: v2, skips: [v1]", "name: v3"), version(1), version(2), version(3)},
			[]string{"VersionStranded: v2...Add `replaces: v2` to the entry v3"}},
		{"a missing package", needing(requires("olm.package.required", "packageName: lark, versionRange: '>=1.0.0'")), []string{"c.yaml:6 ...no bundle provides lark >=1.0.0; needed by 1.0.0"}},
		{"a missing API", needing(requires("olm.gvk.required", "group: a.io, version: v1, kind: A")), []string{"no bundle provides the API A (a.io/v1)"}},
		{"a built-in API", needing(requires("olm.gvk.required", "group: apps, version: v1, kind: Deployment")), nil},
		{"one of two", needing(requires("olm.constraint", "any: {constraints: [{package: {packageName: lark}}, {package: {packageName: owl}}]}")), nil},
		{"a rule that nothing meets", needing(requires("olm.constraint", `cel: {rule: 'properties.exists(p, p.type == "x")'}`)), []string{"DependencyUnsatisfiable"}},
		{"an unreadable range", needing(requires("olm.package.required", "packageName: owl, versionRange: latest")), []string{"a dependency cannot be read"}},
	} {
		t.Run(tt.name, func(t *testing.T) { expect(t, run(t, blobs(tt.blobs...), Options{}).Findings, tt.want...) })
	}
}

func TestDependencyInAnotherCatalog(t *testing.T) {
	files, other := newTree(), newTree()
	files.add("owl", 1, "stable", "", "")
	files.put("owl/1/metadata/dependencies.yaml", `dependencies:
- {type: olm.package, value: {packageName: owl, version: 1.0.0}}
- {type: olm.package, value: {packageName: lark, version: '>=2.0.0'}}
`)
	other.add("lark", 1, "stable", "", "")
	expect(t, run(t, files, Options{With: []catalog.Catalog{open(t, other)}}).Findings, "owl/1/metadata/dependencies.yaml:3 warning DependencyUnsatisfiable")
	other.add("lark", 2, "stable", "", "")
	expect(t, run(t, files, Options{With: []catalog.Catalog{open(t, other)}}).Findings)
}

func TestTwoOwners(t *testing.T) {
	files := newTree()
	files.add("lark", 1, "stable", "", nestCRD("v1", "a"))
	files.add("owl", 1, "stable", "", nestCRD("v2", "a"))
	expect(t, run(t, files, Options{}).Findings, "owl/1/manifests/crd.yaml:4 warning CRDOwnedTwice...Nest.example.com: lark 1.0.0, owl 1.0.0")
	files.add("lark", 2, "stable", "", "")
	expect(t, run(t, files, Options{}).Findings, "note CRDOwnedTwice")
}

func TestCRDsAlongEdges(t *testing.T) {
	files := newTree()
	files.add("owl", 1, "stable", "", nestCRD("v1", "size", "description"))
	files.add("owl", 2, "stable", "replaces: owl.v1", strings.ReplaceAll(nestCRD("v1", "size", "description"), "More", "Less"))
	files.add("owl", 3, "stable", "replaces: owl.v2", nestCRD("v1", "size"))
	files.add("owl", 4, "stable", "replaces: owl.v3\n  skips: [owl.v1]", nestCRD("v2", "size"))
	expect(t, run(t, files, Options{}).Findings,
		"owl/3/manifests/crd.yaml:9 warning FieldRemoved: owl.v3: from 2.0.0, in CRD nests.example.com: v1 .description is removed",
		"owl/4/manifests/crd.yaml:9 warning VersionRemoved: owl.v4: from 3.0.0...v1 was the storage version")
}

func TestCRDsInImages(t *testing.T) {
	images := newTree()
	images.add("owl", 1, "stable", "", nestCRD("v1", "size", "colour"))
	images.add("owl", 2, "stable", "", nestCRD("v1", "size"))
	offer := func(v string) string {
		return "{type: olm.gvk, value: {group: example.com, kind: Nest, version: " + v + "}}"
	}
	files := blobs(head, channel("stable", "name: v1", "name: v2, replaces: v1"),
		version(1, offer("v1"), offer("v1alpha1")), strings.Replace(version(2, offer("v1")), "owl:1", "owl:2", 1))
	expect(t, run(t, files, Options{}).Findings, "c.yaml:8 warning VersionRemoved...loses version v1alpha1", "note CRDsNotCompared...Add --pull")

	pull := func(_ context.Context, image string) (fs.FS, error) {
		return fs.Sub(images, "owl/"+image[len(image)-1:])
	}
	expect(t, run(t, files, Options{Pull: pull}).Findings, "c.yaml:8 warning FieldRemoved...colour")

	refused := errors.New("refused")
	_, err := Lint(t.Context(), open(t, files), Options{Pull: func(context.Context, string) (fs.FS, error) { return nil, refused }})
	if !errors.Is(err, refused) {
		t.Errorf("got %v, want the pull's error", err)
	}
}

func TestFromOld(t *testing.T) {
	old := open(t, blobs(head, channel("stable", "name: v1", "name: v2, replaces: v1", "name: v3, replaces: v2"), version(1), version(2), version(3)))
	lost := func(documents ...string) *Result { return run(t, blobs(documents...), Options{From: old}) }

	expect(t, lost(head, channel("stable", "name: v3, replaces: v2"), version(3)).Findings,
		"c.yaml:4 warning UpgradeLost: v1...1.0.0 upgrades to 3.0.0 in the old catalog...Add `skips: [v1]` to the entry v3")
	expect(t, lost(head, channel("stable", "name: v4, skipRange: '<4.0.0'"), version(4)).Findings)
	expect(t, lost(head, channel("stable", "name: v2, replaces: v1"), version(2)).Findings, "UpgradeLost: v3...3.0.0 is the head...Put it back")
	expect(t, lost(strings.Replace(head, "stable", "fast", 1), channel("fast", "name: v3"), version(3)).Findings, "channel stable is gone, which strands 3.0.0, 2.0.0, 1.0.0")

	other := newTree()
	other.add("lark", 1, "stable", "", "")
	expect(t, run(t, other, Options{From: old}).Findings, "UpgradeLost: owl: the package is gone")
}

func TestBundleDirectories(t *testing.T) {
	owns := "customresourcedefinitions: {owned: [{name: nests.example.com, kind: Nest, version: v2}]}"
	for _, tt := range []struct{ name, spec, crd, file, text, want string }{
		{name: "no CRD", spec: owns, want: "owl/2/manifests/csv.yaml:8 blocking ...does not ship it"},
		{name: "another version", spec: owns, crd: nestCRD("v1", "a"), want: "blocking ...as Nest v2, but ships it as Nest v1"},
		{name: "an unknown field", spec: "replace: owl.v1", want: "owl/2/manifests/csv.yaml:8 warning ...spec.replace"},
		{name: "bad YAML", file: "manifests/x.yaml", text: "kind: Service\na: b: c\n", want: "owl/2/manifests/x.yaml:2 blocking CatalogBundleInvalid"},
		{name: "a kind", file: "manifests/x.yaml", text: "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n", want: "owl/2/manifests/x.yaml:2 blocking ...kind Pod"},
		{name: "a dependency", file: "metadata/dependencies.yaml", text: "dependencies:\n- type: other\n", want: "owl/2/metadata/dependencies.yaml:2 blocking ...unknown type"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			files := newTree()
			files.add("owl", 1, "stable", "", "")
			files.add("owl", 2, "stable", tt.spec, tt.crd)
			if tt.file != "" {
				files.put("owl/2/"+tt.file, tt.text)
			}
			expect(t, run(t, files, Options{}).Findings, tt.want)
		})
	}
}

func TestSampleThatSharesASupportedKind(t *testing.T) {
	files := newTree()
	files.add("owl", 1, "stable", "", "")
	files.put("owl/1/manifests/role.yaml", "apiVersion: iam.example.com/v1\nkind: Role\nmetadata: {name: a}\n")
	files.put("owl/1/manifests/secret.yaml", "apiVersion: vault.example.com/v1\nkind: Secret\nmetadata: {name: a}\n")
	expect(t, run(t, files, Options{}).Findings)
}

func TestTemplateIsNoCatalog(t *testing.T) {
	if _, err := Lint(t.Context(), open(t, blobs("{schema: olm.semver}")), Options{}); err == nil || !strings.Contains(testkit.Said(err), "build it first with: davit catalog build") {
		t.Errorf("got %v, want advice to build it", err)
	}
}

func TestTheLineToAddWorksForAnyName(t *testing.T) {
	for _, name := range []string{"owl.v1.0.0", "1.0", "no", "a, skipRange: '*'", "a`b\"c\\", "a\nb\x1b[2J", "*a #b"} {
		with := func(line string) fs.FS {
			return blobs(head, channel("stable", fmt.Sprintf("name: %q", name), "name: v2"+line), bundleBlob(name, "version: 1.0.0"), version(2))
		}
		found := run(t, with(""), Options{}).Findings
		expect(t, found, "2 heads", "VersionStranded")
		expect(t, run(t, with(", "+strings.Split(found[1].Fix, "`")[1]), Options{}).Findings)
	}
}

func TestASuggestedCommandQuotesTheCRDsName(t *testing.T) {
	files, crd := newTree(), strings.Replace(nestCRD("v1", "size"), "nests.example.com", "nests; echo $HOME", 1)
	files.add("owl", 1, "stable", "", crd)
	files.add("owl", 2, "stable", "replaces: owl.v1", strings.Replace(crd, "Namespaced", "Cluster", 1))
	expect(t, run(t, files, Options{}).Findings, "ScopeChanged...davit crd delete 'nests; echo $HOME' --backup")
}

func TestNoReplacesIsSuggestedWhereItIsIgnored(t *testing.T) {
	old, files := newTree(), newTree()
	files.put("owl/ci.yaml", "updateGraph: semver-mode")
	files.add("owl", 1, "alpha", "", "")
	files.add("owl", 2, "stable", "", "")
	files.add("owl", 3, "stable", "", "")
	expect(t, run(t, files, Options{}).Findings, "owl/1/metadata/annotations.yaml:3 warning VersionIsolated...Add stable to the channels of owl.v1")
	files.add("owl", 1, "alpha,stable", "", "")
	expect(t, run(t, files, Options{}).Findings)

	old.add("owl", 0, "stable", "", "")
	expect(t, run(t, files, Options{From: open(t, old)}).Findings, "UpgradeLost...Add `skips: [owl.v0]` to the spec of owl.v1.")
	files.add("owl", 1, "alpha,stable", "skips: [owl.v0]", "")
	expect(t, run(t, files, Options{From: open(t, old)}).Findings)
}
