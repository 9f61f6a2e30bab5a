package chart

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/testkit"
)

// build renders as a run after last would. Without a Lookup, the cluster has just what last applied.
func (f files) build(t *testing.T, last *Result, in Install) *Result {
	t.Helper()
	live := cluster{}
	if last != nil {
		in.Generated, in.GeneratedValues, in.Applied = last.Generated, last.GeneratedValues, manifestsOf(last)
		in.Earlier = last.Chart
		live.apply(last)
	}
	if in.Lookup == nil {
		in.Lookup = live.lookup
	}
	result, err := f.load(t).Build(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func manifestsOf(r *Result) []*unstructured.Unstructured {
	return slices.Collect(maps.Values(generated.Objects(&release.Release{Components: []release.Component{r.Component}})))
}

// cluster is objects by kind and name, as a server would give them.
type cluster map[string]*unstructured.Unstructured

func (c cluster) lookup(_ context.Context, q Query) (map[string]any, error) {
	if object := c[q.Kind+"/"+q.Name]; object != nil {
		return object.DeepCopy().Object, nil
	}
	return nil, nil
}

func (c cluster) apply(r *Result) {
	clear(c)
	for _, manifest := range manifestsOf(r) {
		object := manifest.DeepCopy()
		entries, _ := object.Object["stringData"].(map[string]any)
		for key, value := range entries {
			_ = unstructured.SetNestedField(object.Object, toBase64(fmt.Sprint(value)), "data", key)
		}
		delete(object.Object, "stringData")
		c[object.GetKind()+"/"+object.GetName()] = object
	}
}

// text returns what a key of a Secret contains.
func (c cluster) text(name, key string) string {
	return generated.FieldsOf(c["Secret/"+name])[generated.KeyPath(key)].Text
}

func (f files) with(name, text string) files {
	changed := maps.Clone(f)
	changed[name] = text
	return changed
}

// field returns a value of the object with that name.
func field(t *testing.T, r *Result, name, text string) any {
	t.Helper()
	path, _ := values.ParsePath(text)
	for _, object := range r.Component.Objects {
		if value, ok := path.Find(object.Manifest.Object); ok && object.Manifest.GetName() == name {
			return value
		}
	}
	t.Fatalf("%s has no %s", name, text)
	return nil
}

func valuesOf(t *testing.T, text string) *values.Tree {
	t.Helper()
	layers, err := values.Read("file", "my.yaml", []byte(text), manifest.Strict)
	if err != nil {
		t.Fatal(err)
	}
	return values.New(layers...)
}

var secretive = files{
	"templates/secret.yaml": object("Secret", "secret", `{{- $ca := genCAWithKey "ca" 365 (genPrivateKey "ecdsa") }}
{{- $cert := genSignedCertWithKey (.Values.host | default "a") nil nil 365 $ca (genPrivateKey "ecdsa") }}
data:
  password: {{ randAlphaNum 16 | b64enc }}
  ca: {{ $ca.Cert | b64enc }}
  cert: {{ $cert.Cert | b64enc }}
  id: {{ tpl "{{ uuidv4 }}" . | b64enc }}`),
	"templates/app.yaml": object("Deployment", "app", `spec:
  template:
    metadata:
      annotations:
        checksum: {{ include "app/templates/secret.yaml" . | sha256sum }}
        at: "{{ now | date "15:04:05.000000000" }} {{ .Release.Revision }} {{ .Release.IsInstall }}"
        keys: {{ keys (dict "a" 1 "b" 2 "c" 3 "d" 4) | join "" }}`),
}

func TestRerunChangesNothing(t *testing.T) {
	first, other := secretive.build(t, nil, Install{}), secretive.build(t, nil, Install{})
	if again := secretive.build(t, first, Install{}); !reflect.DeepEqual(first.Component, again.Component) || !maps.Equal(first.Generated, again.Generated) {
		t.Errorf("a rerun gave\n%v\nafter\n%v", again, first)
	}
	if field(t, first, "secret", "data.password") == field(t, other, "secret", "data.password") {
		t.Error("two installs have one password")
	}
	if first.Fingerprint == "" || first.Fingerprint != other.Fingerprint {
		t.Errorf("two plans of one install have the fingerprints %q and %q", first.Fingerprint, other.Fingerprint)
	}
	if changed := secretive.build(t, nil, Install{Values: valuesOf(t, "host: b")}); changed.Fingerprint == first.Fingerprint {
		t.Error("other values gave the same fingerprint")
	}
}

func TestUpgradeKeepsSecrets(t *testing.T) {
	first := secretive.build(t, nil, Install{})
	secret := secretive["templates/secret.yaml"]
	for name, tt := range map[string]struct {
		chart   files
		values  string
		changed []string
	}{
		"a password is added before it": {chart: secretive.with("templates/secret.yaml",
			strings.Replace(secret, "data:\n  password", "data:\n  admin: {{ randAlphaNum 16 | b64enc }}\n  password", 1))},
		"a variable is renamed": {chart: secretive.with("templates/secret.yaml", strings.ReplaceAll(secret, "$ca", "$authority"))},
		"its file is renamed":   {chart: files{"templates/moved.yaml": secret}},
		"the host changes":      {chart: secretive, values: "host: b", changed: []string{"cert"}},
	} {
		t.Run(name, func(t *testing.T) {
			next := tt.chart.build(t, first, Install{Values: valuesOf(t, tt.values)})
			for _, key := range []string{"password", "ca", "cert", "id"} {
				changed := field(t, first, "secret", "data."+key) != field(t, next, "secret", "data."+key)
				if changed != slices.Contains(tt.changed, key) {
					t.Errorf("%s changed: %v", key, changed)
				}
			}
			if next.Generated[revisionKey] != "2" {
				t.Errorf("revision = %s, want 2", next.Generated[revisionKey])
			}
		})
	}
}

func TestCertificateIsRenewedInItsLastThird(t *testing.T) {
	ca, _ := fromBase64(field(t, secretive.build(t, nil, Install{}), "secret", "data.ca").(string))
	value := toJSON(map[string]string{"Cert": ca})
	for days, want := range map[int]bool{240: false, 250: true} {
		if got := dueForRenewal(value, value, time.Now().AddDate(0, 0, days)); got != want {
			t.Errorf("after %d days: %v, want %v", days, got, want)
		}
	}
}

func TestLookupTellsTheTruthOnARerun(t *testing.T) {
	chart := files{"templates/a.yaml": object("ConfigMap", "own", `data:
  existed: "{{ not (empty (lookup "v1" "ConfigMap" "" "own")) }}"`)}
	first := chart.build(t, nil, Install{})
	if before, after := field(t, first, "own", "data.existed"), field(t, chart.build(t, first, Install{}), "own", "data.existed"); before != "false" || after != "true" {
		t.Errorf("the chart saw %v, then %v", before, after)
	}
}

func TestRerunDoesNotSeeItsOwnAPIs(t *testing.T) {
	chart := files{"templates/a.yaml": `{{ if not (.Capabilities.APIVersions.Has "example.com/v1") }}` + widgetCRD + "{{ end }}"}
	in := Install{Cluster: &release.Cluster{APIs: map[schema.GroupVersionKind]release.API{{Version: "v1", Kind: "Pod"}: {}}}}
	first := chart.build(t, nil, in)
	in.Cluster.APIs[ServedKinds(first.Component.Objects[0].Manifest)[0]] = release.API{}
	if again := chart.build(t, first, in); !reflect.DeepEqual(first.Component, again.Component) {
		t.Errorf("installing changed the render to %v", again.Component.Objects)
	}
}

func TestHooksAndKeep(t *testing.T) {
	annotated := func(kind, name, annotations string) string {
		return object(kind, name, "  annotations: {"+annotations+"}") + "---\n"
	}
	chart := files{
		"crds/a.yaml": widgetCRD, "crds/b.yaml": widgetCRD,
		"templates/a.yaml": annotated("Job", "late", `helm.sh/hook: "pre-install, Post-Upgrade", helm.sh/hook-weight: "5", helm.sh/hook-delete-policy: hook-succeeded`) +
			annotated("Job", "early", `helm.sh/hook: pre-delete, helm.sh/hook-weight: "-1"`) +
			annotated("Pod", "test", `helm.sh/hook: test`) + annotated("Secret", "kept", `helm.sh/resource-policy: keep`) +
			strings.Replace(widgetCRD, "name: widgets.example.com", "name: hooked.example.com, annotations: {helm.sh/hook: pre-install}", 1),
	}
	result := chart.build(t, nil, Install{})
	var got []string
	for _, o := range result.Component.Objects {
		got = append(got, fmt.Sprint(o.Manifest.GetName(), " ", o.Keep))
	}
	for _, h := range result.Component.Hooks {
		got = append(got, fmt.Sprint(h.Manifest.GetName(), h.Events, h.Weight, h.Delete))
	}
	want := []string{"widgets.example.com false", "kept true", "hooked.example.com false", "early[pre-delete] -1 []", "late[pre-install post-upgrade] 5 [hook-succeeded]"}
	if !slices.Equal(got, want) || len(result.Findings) > 0 || len(result.Component.Tests) != 1 {
		t.Errorf("got %q with %v, want %q", got, result.Findings, want)
	}
	if hooks := chart.build(t, nil, Install{NoHooks: true}).Component.Hooks; len(hooks) > 0 {
		t.Errorf("with NoHooks: %v", hooks)
	}
}

func TestFindings(t *testing.T) {
	chart := files{
		metadataFile:  `{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: ">=1.30"}`,
		"values.yaml": "replicas: 1",
		"values.schema.json": `{"properties": {"replicas": {"type": "integer"}, "list": {"items": {"pattern": "^x"}},
			"remote": {"$ref": "http://127.0.0.1:1/k8s.json#/definitions/Pod"}, "local": {"$ref": "other.json"}}}`,
		"charts/db/Chart.yaml":         "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.schema.json": `{"required": ["size"]}`,
	}
	result := chart.build(t, nil, Install{
		Values: valuesOf(t, "remote: 1\nreplicas: two\nlist: [hunter2]\nreplcias: 1"), Cluster: &release.Cluster{Version: "v1.29.0-eks-1"},
	})
	var got []string
	for _, f := range result.Findings {
		got = append(got, fmt.Sprintf("%s %d %s", f.Code, f.Line, f.Cause))
	}
	want := []string{
		"ChartKubeVersion 0 version 1.0.0 needs Kubernetes >=1.30, and this is v1.29.0-eks-1",
		"ChartValuesInvalid 2 replicas: got string, want integer",
		"ChartValuesInvalid 3 list[0]: does not match the pattern ^x",
		"ChartValuesInvalid 0 db: missing property 'size'",
		`ChartValueUnknown 4 the chart never mentions "replcias"`,
		"ChartSchemaIncomplete 0 its schema refers to http://127.0.0.1:1/k8s.json, which is not fetched",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestMissingSubchartIsRefused(t *testing.T) {
	chart := files{metadataFile: "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: db}]}"}.load(t)
	if _, err := chart.Build(t.Context(), Install{}); err == nil || !strings.Contains(err.Error(), "depends on db") {
		t.Errorf("error = %v, want the missing subchart", err)
	}
}

func TestAdoptionKeepsWhatHelmGenerated(t *testing.T) {
	theirs := secretive.build(t, nil, Install{})
	helm := helmRecordOf(t, theirs, object("Service", "dropped", ""))
	adopted := secretive.build(t, nil, Install{Adopting: helm})
	if got, want := len(adopted.Component.Inherited), len(theirs.Component.Objects)+1; got != want {
		t.Errorf("%d of Helm's manifests are inherited, want %d", got, want)
	}
	superseded := len(adopted.Component.Superseded)
	adopted.Component.Inherited, adopted.Component.Superseded = nil, nil
	if !reflect.DeepEqual(adopted.Component, theirs.Component) || superseded <= len(theirs.Component.Objects) {
		t.Errorf("adopting changed the objects, or missed the Service: %v", adopted.Findings)
	}
	if again := secretive.build(t, adopted, Install{}); !reflect.DeepEqual(again.Component, theirs.Component) || !maps.Equal(again.Generated, adopted.Generated) {
		t.Error("a rerun changed something")
	}
	if next := secretive.with("README", "new").build(t, adopted, Install{}); !reflect.DeepEqual(field(t, next, "secret", "data"), field(t, theirs, "secret", "data")) {
		t.Error("an upgrade changed the Secret")
	}
	next := secretive.build(t, adopted, Install{Values: valuesOf(t, "host: b")})
	if field(t, next, "secret", "data.ca") == field(t, theirs, "secret", "data.ca") {
		t.Error("Helm's CA was kept beside a certificate that it did not sign")
	}
	if field(t, next, "secret", "data.password") != field(t, theirs, "secret", "data.password") {
		t.Error("the password went with the certificate")
	}
}

func FuzzDecodeHelmRelease(f *testing.F) {
	f.Add([]byte(`{"manifest": "---\nkind: List\napiVersion: v1\nitems: [1]", "config": {"a": 1e7}}`))
	f.Fuzz(func(_ *testing.T, record []byte) {
		if helm, err := DecodeHelmRelease(base64.StdEncoding.AppendEncode(nil, record)); err == nil {
			helm.Layer()
		}
	})
}

func TestHooksAsHelmReadsThem(t *testing.T) {
	job := func(metadata, events string) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {%s, annotations: {helm.sh/hook: %q}}}\n---\n", metadata, events)
	}
	chart := files{"templates/a.yaml": job("name: blank", "") + job("name: unknown", "pre-install,crd-install") + job("name: tested", "test,pre-install") +
		job("generateName: seed-", "pre-install") + job("generateName: seed-", "post-install")}
	result := chart.build(t, nil, Install{Name: "x"})
	var got []string
	for _, h := range result.Component.Hooks {
		got = append(got, h.Manifest.GetName())
	}
	if len(got) != 3 || got[0] == got[1] || len(got[0]) != len("seed-12345") || got[2] != "tested" || len(result.Component.Objects) > 0 || len(result.Findings) != 2 {
		t.Errorf("got the hooks %q and %d objects, with %v", got, len(result.Component.Objects), result.Findings)
	}
	if again := chart.build(t, result, Install{Name: "x"}); !reflect.DeepEqual(again.Component, result.Component) {
		t.Error("a rerun gave the hooks other names")
	}
}

func TestMetadataThatIsNotTextIsRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"labels: {app: web, release: 1.10}":                   `"release" in the labels`,
		"annotations: {helm.sh/hook: pre-delete, scan: true}": `"scan" in the annotations`,
	} {
		_, err := files{"templates/a.yaml": object("Secret", "a", "  "+entry)}.load(t).Build(t.Context(), Install{})
		if err == nil || !strings.Contains(err.Error(), "templates/a.yaml: "+want) {
			t.Errorf("%s: error = %v", entry, err)
		}
	}
}

