package chart

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// helmRecordOf returns the release that Helm would have, had it rendered a Result and some more documents.
func helmRecordOf(t *testing.T, r *Result, more ...string) *HelmRelease {
	t.Helper()
	var text strings.Builder
	for _, o := range r.Component.Objects {
		text.WriteString("---\n" + toYAML(o.Manifest.Object) + "\n")
	}
	for _, document := range more {
		text.WriteString("---\n" + document)
	}
	record, _ := json.Marshal(map[string]any{
		"version": 1, "manifest": text.String(), "config": r.Chart.Values,
		"chart": map[string]any{"metadata": map[string]any{"name": "app", "version": "1.0.0"}},
	})
	helm, err := DecodeHelmRelease(base64.StdEncoding.AppendEncode(nil, record))
	if err != nil {
		t.Fatal(err)
	}
	return helm
}

func releaseOf(r *Result) *release.Release {
	return &release.Release{Components: []release.Component{r.Component}, GeneratedValues: r.GeneratedValues, Generated: r.Generated}
}

func asFormat1(r *Result) *release.Release {
	old := &release.Release{Components: []release.Component{r.Component}, Generated: map[string]string{"revision": "1"}}
	for i, draw := range r.GeneratedValues {
		old.Generated[fmt.Sprintf("draw|%s|$raw|#%d|app/templates/s.yaml", draw.Function, i)] = draw.Value
	}
	return old
}

// histories turn a first install into what the next run knows of it.
var histories = map[string]func(*testing.T, *Result) (*Result, Install){
	"recorded": func(_ *testing.T, first *Result) (*Result, Install) { return first, Install{} },
	"lost":     func(*testing.T, *Result) (*Result, Install) { return nil, Install{} },
	"Helm's": func(t *testing.T, first *Result) (*Result, Install) {
		return nil, Install{Adopting: helmRecordOf(t, first)}
	},
	"format 1": func(t *testing.T, first *Result) (*Result, Install) {
		old := asFormat1(first)
		return nil, Install{Generated: old.Generated, GeneratedValues: generated.ValuesOf(old), Applied: manifestsOf(first), EarlierValues: valuesOf(t, toYAML(first.Chart.Values))}
	},
}

func TestSettingsBesideAValueFollowWhileItStays(t *testing.T) {
	const before, after = "{user: admin, host: one.example}", "{user: operator, host: second.example}"
	for _, draw := range [][2]string{
		{`randAlphaNum 24`, ``}, {`randAlphaNum 13`, ``}, {`randAlphaNum 20`, `| sha256sum | trunc 16`}, {`randAscii 24`, `| urlquery`}, {`uuidv4`, `| replace "-" ""`},
	} {
		for _, text := range []string{
			`printf "%s:%s" .Values.user $v`,
			`printf "postgres://%s:%s@%s/db" .Values.user $v .Values.host`,
			`printf "Basic %s" (printf "%s:%s" .Values.user $v | b64enc)`,
			`dict "host" .Values.host "token" $v "user" .Values.user | toJson | b64enc`,
			`printf "config: %s\nhost: %s\n" (printf "user=%s\npassword=%s\n" .Values.user $v | b64enc) .Values.host`,
			`dict "auths" (dict .Values.host (dict "auth" (printf "%s:%s" .Values.user $v | b64enc))) | toJson | b64enc`,
			`printf "[main]\nsecret = %s\nhost = %s\nagain = %s\n" $v .Values.host $v`,
		} {
			chart := files{"values.yaml": before, "templates/s.yaml": object("Secret", "s", `{{ $raw := .Values.fixed | default (`+draw[0]+`) }}{{ $v := $raw `+draw[1]+" }}\ndata:\n  k: {{ "+text+" | b64enc }}")}
			first := chart.build(t, nil, Install{Values: valuesOf(t, before)})
			fixed := func(values string) any {
				given := valuesOf(t, strings.Replace(values, "}", ", fixed: "+first.GeneratedValues[0].Value+"}", 1))
				return field(t, chart.build(t, nil, Install{Values: given}), "s", "data.k")
			}
			for name, history := range histories {
				t.Run(name, func(t *testing.T) {
					last, in := history(t, first)
					live := cluster{}
					live.apply(first)
					in.Lookup = live.lookup
					for _, values := range []string{after, after, before} {
						in.Values = valuesOf(t, values)
						last = chart.build(t, last, in)
						// The one finding is that the user's name changes.
						others := slices.DeleteFunc(slices.Clone(last.Findings), func(f finding.Finding) bool { return strings.HasSuffix(f.Cause, "the name before it changes") })
						if got := field(t, last, "s", "data.k"); got != fixed(values) || len(others) > 0 {
							shown := func(text any) string { return generated.Decode(fmt.Sprint(text)) }
							t.Fatalf("%s in %s, with %s: %v\n got %q\nwant %q", draw, text, values, last.Findings, shown(got), shown(fixed(values)))
						}
						live.apply(last)
						in = Install{Lookup: live.lookup}
					}
				})
			}
		}
	}
}

