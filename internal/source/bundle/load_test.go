package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
)

// files returns a bundle of testdata, with each pair of old and new text replaced.
func files(t *testing.T, name string, edits ...string) fstest.MapFS {
	t.Helper()
	source, fsys, all := os.DirFS("testdata/"+name), fstest.MapFS{}, ""
	names, _ := fs.Glob(source, "*/*")
	for _, name := range names {
		data, err := fs.ReadFile(source, name)
		if err != nil {
			t.Fatal(err)
		}
		all += string(data)
		fsys[name] = &fstest.MapFile{Data: []byte(strings.NewReplacer(edits...).Replace(string(data)))}
	}
	for pair := range slices.Chunk(edits, 2) {
		if !strings.Contains(all, pair[0]) {
			t.Fatalf("bundle %s has no %q", name, pair[0])
		}
	}
	return fsys
}

func with(fsys fstest.MapFS, name, text string) fstest.MapFS {
	fsys[name] = &fstest.MapFile{Data: []byte(text)}
	return fsys
}

func mustLoad(t *testing.T, fsys fs.FS) *Bundle {
	t.Helper()
	b, err := Load(fsys)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func codes(findings finding.List) []finding.Code {
	var list []finding.Code
	for _, f := range findings {
		if f.Severity != finding.Note {
			list = append(list, f.Code)
		}
	}
	return list
}

// facts is what an index keeps of a bundle.
func facts(m *Metadata) []string {
	list := []string{m.Name, m.Package, m.Version, m.DefaultChannel, strings.Join(m.Channels, "+"), m.Replaces, strings.Join(m.Skips, "+"), m.SkipRange}
	for _, p := range m.Properties() {
		list = append(list, p.Type+" "+string(p.Value))
	}
	return list
}

func TestLoad(t *testing.T) {
	want := []string{
		"shop.v1.2.0", "shop", "1.2.0", "stable", "stable+fast", "shop.v1.1.0", "shop.v1.1.1", "<1.2.0",
		`olm.package {"packageName":"shop","version":"1.2.0"}`,
		`olm.gvk {"group":"shop.example.com","kind":"Cart","version":"v1"}`,
		`olm.gvk.required {"group":"ledger.example.com","kind":"Account","version":"v1"}`,
		`olm.label {"label":"retail"}`,
		`olm.package.required {"packageName":"ledger","versionRange":">=2.0.0 <3.0.0"}`,
	}
	b := mustLoad(t, files(t, "shop"))
	skimmed, err := LoadMetadata(files(t, "shop"))
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []*Metadata{&b.Metadata, skimmed} {
		if got := facts(m); !slices.Equal(got, want) || len(m.Warnings) > 0 {
			t.Errorf("got %s\nwith %v", strings.Join(got, "\n"), m.Warnings)
		}
	}
}

func TestLoadOtherForms(t *testing.T) {
	want := mustLoad(t, files(t, "shop"))
	flat, inline := fstest.MapFS{}, [][]byte{}
	for _, name := range []string{"carts.crd.yaml", "metrics.yaml", "shop.csv.yaml"} {
		flat[name] = files(t, "shop")[path.Join(manifestsDir, name)]
		inline = append(inline, flat[name].Data)
	}
	objects, err := manifest.ParseObjects("f", slices.Concat(inline[0], []byte("---\n"), inline[1], []byte("---\n"), inline[2]))
	if err != nil {
		t.Fatal(err)
	}
	for name, read := range map[string]func() (*Bundle, error){
		"package manifests": func() (*Bundle, error) { return Load(flat) },
		"inline manifests":  func() (*Bundle, error) { return FromManifests("catalog", inline) },
		"objects":           func() (*Bundle, error) { return FromObjects("cluster", objects) },
	} {
		b, err := read()
		if err != nil || b.Package != "shop" || !reflect.DeepEqual(b.Objects, want.Objects) || !reflect.DeepEqual(b.CSV, want.CSV) {
			t.Errorf("%s: got %+v, %v", name, b, err)
		}
	}
	if !Detect(flat) || !Detect(files(t, "shop")) {
		t.Error("a bundle was not detected")
	}
	if Detect(with(fstest.MapFS{}, "manifests/crd.yaml", string(inline[0]))) {
		t.Error("plain manifests were taken for a bundle")
	}
}

func TestLoadIsLenient(t *testing.T) {
	for _, tt := range []struct {
		name string
		fsys fs.FS
		want finding.Code
	}{
		{"duplicate key", files(t, "shop", "  version: 1.2.0", "  version: 0.1.0\n  version: 1.2.0"), manifest.DuplicateKey},
		{"unknown fields in the CSV", files(t, "shop", "  displayName:", "  a: 1\n  b: 2\n  displayName:"), manifest.FieldDropped},
		{"unknown field in an object", files(t, "shop", "roleRef:", "rules: []\nroleRef:"), manifest.FieldDropped},
		{"v1beta1's field in a v1 CRD", files(t, "shop", "  scope:", "  version: v1\n  scope:"), manifest.FieldDropped},
		{"unquoted text", files(t, "shop", "value: EUR", "value: 1.10"), manifest.ValueUnquoted},
		{"wrong apiVersion of the CSV", files(t, "shop", "operators.coreos.com/v1alpha1", "v3alpha1"), ""},
		{"no apiVersion", files(t, "shop", "apiVersion: rbac.authorization.k8s.io/v1beta1\n", ""), ""},
		{"loose version", files(t, "shop", "version: 1.2.0", "version: v1.2"), ""},
		{"ignored files", with(files(t, "shop"), "manifests/._shop.csv.yaml", "\x00\x05"), ""},
		{"notes", with(files(t, "shop"), "manifests/README", "a: b: c"), BundleFileSkipped},
		{"folder", with(files(t, "shop"), "manifests/extra/a.yaml", ""), BundleFileSkipped},
		{"malformed dependencies", with(files(t, "shop"), "metadata/dependencies.yaml", "a: b: c"), DependenciesUnreadable},
		{"unknown type of dependency", files(t, "shop", "type: olm.gvk", "type: olm.api"), DependenciesUnreadable},
		{"bad range", files(t, "shop", ">=2.0.0 <3.0.0", "latest"), DependenciesUnreadable},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := mustLoad(t, tt.fsys)
			want := slices.DeleteFunc([]finding.Code{tt.want}, func(code finding.Code) bool { return code == "" })
			if !slices.Equal(codes(b.Warnings), want) || b.Version != "1.2.0" || len(b.Objects) != 4 {
				t.Errorf("got version %s, %d objects and %v", b.Version, len(b.Objects), b.Warnings)
			}
			if (b.DependencyErr != nil) != (tt.want == DependenciesUnreadable) {
				t.Errorf("DependencyErr = %v", b.DependencyErr)
			}
		})
	}
}