func TestAHookThatDoesNotRunMayHaveAnyMetadata(t *testing.T) {
	for event, noHooks := range map[string]bool{"test": false, "pre-install": true} {
		chart := files{"templates/a.yaml": object("Pod", "a", "  annotations: {helm.sh/hook: "+event+", version: 1.10}")}
		if built := chart.build(t, nil, Install{NoHooks: noHooks}); len(built.Component.Objects)+len(built.Component.Hooks) > 0 || built.Findings.Has(HookSkipped) != noHooks {
			t.Errorf("%s: got %v, with %v", event, built.Component, built.Findings)
		}
	}
}

func TestADamagedValueInAListIsAskedForWithItsList(t *testing.T) {
	helm := helmReleaseOf(t, 1, `{"tls": {"stores": [{"name": "a", "jks": "\ufffd"}, {"name": "b"}]}}`, "")
	if found := DamagedValues(values.New(helm.Layer())); len(found) != 1 || !strings.Contains(found[0].Worded(testkit.Flags()).Fix, "the whole list tls.stores ") {
		t.Errorf("findings = %v", found)
	}
}

func TestAdoptingAFailedInstallIsAnUpgrade(t *testing.T) {
	chart := files{"templates/a.yaml": object("Job", "migrate", "  annotations: {helm.sh/hook: 'post-install,post-upgrade'}")}
	for status, want := range map[string]bool{"deployed": false, "failed": true} {
		record := fmt.Appendf(nil, `{"version": 1, "info": {"status": %q}, "chart": {"metadata": {"name": "app", "version": "1.0.0"}}}`, status)
		helm, err := DecodeHelmRelease(base64.StdEncoding.AppendEncode(nil, record))
		if err != nil {
			t.Fatal(err)
		}
		if runs := slices.Contains(chart.build(t, nil, Install{Adopting: helm}).Component.Hooks[0].Events, release.PostInstall); runs != want {
			t.Errorf("%s: the hook runs: %t", status, runs)
		}
	}
}