func TestAnEncodedValueIsRegeneratedAndRolledBackAlone(t *testing.T) {
	w := newWorld(t, `stringData: {auth: 'Basic {{ printf "%s:%s" .Values.user (randAlphaNum 16) | b64enc }}'}`)
	pair := func(header string) (user, password string) {
		text, _ := fromBase64(strings.TrimPrefix(header, "Basic "))
		user, password, _ = strings.Cut(text, ":")
		return user, password
	}
	w.run("user: ann")
	first := releaseOf(w.last)
	_, old := pair(w.key("auth"))
	w.run("user: bob", "Secret/s:auth")
	user, password := pair(w.key("auth"))
	if user != "bob" || password == old || len(password) != 16 {
		t.Fatalf("after regenerating: %s:%s", user, password)
	}
	generated.Restore(first, releaseOf(w.last), false, nil)
	if user, back := pair(generated.FieldsOf(first.Components[0].Objects[0].Manifest)["data.auth"].Text); user != "ann" || back != password {
		t.Errorf("the rollback gives %s:%s, want ann:%s", user, back, password)
	}
}

func TestAnEncodedCopyFollowsAnEditedPassword(t *testing.T) {
	w := newWorld(t, `{{ $p := randAlphaNum 24 }}
stringData: {password: {{ $p }}, auth: {{ printf "%s:%s" .Values.user $p | b64enc }}}`)
	w.run("user: admin")
	w.edit("password", "rotated")
	if w.run("user: bob"); w.key("auth") != toBase64("bob:rotated") {
		t.Errorf("got %q", generated.Decode(w.key("auth")))
	}
}

func TestAdoptionGivesAListsOnlyPasswordToNoOtherUser(t *testing.T) {
	w := newWorld(t, `stringData: {all: "{{ range .Values.users }}{{ randAlphaNum 12 }}{{ end }}"}`)
	w.run("users: [ann]")
	adopted := w.chart.build(t, nil, Install{Adopting: helmRecordOf(t, w.last), Lookup: w.live.lookup, Values: valuesOf(t, "users: [bob]")})
	if field(t, adopted, "s", "stringData.all") == w.key("all") {
		t.Error("bob has ann's password")
	}
}

func TestANewPlaceGetsTheValueBehindAnEscapedOne(t *testing.T) {
	for _, filter := range []string{"urlquery", "toJson"} {
		w := newWorld(t, `{{ $p := randAscii 40 }}
data: {escaped: {{ $p | `+filter+` | b64enc }}{{ if .Values.plain }}, plain: {{ $p | b64enc }}{{ end }}}`)
		w.run("")
		want, escaped := partsOf(w.last.GeneratedValues[0].Value)[""], w.key("escaped")
		w.last = nil
		if w.run("plain: true"); w.key("plain") != want || w.key("escaped") != escaped {
			t.Errorf("%s: got %q and %q, want %q and %q", filter, w.key("plain"), w.key("escaped"), want, escaped)
		}
	}
}

func TestOnePasswordInAListOfRoutesStaysWhenTheyChange(t *testing.T) {
	chart := files{"templates/s.yaml": object("Secret", "s", `{{ $raw := print (randAlpha 1) (randAlphaNum 9) }}
stringData:
  conf: |
    cluster {
      authorization {
        user: "{{ .Values.user }}"
        password: "{{ $raw }}"
      }
      routes = [
        {{- range $i := until (int .Values.count) }}
        nats://{{ $.Values.user }}:{{ $raw }}@nats-{{ $i }}.headless:6222
        {{- end }}
      ]
    }`)}
	first := chart.build(t, nil, Install{Values: valuesOf(t, "{user: cluster, count: 3}")})
	password := partsOf(first.GeneratedValues[0].Value)[""] + partsOf(first.GeneratedValues[1].Value)[""]
	for name, history := range histories {
		for values, copies := range map[string]int{"{user: x, count: 5}": 6, "{user: cluster, count: 1}": 2, "{user: x, count: 3}": 4} {
			last, in := history(t, first)
			live := cluster{}
			live.apply(first)
			in.Lookup, in.Values = live.lookup, valuesOf(t, values)
			next := chart.with("README", "newer").build(t, last, in)
			if text := field(t, next, "s", "stringData.conf").(string); len(next.Findings) > 0 || strings.Count(text, password) != copies {
				t.Errorf("%s, with %s: %v\n%s", name, values, next.Findings, text)
			}
		}
	}
}