func TestLoadErrors(t *testing.T) {
	for want, fsys := range map[string]fs.FS{
		"manifests/a.yaml:1: invalid YAML":                   with(files(t, "shop"), "manifests/a.yaml", "a: b: c"),
		"manifests/z.yaml:1: a second ClusterServiceVersion": with(files(t, "shop"), "manifests/z.yaml", "kind: ClusterServiceVersion"),
		`shop.csv.yaml:12: spec.version "latest" is not`:     files(t, "shop", "version: 1.2.0", "version: latest"),
	} {
		if _, err := Load(fsys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := Load(files(t, "shop", kindCSV, "Other")); !errors.Is(err, ErrNoCSV) {
		t.Errorf("got %v, want ErrNoCSV", err)
	}
}

// FuzzBundle checks that no bundle makes loading or rendering panic.
func FuzzBundle(f *testing.F) {
	for _, name := range []string{"ledger/manifests/ledger.yaml", "shop/manifests/shop.csv.yaml"} {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data), "dependencies: [{type: olm.label, value: {label: a}}]")
	}
	f.Fuzz(func(t *testing.T, manifests, metadata string) {
		b, err := Load(with(with(fstest.MapFS{}, "manifests/a.yaml", manifests), "metadata/dependencies.yaml", metadata))
		if err != nil {
			return
		}
		if _, _, err := Render(b, Options{Namespace: "ops"}); err != nil {
			t.Fatal(err)
		}
	})
}
