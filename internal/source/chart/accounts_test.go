package chart

import (
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/testkit"
)

func TestALoopThatCountsAListDrawsForItsItems(t *testing.T) {
	for _, loop := range []string{
		`range until (len .Values.users)`, `range $i := .Values.users | len | until`, `range $i, $_ := untilStep 0 (len $.Values.users) 1`,
		`$n := len .Values.users }}{{ range until $n`,
	} {
		for _, lost := range []bool{false, true} {
			w := newWorld(t, `{{ $all := list }}{{ `+loop+` }}{{ $all = append $all (randAlphaNum 12) }}{{ end }}
stringData:
  users: {{ join "," .Values.users }}
  passwords: {{ join "," $all }}`)
			w.run("users: [alice, bob]")
			before := strings.Split(w.key("passwords"), ",")
			if lost {
				w.last = nil
			}
			w.run("users: [bob, carl]")
			if after := strings.Split(w.key("passwords"), ","); after[0] != before[1] || slices.Contains(before, after[1]) {
				t.Errorf("%s, record lost: %t: %v became %v", loop, lost, before, after)
			}
		}
	}
}

func TestAHelperDrawsForTheItemOfItsCallersLoop(t *testing.T) {
	for _, call := range []string{`{{ include "draw" $ }}`, `{{- template "draw" -}}`, `{{ $p := include "outer" $ }}{{ $p }}`} {
		w := newWorld(t, `stringData:
  passwords: "{{ range $i, $_ := .Values.users }}{{ if $i }},{{ end }}`+call+`{{ end }}"
  admin: {{ include "outer" . }}`)
		w.chart["templates/_draw.tpl"] = `{{ define "draw" }}{{ randAlphaNum 12 }}{{ end }}`
		w.chart["templates/_a.tpl"] = `{{ define "outer" }}{{ include "draw" . }}{{ end }}`
		w.run("users: [alice, bob]")
		before, admin := strings.Split(w.key("passwords"), ","), w.key("admin")
		w.run("users: [bob, carl]")
		if after := strings.Split(w.key("passwords"), ","); after[0] != before[1] || slices.Contains(before, after[1]) || w.key("admin") != admin {
			t.Errorf("%s: %v and %s became %v and %s", call, before, admin, after, w.key("admin"))
		}
	}
}

func TestAHelperThatIsCalledAfterALoopDrawsForNoItem(t *testing.T) {
	w := newWorld(t, `stringData: {conf: {{ include "conf" . | quote }}}`)
	w.chart["templates/_conf.tpl"] = `{{ define "draw" }}{{ randAlphaNum 12 }}{{ end }}
{{- define "conf" }}{{ range .Values.users }}{{ . }}: {{ default (include "draw" $) "" -}}  ;{{ end }}
cluster: {{ include "draw" . }}{{ end }}`
	w.run("users: [alice]")
	_, want, _ := strings.Cut(w.key("conf"), ";\n")
	if w.run("users: [alice, bob]"); want == "" || !strings.HasSuffix(w.key("conf"), want) {
		t.Errorf("got %q, want it to end in %q", w.key("conf"), want)
	}
}

func TestATimeOnAPodTemplateOutlivesTheRecord(t *testing.T) {
	w := newWorld(t, "---\n"+object("Deployment", "app", `spec: {template: {metadata: {annotations: {at: "{{ now.UnixNano }}"}}}}`))
	w.run("")
	want := toJSON(w.live)
	w.last = nil
	if w.run(""); toJSON(w.live) != want {
		t.Errorf("got %s, want %s", toJSON(w.live), want)
	}
}

