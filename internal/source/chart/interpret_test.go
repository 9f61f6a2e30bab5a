package chart

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

func TestTheDefaultsSettleWhatAValueMeans(t *testing.T) {
	chart := files{
		"values.yaml":          "{vlan: {tag: 1}, app: {tag: latest}, image: {tag: null}, nets: [{tag: a}], ci: {on: a, 010: b}, at: {y: 1}}",
		"templates/a.yaml":     "{{/* {{ .Values.at.y }} */}}",
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/values.yaml": "{tag: latest, off: 1}",
	}.load(t)
	for _, tt := range []struct{ file, set, want string }{
		{set: "vlan.tag=100", want: `{"vlan":{"tag":100}}`},
		{set: "other.tag=100", want: `{"other":{"tag":100}}`},
		{set: "app.tag=100,image.tag=1,db.tag=2,nets[1].tag=3", want: `{"app":{"tag":"100"},"db":{"tag":"2"},"image":{"tag":"1"},"nets":[null,{"tag":"3"}]}`},
		{file: "{vlan: {tag: 20240101}, app: {tag: 20240101}}", want: `{"app":{"tag":"20240101"},"vlan":{"tag":20240101}}`},
		{file: "{vlan: {tag: 1.10}, app: {tag: 5}}", want: `{"app":{"tag":5.0},"vlan":{"tag":"1.10"}}`},
		{file: "{ci: {on: {a: x}, 010: z, no: 1}, db: {off: 2}}", want: `{"ci":{"8":"z","no":1.0,"true":{"a":"x"}},"db":{"false":2.0}}`},
		{file: "{at: {y: 2}, other: {on: 1}}", want: `{"at":{"y":2.0},"other":{"on":1.0}}`},
		{set: "ci.on=x", want: `{"ci":{"on":"x"}}`},
	} {
		user := valuesOf(t, tt.file)
		assignments, _ := values.Parser{}.Parse(values.Arg{Option: remedy.Set, Text: tt.set})
		if err := user.Set(assignments...); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(chart.Interpret(nil, user)); string(got) != tt.want {
			t.Errorf("%s%s: got %s, want %s", tt.file, tt.set, got, tt.want)
		}
	}
	if got := chart.Interpret(nil, valuesOf(t, "ci:\n  on: x")).OriginOf(values.Keys("ci", "true")); got.Line != 2 {
		t.Errorf("a renamed key is from %s", got)
	}
}

func TestMergeKeysAgreeWithHelm(t *testing.T) {
	const anchors = "a: &a {k: a, p: 1}\nb: &b {k: b, q: 2}\nm:\n  "
	for _, lines := range []string{"<<: *a;<<: *b", "<<: [*a, *b]", "k: own;<<: *a", "<<: *a;k: own", "<<: *a;k: own;<<: [*b, *a]"} {
		text := anchors + strings.ReplaceAll(lines, ";", "\n  ")
		want, err := loader.LoadValues(strings.NewReader(text))
		if got := valuesOf(t, text).Map(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v, %v", lines, got, want, err)
		}
	}
}

func TestFilesHasWhatHelmGives(t *testing.T) {
	chart := files{
		"files/.DS_Store": "", "files/._a": "", "files/a~": "", "crds/.keep": "", "crds/._widget.yaml": "\x00",
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/files/charts/a.tgz": "no archive",
		"templates/a.yaml": object("ConfigMap", `'{{ range $name, $_ := .Files }}{{ $name }} {{ end }}{{ .Subcharts.db.Files.Get "files/charts/a.tgz" }}'`, ""),
	}
	if got, want := names(chart.render(t, Options{}).Documents), "crds/._widget.yaml crds/.keep files/.DS_Store files/._a files/a~ no archive"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if chart.load(t).digest() != chart.with("files/b~", "").load(t).digest() {
		t.Error("an editor's backup made it another chart")
	}
}

func TestAListCanBeAHook(t *testing.T) {
	built := files{"templates/a.yaml": `
apiVersion: v1
kind: List
metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "3", other: x}}
items:
- {apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {helm.sh/hook-delete-policy: hook-failed}}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}`}.build(t, nil, Install{})
	if len(built.Component.Hooks) != 2 || len(built.Component.Objects) != 0 || built.Component.Hooks[0].Manifest.GetKind() != "ConfigMap" {
		t.Fatalf("got %+v", built.Component)
	}
	for _, hook := range built.Component.Hooks {
		if hook.Weight != 3 || len(hook.Delete) != 0 || hook.Manifest.GetAnnotations()["other"] != "" {
			t.Errorf("got %+v", hook)
		}
	}
}

func TestCapabilitiesHaveSubresources(t *testing.T) {
	chart := files{
		"crds/widget.yaml": strings.Replace(widgetCRD, "weight: 1000000", "subresources: {scale: {}}", 1),
		"templates/a.yaml": object("ConfigMap", `x{{ range list "v1/Eviction" "example.com/v1/Scale" "gone.io/v1" }}-{{ $.Capabilities.APIVersions.Has . }}{{ end }}`, ""),
	}
	pod := schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	cluster := &release.Cluster{
		APIs:         map[schema.GroupVersionKind]release.API{pod: {}},
		Subresources: map[schema.GroupVersionKind][]string{pod: {"Eviction"}, {Group: "gone.io", Version: "v1", Kind: "Gone"}: {"Scale"}},
	}
	if got, want := names(chart.render(t, Options{Cluster: beforeInstall(cluster, nil)}).Documents[1:]), "x-true-true-false"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
