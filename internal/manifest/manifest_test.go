package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubectlyaml "sigs.k8s.io/yaml"
)

const clean = `apiVersion: v1
kind: ConfigMap
metadata:
  name: café
  labels:
    app: shop
data:
  app: shop
  script: |
    one
    ---two
`

const cleanJSON = `{"apiVersion": "v1", "kind": "ConfigMap",
	"metadata": {"name": "caf\u00e9", "labels": {"app": "shop"}},
	"data": {"app": "shop", "script": "one\n---two\n"}}`

func inUTF16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// savedForms is one document as people and their tools save it.
func savedForms() map[string]string {
	return map[string]string{
		"byte-order mark":      byteOrderMark + clean,
		"mark after a join":    "# first\n" + byteOrderMark + "---\n" + clean,
		"CRLF":                 crlf("---\n" + clean + "---\n"),
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 of PowerShell": inUTF16(unicode.LittleEndian, unicode.UseBOM, crlf(clean)),
		"UTF-16 big-endian":    inUTF16(unicode.BigEndian, unicode.UseBOM, clean),
		"empty documents":      "---\n---\n# nothing\n--- # a comment\n" + clean + "---\nnull\n---\n\n",
		"directive and end":    "%YAML 1.2\n---\n" + clean + "...\n",
		"anchor and merge key": strings.NewReplacer("labels:", "labels: &common", "data:\n  app: shop", "data:\n  <<: *common").Replace(clean),
		"merge gives way":      strings.Replace(clean, "  script:", "  <<: [{app: other}]\n  script:", 1),
		"flow style":           `{apiVersion: v1, kind: ConfigMap, metadata: {name: café, labels: {app: shop}}, data: {app: shop, script: "one\n---two\n"}}`,
		"JSON":                 cleanJSON,
		"JSON after a marker":  "# made by a tool\n---\n" + cleanJSON + "\n---\n",
		"JSON of PowerShell":   inUTF16(unicode.LittleEndian, unicode.UseBOM, crlf(cleanJSON)),
		"JSON with a mark":     byteOrderMark + cleanJSON + "\n",
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	forms := savedForms()
	forms["List"] = `{"apiVersion": "v1", "kind": "List", "items": [` + cleanJSON + `]}`
	forms["empty List"] = "apiVersion: v1\nkind: List\nitems: []\n---\n" + clean
	forms["typed List"] = `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [` + strings.Replace(cleanJSON, `"apiVersion": "v1", "kind": "ConfigMap",`, "", 1) + `]}`
	forms["array"] = "[" + cleanJSON + "]"
	forms["exported"] = strings.Replace(clean, "metadata:\n", `status: {phase: Active}
metadata:
  uid: 5d0f
  resourceVersion: "81"
  creationTimestamp: 2026-01-02T03:04:05Z
  managedFields: [{manager: kubectl}]
  ownerReferences: [{uid: 77aa}]
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: "{}"
`, 1)
	want, err := ParseObjects("clean.yaml", []byte(clean))
	if err != nil || len(want) != 1 || want[0].GetName() != "café" {
		t.Fatalf("got %v, %v", want, err)
	}
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			if got, err := ParseObjects("f", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, %v\nwant %v", got, err, want)
			}
		})
	}
}

func TestCleanKeepsWhatWasWrittenOnPurpose(t *testing.T) {
	const (
		service  = "apiVersion: v1\nkind: Service\nmetadata: {name: a%s}\nspec: {clusterIP: %s}\n"
		exported = ", uid: b"
	)
	for text, kept := range map[string]bool{
		fmt.Sprintf(service, "", "10.0.0.9"):                                               true,
		fmt.Sprintf(service, exported, "None"):                                             true,
		fmt.Sprintf(service, exported, "10.0.0.9"):                                         false,
		"apiVersion: example.com/v1\nkind: A\nmetadata: {name: a}\nstatus: {clusterIP: x}": true,
	} {
		objects, err := ParseObjects("f", []byte(text))
		if err != nil || strings.Contains(fmt.Sprint(objects[0]), "clusterIP") != kept {
			t.Errorf("%s\ngave %v, %v", text, objects, err)
		}
	}
}