func TestAValueThatAHelperSharesIsNobodysOwn(t *testing.T) {
	w := newWorld(t, `stringData:{{ range .Values.users }}{{ $_ := include "shared" $ }}{{ end }}
  password: {{ include "shared" . }}`)
	w.chart["templates/_shared.tpl"] = `{{ define "shared" }}{{ if not .Values.kept }}{{ $_ := set .Values "kept" (randAlphaNum 12) }}{{ end }}{{ .Values.kept }}{{ end }}`
	w.run("users: [alice, bob]")
	want := w.key("password")
	if w.run("users: [bob]"); w.key("password") != want {
		t.Errorf("got %s, want %s", w.key("password"), want)
	}
}

func TestAnItemOfAMapIsItsUser(t *testing.T) {
	w := newWorld(t, `stringData:
  users: |{{ range $role, $u := .Values.users }}
    {{ $u.username }} {{ randAlphaNum 12 }}{{ end }}`)
	w.run("users: {app: {username: al}, ro: {username: bo}}")
	before := strings.Fields(w.key("users"))
	w.run("users: {app: {username: bo}, ro: {username: eve}}")
	if after := strings.Fields(w.key("users")); after[1] != before[3] || slices.Contains(before, after[3]) {
		t.Errorf("%v became %v", before, after)
	}
}

func TestAKeyThatAnItemNamesKeepsItsValueForAnotherUser(t *testing.T) {
	w := newWorld(t, `stringData:{{ range $db, $_ := .Values.databases }}
  {{ $db }}-password: {{ randAlphaNum 12 }}{{ end }}`)
	w.run("databases: {shop: {user: al}}")
	want := w.key("shop-password")
	if w.run("databases: {shop: {user: bo}}"); w.key("shop-password") != want || !w.last.Findings.Has(GeneratedValueKept) {
		t.Errorf("got %s with %v, want %s", w.key("shop-password"), w.last.Findings, want)
	}
}

func TestAPasswordThatStaysBesideAnotherUserIsReported(t *testing.T) {
	w := newWorld(t, `stringData:
  app-user: {{ .Values.owner }}
  app-password: {{ randAlphaNum 12 }}
  root-password: {{ randAlphaNum 12 }}`)
	w.run("owner: al")
	want := w.key("app-password")
	w.run("owner: bo")
	if found := w.last.Findings; w.key("app-password") != want || len(found) != 1 || !strings.Contains(found[0].Worded(testkit.Flags()).Fix, "Secret/s:app-password") {
		t.Errorf("got %s with %v, want %s", w.key("app-password"), found, want)
	}
}

func TestAListOfShortNamesOutlivesItsRecord(t *testing.T) {
	w := newWorld(t, `stringData:
  passwords: "{{ range $i, $_ := .Values.users }}{{ if $i }},{{ end }}{{ randAlphaNum 12 }}{{ end }}"`)
	w.run("users: [a, s]")
	before := strings.Split(w.key("passwords"), ",")
	w.last = nil
	if w.run("users: [s, a]"); w.key("passwords") != before[1]+","+before[0] {
		t.Errorf("%v became %s", before, w.key("passwords"))
	}
}

func TestARollbackGivesAnEarlierUserTheirOwnPassword(t *testing.T) {
	w := newWorld(t, `stringData:
  username: {{ .Values.user }}
  password: {{ randAlphaNum 12 }}
  root-password: {{ randAlphaNum 12 }}`)
	w.run("user: alice")
	first, alices := w.last, w.key("password")
	w.run("user: bob", "Secret/s")
	root := w.key("root-password")
	if w.rollBack(first, false); w.key("password") != alices || w.key("root-password") != root {
		t.Errorf("got %s and %s, want %s and %s", w.key("password"), w.key("root-password"), alices, root)
	}
}