func helmReleaseOf(t *testing.T, revision int, config, manifest string) *HelmRelease {
	t.Helper()
	record := fmt.Appendf(nil, `{"version": %d, "config": %s, "manifest": %q}`, revision, config, manifest)
	helm, err := DecodeHelmRelease(base64.StdEncoding.AppendEncode(nil, record))
	if err != nil {
		t.Fatal(err)
	}
	return helm
}

func TestHelmsNumbersComeBackAsTheyWere(t *testing.T) {
	helm := helmReleaseOf(t, 1, `{"small": 3, "half": 0.5, "file": 2000000, "set": [3000000, -3000000, 9007199254740993]}`,
		object("ConfigMap", "a", `data: {file: "2e+06"}`))
	want := map[string]any{"small": 3.0, "half": 0.5, "file": 2e6, "set": []any{int64(3000000), int64(-3000000), int64(9007199254740993)}}
	if got := helm.Layer().Values; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestAnUpgradeIsNumberedAfterHelmsFailedRevisions(t *testing.T) {
	chart := files{"templates/a.yaml": object("ConfigMap", "a", `data: {revision: "{{ .Release.Revision }}"}`)}
	helm := helmReleaseOf(t, 2, "null", "")
	helm.Later = []*HelmRelease{{Revision: 3}, {Revision: 4}}
	first := chart.build(t, nil, Install{Adopting: helm})
	helm.Later = nil
	for _, result := range []*Result{first, chart.build(t, first, Install{Adopting: helm})} {
		if got := field(t, result, "a", "data.revision"); got != "5" {
			t.Errorf("the revision is %v, want 5", got)
		}
	}
}