func TestScalarsAreTypedAsByKubectl(t *testing.T) {
	for _, scalar := range strings.Fields(`yes No ON off y n tRue ~ null Null 0 -7 +7 0644 0o17 08 0x1F 0b11 1_000 1.0 1.10 .5 1e3 1e-7
		1.2.3 1:30 2026-01-02 2026-01-02T03:04:05Z 9223372036854775807 1e400 500m 1Gi 0x1p2 Inf = "1" 'no' e3 -. +`) {
		text := []byte("v: " + scalar)
		asJSON, err := kubectlyaml.YAMLToJSON(text)
		var want any
		if err := errors.Join(err, utiljson.Unmarshal(asJSON, &want)); err != nil {
			t.Fatal(scalar, err)
		}
		documents, err := Parse("f", text, Strict)
		if err != nil {
			t.Fatal(scalar, err)
		}
		if got := documents[0].Value; !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %#v, and kubectl %#v", scalar, got, want)
		}
	}
}

const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n"

func TestErrorsGivePlaceAndFixButNoValue(t *testing.T) {
	bomb := "a0: &a0 [hunter2, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, tt := range []struct{ name, text, want string }{
		{"tab", secret + "\tpassword: hunter2\n", "f:6: invalid YAML: a tab is used to indent. Indent with spaces."},
		{"tab in a later document", clean + "---\n" + secret + "  a: b\n\tpassword: hunter2\n", "f:19: invalid YAML: a tab"},
		{"duplicate key", secret + "  p: hunter2\n  p: hunter2\n", `f:7: key "p" is set twice. Remove one`},
		{"duplicate key in JSON", "{\"p\": 1,\n\"p\": \"hunter2\"}", `f:2: key "p" is set twice`},
		{"no marker between objects", clean + clean, "f:12: key \"apiVersion\" is set twice. If a new object starts here, put a line of ---"},
		{"value read as an alias", secret + "  p: *hunter2\n", "f:6: invalid YAML: an alias names no anchor"},
		{"value read as a tag", secret + "  p: !hunter2\n", "f:6: a value starts with !"},
		{"colon in a value", secret + "  p: hunter2: x\n", "f:6: invalid YAML: mapping values are not allowed"},
		{"template", secret + "  p: {{ hunter2 }}\n", "f:6: a key is a mapping or a list, not text. If this is a template"},
		{"colour code", secret + "  p: \x1b[0mhunter2\n", "f:6: invalid YAML: control characters"},
		{"no-break space", "kind:\u00a0A\napiVersion: v1\n", "f:1: invalid YAML: mapping values are not allowed in this context. Replace the no-break"},
		{"code fence", "```yaml\n" + clean + "```\n", "f:1: invalid YAML: a Markdown code fence"},
		{"comment in JSON", "// note\n{\n\"a\": 1}", "f:1: invalid YAML: // does not start a comment"},
		{"Latin-1", secret + "  p: hunter2\xe9\n", "f:6: is not UTF-8 text"},
		{"UTF-16 with no mark", inUTF16(unicode.LittleEndian, unicode.IgnoreBOM, secret), "f:1: contains a zero byte, so it is binary, UTF-32, or UTF-16 without a byte-order mark"},
		{"UTF-32", "\xff\xfe\x00\x00a\x00\x00\x00", "f:1: contains a zero byte"},
		{"gzip", "\x1f\x8b\x08\x00", "f:1: contains a zero byte"},
		{"bad JSON", "{\"a\": 1,\n\"p\": \"hunter2\" \"b\": 2}", "f:2: invalid JSON"},
		{"JSON cut short", "{\"a\": 1,\n\"p\": \"hunter2", "f:2: invalid JSON: it ends before"},
		{"not an object", "hunter2", "f:1: the document is text, not a Kubernetes object"},
		{"misspelt apiVersion", "kind: A\napiversion: v1\n", `f:2: the object has no apiVersion. Is "apiversion" meant`},
		{"no name", "kind: A\napiVersion: v1\nmetadata: {namespace: a}", "f:3: the object has no metadata.name"},
		{"unquoted version", strings.Replace(clean, "app: shop", "app.io/version: 1.10", 1), `f:6: metadata.labels["app.io/version"] is a number, where text is expected. Put it in quotes.`},
		{"bad item of a List", "kind: List\nitems:\n- {kind: A, apiVersion: v1, metadata: {name: a}}\n- kind: B\n", "f:4: the object has no apiVersion"},
		{"alias bomb", bomb, "aliases expand to more than the limit"},
		{"alias of itself", "a: &a [*a]", "nested deeper than the limit"},
		{"deep YAML", "a: " + strings.Repeat("[", 20000), "nested deeper than the limit"},
		{"deep JSON", strings.Repeat(`{"a":`, 20000), "nested deeper than the limit"},
		{"too many values", "[" + strings.Repeat("1,", maxValues) + "1]", "more than the limit of 4000000 values"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, err := ParseObjects("f", []byte(tt.text))
			if _, placed := errors.AsType[*Error](err); !placed || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v\nwant %s", err, tt.want)
			}
		})
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestReadStopsAtTheLimit(t *testing.T) {
	if _, err := readLimited("stdin", endless{}, 0); err == nil || !strings.Contains(err.Error(), "limit of 128 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestLenientLastKeyWins(t *testing.T) {
	documents, err := Parse("f", []byte("a: 1\nb: 2\na: 3\n"), Lenient)
	if err != nil {
		t.Fatal(err)
	}
	d, warnings := documents[0], documents[0].Warnings
	if valueAt(d.Value, []any{"a"}) != int64(3) || d.LineOf("a") != 3 || len(warnings) != 1 || warnings[0].Code != DuplicateKey || warnings[0].Line != 3 {
		t.Errorf("got %v with %v", d.Value, warnings)
	}
}

func TestLineOf(t *testing.T) {
	documents, err := Parse("f", []byte(`first: 1
---
base: &base
  size: 1
list:
- a
- <<: *base
  name: b
---
{"x": 1}
{"y": [
  1,
  2]}
`), Strict)
	if err != nil || len(documents) != 4 {
		t.Fatal(documents, err)
	}
	for _, tt := range []struct {
		document int
		path     []any
		want     int
	}{
		{1, nil, 3},
		{1, []any{"list"}, 5},
		{1, []any{"list", 1, "name"}, 8},
		{1, []any{"list", 1, "size"}, 4},
		{1, []any{"list", 9, "name"}, 5},
		{3, []any{"y", 1}, 13},
	} {
		if got := documents[tt.document].LineOf(tt.path...); got != tt.want {
			t.Errorf("line of %v = %d, want %d", tt.path, got, tt.want)
		}
	}
}

func TestALinkedFolderIsNotPassedOver(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err = errors.Join(err, os.Symlink("../LICENSE", dir+"/LICENSE")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	if err := errors.Join(os.MkdirAll(dir+"/..data/apps", 0o700), os.WriteFile(dir+"/..data/apps/a.yaml", nil, 0o600), os.Symlink("..data/apps", dir+"/apps")); err != nil {
		t.Fatal(err)
	}
	if names, err := Files(root.FS(), "."); err != nil || !slices.Equal(names, []string{"apps/a.yaml"}) {
		t.Fatalf("got %q, %v", names, err)
	}
	if err := os.Symlink("../shared", dir+"/common"); err != nil {
		t.Fatal(err)
	}
	if _, err := Files(root.FS(), "."); err == nil || !strings.Contains(err.Error(), "common") {
		t.Errorf("got %v", err)
	}
}

func TestReadDirSkipsLitter(t *testing.T) {
	fsys := fstest.MapFS{}
	want := []string{"my app/B.YML", "my app/a é.yaml", "my app/sub/c.json"}
	for _, name := range want {
		fsys[name] = &fstest.MapFile{Data: []byte(cleanJSON)}
	}
	for _, name := range []string{".DS_Store", "._a.yaml", "a.yaml~", ".a.yaml.swp", "#a.yaml#", ".#a.yaml", "a.yaml.orig", "__MACOSX/a.yaml", ".git/a.yaml", "README.md"} {
		fsys["my app/"+name] = &fstest.MapFile{Data: []byte("\x00\x05\x16\x07")}
	}
	documents, err := ReadDir(fsys, "my app", Strict)
	var got []string
	for _, d := range documents {
		got = append(got, d.File)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSkim(t *testing.T) {
	for _, tt := range []struct{ name, text, want string }{
		{"mapping", "list:\n- big:\n    a: 1\n\n# note\n    b: 2\n  name: x\nbig: 1\n", `{"big":1,"list":[{"big":null,"name":"x"}]}`},
		{"list at the key's indentation", "list:\n  - name: x\n    big:\n    - 1\n  - name: z\n", `{"list":[{"big":null,"name":"x"},{"name":"z"}]}`},
		{"text that looks like the path", "text: |\n  list:\n    big: 1\n", `{"text":"list:\n  big: 1\n"}`},
		{"anchor in the skipped part", "list:\n  big: &a 1\nb: *a\n", `{"b":1,"list":{"big":1}}`},
	} {
		documents, err := Skim("f", []byte(tt.text), "list.big")
		if err != nil {
			t.Fatal(tt.name, err)
		}
		if got, _ := json.Marshal(documents[0].Value); string(got) != tt.want {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestWrite(t *testing.T) {
	objects, err := ParseObjects("f", []byte(`{"kind": "A", "apiVersion": "v1", "metadata": {"name": "a"},
		"spec": {"z": 10000000000, "on": "no", "version": "1.10", "when": "2026-01-02", "text": "a\nb\n", "ratio": 0.5}}`))
	var out bytes.Buffer
	if err := errors.Join(err, Write(&out, objects...)); err != nil {
		t.Fatal(err)
	}
	const want = `---
apiVersion: v1
kind: A
metadata:
  name: a
spec:
  "on": "no"
  ratio: 0.5
  text: |
    a
    b
  version: "1.10"
  when: "2026-01-02"
  z: 10000000000
`
	if out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

// FuzzParse checks that nothing panics, and that what is read survives being written.
func FuzzParse(f *testing.F) {
	for _, text := range savedForms() {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"<<": {"a": "<<"}, "b": ["=", "\u0085", " x", "0o7", "1e3"]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Skim("f", data, "data", "metadata.labels")
		for raw, err := range Stream("f", bytes.NewReader(data), Lenient) {
			if err == nil {
				_ = raw.Unmarshal(&settings{})
			}
		}
		documents, _ := Parse("f", data, Lenient)
		for _, d := range documents {
			d.LineOf("metadata", "labels", 0)
			_ = d.Decode(&settings{})
			text, err := Marshal(d.Value)
			if err != nil {
				t.Fatal(err)
			}
			again, err := Parse("written", text, Strict)
			if err != nil || len(again) != 1 || !reflect.DeepEqual(again[0].Value, d.Value) {
				t.Fatalf("%#v was written as %q and read as %v, %v", d.Value, text, again, err)
			}
		}
		_, _ = Objects(documents)
	})
}

// BenchmarkParse compares the readers on a document shaped like a large CRD.
func BenchmarkParse(b *testing.B) {
	text := []byte("kind: CustomResourceDefinition\nschema:\n")
	for i := range 8000 {
		text = fmt.Appendf(text, "  field%d:\n    description: What this field is for, told at some length.\n    type: string\n", i)
	}
	for _, reader := range []struct {
		name string
		read func() error
	}{
		{"davit", func() error { _, err := Parse("f", text, Strict); return err }},
		{"skim", func() error { _, err := Skim("f", text, "schema"); return err }},
		{"kubectl", func() error { return kubectlyaml.Unmarshal(text, new(any)) }},
	} {
		b.Run(reader.name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if err := reader.read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