func TestARollbackGivesEachHashItsEarlierUser(t *testing.T) {
	auth := func(rel *release.Release) string {
		return generated.FieldsOf(rel.Components[0].Objects[0].Manifest)["data.auth"].Text
	}
	w := newWorld(t, `{{ $p := randAlphaNum 12 }}
stringData: {password: {{ $p }}, auth: "{{ htpasswd .Values.user $p }}"}`)
	w.run("user: admin")
	first := releaseOf(w.last)
	w.run("user: root", "Secret/s:password")
	if generated.Restore(first, releaseOf(w.last), false, nil); auth(first) != strings.Replace(w.key("auth"), "root:", "admin:", 1) {
		t.Errorf("got %s after %s", auth(first), w.key("auth"))
	}

	w = newWorld(t, `stringData:{{ $all := list }}{{ range .Values.users }}{{ $p := randAlphaNum 12 }}{{ $all = append $all (htpasswd . $p) }}
  {{ . }}: {{ $p }}{{ end }}
  auth: {{ join "\n" $all | quote }}`)
	w.run("users: [ann, bob]")
	first, want := asFormat1(w.last), w.key("auth")
	w.run("users: [bob, cy]")
	if generated.Restore(first, releaseOf(w.last), false, nil); auth(first) != want {
		t.Errorf("got %s, want %s", auth(first), want)
	}
}

func TestAValueThatMayHaveMovedToAnotherObjectIsNamed(t *testing.T) {
	w := &world{T: t, live: cluster{}, chart: files{"templates/s.yaml": object("Secret", "{{ .Values.name }}", "stringData: {k: {{ randAlpha 12 }}}")}}
	w.run("name: one")
	if found := w.plan("name: two").Findings; !found.Has(GeneratedValueDropped) {
		t.Errorf("findings = %v", found)
	}
}

func TestAListOfGivenAndGeneratedPasswordsKeepsEachWithItsUser(t *testing.T) {
	w := newWorld(t, `{{ $all := list }}{{ range .Values.users }}{{ $all = append $all (.password | default (randAlphaNum 12)) }}{{ end }}
stringData: {all: {{ join "," $all | quote }}}`)
	w.run("users: [{name: ann, password: given-one}, {name: bob}, {name: cy}]")
	was := strings.Split(w.key("all"), ",")
	w.last = nil
	if w.run("users: [{name: ann, password: given-one}, {name: cy}, {name: bob}]"); w.key("all") != "given-one,"+was[2]+","+was[1] {
		t.Errorf("got %s after %s", w.key("all"), was)
	}
	if found := w.plan("users: [{name: bob}, {name: cy}, {name: ann}]").Findings; !found.Has(GeneratedValueDropped) {
		t.Errorf("ann's password goes with the findings %v", found)
	}
}

func TestAPasswordGoesByAnItemsUserBeforeItsName(t *testing.T) {
	w := newWorld(t, `stringData:
  sql: |{{ range .Values.dbs }}
    CREATE USER {{ .user }} PASSWORD '{{ randAlphaNum 12 }}'; CREATE DATABASE {{ .name }};{{ end }}`)
	w.run("dbs: [{name: shop, user: ann}, {name: blog, user: bob}]")
	was := strings.Split(w.key("sql"), "'")
	w.run("dbs: [{name: shop, user: zed}, {name: news, user: bob}]")
	if now := strings.Split(w.key("sql"), "'"); now[1] == was[1] || now[3] != was[3] {
		t.Errorf("got %s after %s", now, was)
	}
}

func TestAKeyWithAnIndexSaysWhenItPassesToAnotherUser(t *testing.T) {
	w := newWorld(t, `stringData:{{ range $i, $user := .Values.users }}
  password-{{ $i }}: {{ randAlphaNum 12 }}{{ end }}`)
	w.run("users: [ann, bob]")
	if found := w.plan("users: [bob]").Findings; !found.Has(GeneratedValueKept) {
		t.Errorf("findings = %v", found)
	}
}

func TestAHashOfTheTimeStaysOnlyInASecretsKey(t *testing.T) {
	w := newWorld(t, `stringData: {key: {{ now | toString | sha256sum | quote }}, at: {{ now | toString | quote }}}`)
	w.chart["templates/c.yaml"] = object("ConfigMap", "c", `data: {run: {{ now | toString | sha256sum | quote }}}`)
	w.run("")
	key, at, run := w.key("key"), w.key("at"), field(t, w.last, "c", "data.run")
	if w.run(""); field(t, w.last, "c", "data.run") != run {
		t.Error("a rerun moved the time")
	}
	for _, values := range []string{"a: 1", "a: 2"} {
		if w.run(values); w.key("key") != key || w.key("at") == at || field(t, w.last, "c", "data.run") == run {
			t.Errorf("%s: got %v", values, w.live)
		}
		w.last = nil
	}
}
