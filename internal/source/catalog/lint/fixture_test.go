package lint

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/source/catalog"
	"github.com/davit-k8s/davit/internal/testkit"
)

func open(t testing.TB, fsys fs.FS) catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(fsys, catalog.Options{Name: "test"})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func run(t testing.TB, fsys fs.FS, options Options) *Result {
	t.Helper()
	result, err := Lint(t.Context(), open(t, fsys), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// expect compares the findings, in order, with texts that "FILE:LINE FINDING" must contain, each split at "...".
func expect(t *testing.T, found finding.List, want ...string) {
	t.Helper()
	got := make([]string, len(found))
	matches := len(got) == len(want)
	for i, f := range found {
		got[i] = fmt.Sprintf("%s:%d %s %s", f.File, f.Line, f.Severity, f.Worded(testkit.Flags()))
		matches = matches && !slices.ContainsFunc(strings.Split(want[i], "..."), func(part string) bool { return !strings.Contains(got[i], part) })
	}
	if !matches {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// blobs returns a catalog of one file, in which blob number n is on line 2n.
func blobs(documents ...string) fstest.MapFS {
	return fstest.MapFS{"c.yaml": {Data: []byte("---\n" + strings.Join(documents, "\n---\n") + "\n")}}
}

const head = "{schema: olm.package, name: owl, defaultChannel: stable}"

func channel(name string, entries ...string) string {
	return fmt.Sprintf("{schema: olm.channel, package: owl, name: %q, entries: [{%s}]}", name, strings.Join(entries, "}, {"))
}

// version returns the bundle vN at version N.0.0.
func version(n int, properties ...string) string {
	return bundleBlob(fmt.Sprint("v", n), fmt.Sprintf("version: %d.0.0", n), properties...)
}

func bundleBlob(name, identity string, properties ...string) string {
	properties = append([]string{"{type: olm.package, value: {packageName: owl, " + identity + "}}"}, properties...)
	return fmt.Sprintf("{schema: olm.bundle, package: owl, name: %q, image: example.com/owl:1, properties: [%s]}", name, strings.Join(properties, ", "))
}

// tree is a catalog of bundle directories.
type tree struct{ fstest.MapFS }

func newTree() tree { return tree{fstest.MapFS{}} }

func (t tree) put(name, text string) { t.MapFS[name] = &fstest.MapFile{Data: []byte(text)} }

// add writes PACKAGE/N, which is PACKAGE.vN at version N.0.0. spec starts on line 8 of its CSV.
func (t tree) add(pkg string, n int, channels, spec, crd string) {
	dir := fmt.Sprint(pkg, "/", n)
	t.put(dir+"/metadata/annotations.yaml", strings.ReplaceAll(fmt.Sprintf(`annotations:
  ~package.v1: %s
  ~channels.v1: %s
  ~channel.default.v1: stable
  ~mediatype.v1: registry+v1
  ~manifests.v1: manifests/
  ~metadata.v1: metadata/
`, pkg, channels), "~", annotationPrefix))
	t.put(dir+"/manifests/csv.yaml", fmt.Sprintf(`apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: %s.v%d
spec:
  version: %[2]d.0.0
  installModes: [{type: AllNamespaces, supported: true}]
  %s
`, pkg, n, spec))
	if crd != "" {
		t.put(dir+"/manifests/crd.yaml", crd)
	}
}

func nestCRD(version string, fields ...string) string {
	text := `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nests.example.com
spec:
  group: example.com
  names: {kind: Nest, plural: nests}
  scope: Namespaced
  versions:
  - name: ` + version + `
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`
	for _, name := range fields {
		text += "          " + name + ":\n            description: |-\n              What it is.\n\n              More.\n            type: string\n"
	}
	return text
}
