package chart

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"text/template/parse"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/release"
)

// files is a chart by its paths. Chart.yaml may be left out.
type files map[string]string

func (f files) load(t testing.TB) *Chart {
	t.Helper()
	fsys := fstest.MapFS{metadataFile: {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")}}
	for name, text := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	chart, err := Load(fsys)
	if err != nil {
		t.Fatal(err)
	}
	return chart
}

func (f files) render(t *testing.T, o Options) *Output {
	t.Helper()
	out, err := f.load(t).Render(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func object(kind, name, rest string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n" + rest + "\n"
}

func names(documents []Document) string {
	var all []string
	for _, d := range documents {
		all = append(all, d.Object.GetName())
	}
	return strings.Join(all, " ")
}

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true, weight: 1000000}]}
`

func TestOrder(t *testing.T) {
	chart := files{
		"templates/a.yaml":    object("Service", "service", "") + "---\n# nothing\n---\n" + object("Zebra", "zebra", ""),
		"templates/b.yaml":    "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Secret, metadata: {name: secret}}]}",
		"templates/NOTES.txt": "Hello {{ .Release.Name }}",
		"templates/a.yaml~":   "{{ ignored",
		"crds/widget.yaml":    widgetCRD,
		".helmignore":         "skip.yaml",
		"templates/skip.yaml": "{{ ignored",
	}
	out := chart.render(t, Options{Name: "x"})
	if got, want := names(out.Documents), "widgets.example.com secret service zebra"; got != want || out.Notes != "Hello x" {
		t.Errorf("got %q with notes %q, want %q", got, out.Notes, want)
	}
	if got, want := names(chart.render(t, Options{Bare: true}).Documents), "service zebra secret widgets.example.com"; got != want {
		t.Errorf("bare: got %q, want %q", got, want)
	}
}

func TestSubchartsFollowEachRendersValues(t *testing.T) {
	chart := files{
		metadataFile: `{apiVersion: v2, name: app, version: 1.0.0, dependencies: [
			{name: db, version: 1.0.0, alias: first, condition: first.enabled}, {name: db, version: 1.0.0, alias: second}]}`,
		"values.yaml":                "global: {env: prod}\nsecond: {size: big}",
		"charts/db/Chart.yaml":       "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.yaml":      "size: small",
		"charts/db/templates/a.yaml": object("ConfigMap", "{{ .Chart.Name }}-{{ .Values.size }}-{{ .Values.global.env }}", ""),
	}.load(t)
	for _, enabled := range []bool{false, true} {
		out, err := chart.Render(t.Context(), Options{Values: map[string]any{"first": map[string]any{"enabled": enabled}}})
		if err != nil {
			t.Fatal(err)
		}
		want := map[bool]string{false: "second-big-prod", true: "first-small-prod second-big-prod"}[enabled]
		if got := names(out.Documents); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCapabilities(t *testing.T) {
	chart := files{
		"crds/widget.yaml": widgetCRD,
		"templates/a.yaml": object("ConfigMap", `{{ .Capabilities.KubeVersion.Minor }}
			{{- range list "v1/Pod" "apps/v1" "example.com/v1/Widget" }}-{{ $.Capabilities.APIVersions.Has . }}{{ end }}`, ""),
	}
	cluster := &release.Cluster{Version: "v1.31.2-gke.1", APIs: map[schema.GroupVersionKind]release.API{{Version: "v1", Kind: "Pod"}: {}}}
	if got, want := names(chart.render(t, Options{Cluster: cluster}).Documents[1:]), "31-true-false-true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHeldCRDsEqualPrintedOnes(t *testing.T) {
	const read = `{{ $crd := .Files.Get "crd.yaml" | fromYaml }}`
	for name, template := range map[string]string{
		"alone":         read + "# comment\n{{ $crd | toYaml }}\n{{ $_ := set $crd `late` 1 }}",
		"with more":     read + "{{ toYaml $crd }}\nextra: 1",
		"changed twice": read + "{{ $_ := set $crd `a` 1 }}" + read + "{{ toYaml $crd }}",
	} {
		t.Run(name, func(t *testing.T) {
			chart := files{"crd.yaml": widgetCRD, "templates/a.yaml": template,
				"templates/b.yaml": object("ConfigMap", `x{{ include "app/templates/a.yaml" . | sha256sum }}`, "")}
			got := chart.render(t, Options{})
			chart["templates/a.yaml"] = strings.NewReplacer("toYaml", "mustToYaml").Replace(template)
			if want := chart.render(t, Options{}); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got.Documents, want.Documents)
			}
		})
	}
}

func TestEndlessTemplateIsStopped(t *testing.T) {
	chart := files{"templates/a.yaml": "{{ range until 1000000 }}{{ range until 1000000 }}{{ end }}{{ end }}"}.load(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := chart.Render(ctx, Options{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v, want the deadline", err)
	}
}

func TestRenderErrorsNameTheTemplate(t *testing.T) {
	for template, want := range map[string]string{
		"\n{{ required `set a host` .Values.host }}": "app/templates/a.yaml:2:3): set a host",
		"{{ until 9999999999 }}":                     "at most",
		"{{ repeat 9999999999 `x` }}":                "would pass",
		"a: b: c":                                    "the output of app/templates/a.yaml",
		"a: b":                                       "no kind",
	} {
		_, err := files{"templates/a.yaml": template}.load(t).Render(t.Context(), Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", template, err, want)
		}
	}
}

func TestDecodeAgreesWithHelm(t *testing.T) {
	const text = "{a: yes, 1: 0755, on: 1e3, d: 2024-01-01, e: 1.50, f: ~, g: &x {h: [1]}, i: {<<: *x}, j: '1'}"
	var want map[string]any
	if err := yaml.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if got, err := (&funcs{parsed: map[string]any{}}).fromYAML(text); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func FuzzRewrittenTemplatesStillParse(f *testing.F) {
	f.Add("a: {{ randAlpha 3 | b64enc }}{{ with now }}{{ (genCA `x` 1).Cert }}{{ else }}{{ fromYaml . | toYaml }}{{ end }}")
	f.Fuzz(func(t *testing.T, text string) {
		parses := func(text string) bool {
			tree := parse.New("")
			tree.Mode = parse.SkipFuncCheck
			_, err := tree.Parse(text, "", "", map[string]*parse.Tree{})
			return err == nil
		}
		if rewritten := (outline{sites: map[string]site{}}).renameCalls("t", text); parses(text) != parses(rewritten) {
			t.Errorf("%q became %q", text, rewritten)
		}
	})
}