func TestAnUpgradeKeepsOrReportsAValueWhoeverMadeIt(t *testing.T) {
	const draw = `{{ randAlphaNum 20 }}`
	for _, from := range []string{"davit", "Helm", "nobody"} {
		upgrade := func(before, after string) (*world, string) {
			w := newWorld(t, "stringData:\n"+before)
			w.run("")
			old, last, in := w.key("env"), w.last, Install{Lookup: w.live.lookup}
			if from == "Helm" {
				in.Adopting = helmRecordOf(t, last)
				in.Adopting.Version = "0.0.1"
			}
			if from != "davit" {
				last = nil
			}
			w.last = newWorld(t, "stringData:\n"+after).chart.build(t, last, in)
			w.live.apply(w.last)
			return w, old
		}
		w, old := upgrade("  env: |\n    PASSWORD="+draw+"\n    JWT="+draw, "  env: |\n    TOKEN="+draw+"\n    export PASSWORD=\""+draw+"\"\n    JWT="+draw)
		if password := strings.TrimPrefix(strings.Fields(old)[0], "PASSWORD="); !strings.Contains(w.key("env"), `PASSWORD="`+password) || len(w.last.Findings) > 0 {
			t.Errorf("from %s: %q became %q, with %v", from, old, w.key("env"), w.last.Findings)
		}
		if w, _ = upgrade("  env: "+draw, "  renamed: "+draw); !w.last.Findings.Has(GeneratedValueDropped) {
			t.Errorf("from %s: a renamed key gives %v", from, w.last.Findings)
		}
	}
}

func TestAValueThatStaysAgainstTheValuesIsReported(t *testing.T) {
	for _, text := range []string{`"[{{ .Values.word }}]\npassword = {{ randAlpha 12 }}"`, `{{ genPrivateKey .Values.word | quote }}`} {
		w := newWorld(t, "stringData:\n  k: "+text)
		w.run("word: ecdsa")
		if w.run("word: ed25519"); !w.last.Findings.Has(GeneratedValueKept) {
			t.Errorf("%s gives %v", text, w.last.Findings)
		}
	}
}

func TestAJobsCopyFollowsAnEditedValue(t *testing.T) {
	w := newWorld(t, "{{ $p := randAlpha 12 }}\nstringData:\n  password: {{ $p }}\n---\n"+object("Pod", "hook", "spec: {containers: [{name: c, args: [{{ $p }}]}]}"))
	w.run("")
	w.edit("password", "rotated")
	if w.run(""); w.key("password") != "rotated" || !strings.Contains(toJSON(w.live["Pod/hook"]), "rotated") {
		t.Errorf("got %s", toJSON(w.live))
	}
}

const twoAccounts = `stringData:
  users: |
    "{{ .Values.writer }}" "{{ randAlphaNum 16 }}"
    "{{ .Values.reader }}" "{{ randAlphaNum 16 }}"`

func TestAUserWhoMovesToAnotherLineTakesThePasswordAlong(t *testing.T) {
	for _, lost := range []bool{false, true} {
		w := newWorld(t, twoAccounts)
		w.run("{writer: bob, reader: alice}")
		before := strings.Fields(w.key("users"))
		if lost {
			w.last = nil
		}
		if w.plan("{writer: carl, reader: bob}").Findings.Has(GeneratedValueConflict) && lost {
			continue
		}
		w.run("{writer: carl, reader: bob}")
		if after := strings.Fields(w.key("users")); after[3] != before[1] || slices.Contains(before, after[1]) {
			t.Errorf("record lost: %t: %v became %v", lost, before, after)
		}
	}
}

func TestAPasswordThatStaysUnderAnotherNameIsReported(t *testing.T) {
	w := newWorld(t, twoAccounts)
	w.run("{writer: bob, reader: alice}")
	want := strings.Replace(w.key("users"), "alice", "carl", 1)
	if w.run("{writer: bob, reader: carl}"); w.key("users") != want || !w.last.Findings.Has(GeneratedValueKept) {
		t.Errorf("got %q with %v, want %q", w.key("users"), w.last.Findings, want)
	}
	if w.run("{writer: bob, reader: carl}"); len(w.last.Findings) > 0 {
		t.Errorf("a rerun says %v", w.last.Findings)
	}
}
