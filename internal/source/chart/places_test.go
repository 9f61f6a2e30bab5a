package chart

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

// world is one install of a chart whose template is a Secret named s, through several runs.
type world struct {
	*testing.T
	chart files
	live  cluster
	last  *Result
}

func newWorld(t *testing.T, body string) *world {
	return &world{T: t, chart: files{"templates/s.yaml": object("Secret", "s", body)}, live: cluster{}}
}

func (w *world) plan(values string, regenerate ...string) *Result {
	w.Helper()
	in := Install{Lookup: w.live.lookup}
	if values != "" {
		in.Values = valuesOf(w.T, values)
	}
	for _, text := range regenerate {
		r, err := ParseRegenerate(text)
		if err != nil {
			w.Fatal(err)
		}
		in.Regenerate = append(in.Regenerate, r)
	}
	return w.chart.build(w.T, w.last, in)
}

func (w *world) run(values string, regenerate ...string) {
	w.Helper()
	w.last = w.plan(values, regenerate...)
	if err := w.last.Findings.Err(); err != nil {
		w.Fatalf("%v\nin %v", err, w.chart)
	}
	w.live.apply(w.last)
}

func (w *world) key(name string) string { return w.live.text("s", name) }

func (w *world) edit(key, text string) {
	generated.FieldsOf(w.live["Secret/s"])[generated.KeyPath(key)].Set(text)
}

func TestAValueStaysWhateverIsMadeOfIt(t *testing.T) {
	for _, draw := range []string{
		`randAlphaNum 20`, `randAlphaNum 20 | lower`, `randAlphaNum 20 | b64enc`, `randAlphaNum 40 | trunc 12`, `randAlphaNum 20 | sha256sum`,
		`uuidv4 | replace "-" ""`, `randBytes 24`, `randAscii 20`, `randNumeric 4`, `randInt 1000 9999`, `printf "%s%s" (randAlpha 1) (randAlphaNum 15) | shuffle`,
		`htpasswd "admin" (randAlphaNum 12)`, `bcrypt "given"`, `encryptAES "key" "text"`, `genPrivateKey "ed25519"`, `printf "a:%s" (randAlphaNum 9) | b64enc`,
		`randAscii 40 | quote`, `printf "\n%s\n" (dict "a" (randAscii 40) | toYaml)`, `dict "a" (randAscii 40) "b" 1 | toJson`, `randBytes 32 | urlquery`, `print (randAlpha 1) (randNumeric 4) (randAlphaNum 9)`,
	} {
		for _, text := range []string{`%v`, `postgres://app:%v@{{ .Values.host }}/db`, `host = {{ .Values.host }}\ntoken = %v\n`} {
			for _, lost := range []bool{false, true} {
				format := strings.ReplaceAll(text, "{{ .Values.host }}", "%s")
				args := "$v"
				if i := strings.Index(format, "%s"); i > strings.Index(format, "%v") {
					args = "$v .Values.host"
				} else if i >= 0 {
					args = ".Values.host $v"
				}
				w := newWorld(t, `{{ $v := `+draw+` }}`+"\ndata:\n  k: {{ printf \""+format+"\" "+args+" | b64enc }}")
				w.run("host: one.example")
				want := strings.ReplaceAll(w.key("k"), "one.example", "two.example")
				if lost {
					w.last = nil
				}
				for range 2 {
					if w.run("host: two.example"); w.key("k") != want {
						t.Errorf("%s in %s, record lost: %t\n got %q\nwant %q", draw, text, lost, w.key("k"), want)
					}
				}
			}
		}
	}
}

func TestAnEditedValueStaysAndWhatIsMadeOfItFollows(t *testing.T) {
	for _, edit := range []string{"plain", "12345", "a: b # c", "two\nlines\n---\nkind: Secret", "\xff\x00"} {
		w := newWorld(t, "{{ $p := randAlphaNum 16 }}\nstringData:\n  sum: {{ $p | sha256sum }}\ndata:\n  password: {{ $p | b64enc }}")
		w.run("")
		sum := w.key("sum")
		w.edit("password", edit)
		w.run("")
		first := w.last.Component
		if w.run(""); w.key("password") != edit || w.key("sum") == sum && utf8.ValidString(edit) || !reflect.DeepEqual(first, w.last.Component) {
			t.Errorf("%q: the password is %q; its hash changed: %t", edit, w.key("password"), w.key("sum") != sum)
		}
	}
}

func TestAnEditCannotAddAnObject(t *testing.T) {
	w := newWorld(t, "stringData:\n  password: {{ randAlphaNum 16 }}")
	w.run("")
	edit := "x\n---\n" + object("ClusterRole", "mine", "")
	w.edit("password", edit)
	if w.run(""); len(w.live) != 1 || w.key("password") != edit {
		t.Errorf("got %v", w.live)
	}
}

func TestPlacesThatDisagreeBlock(t *testing.T) {
	w := newWorld(t, "{{ $p := randAlphaNum 16 }}\nstringData:\n  a: {{ $p }}\n  b: {{ $p }}")
	w.run("")
	w.edit("a", "rotated")
	if found := w.plan("").Findings; !found.Has(GeneratedValueConflict) || strings.Contains(found[0].Cause+found[0].Fix, "rotated") {
		t.Fatalf("findings = %v", found)
	}
	if w.run("", "Secret/s:a"); w.key("a") != w.key("b") || w.key("a") == "rotated" {
		t.Errorf("after the remedy: %q and %q", w.key("a"), w.key("b"))
	}
}

// A chart of this shape keeps its users' passwords in one list, and generates all again when their number changes.
const listOfPasswords = `{{- $all := dig "data" "all" "" (lookup "v1" "Secret" "" "s") | b64dec | splitList "," | compact }}
{{- if ne (len $all) (len .Values.users) }}{{ $all = list }}{{ range .Values.users }}{{ $all = append $all (randAlphaNum 10) }}{{ end }}{{ end }}
stringData:
  all: {{ join "," $all }}
  first: {{ first $all }}`

func TestAListOfPasswordsKeepsEachWithItsUser(t *testing.T) {
	w := newWorld(t, listOfPasswords)
	w.run("users: [ann, bob]")
	w.run("{users: [ann, bob], other: 1}")
	ann, bob, _ := strings.Cut(w.key("all"), ",")
	if w.run("users: [cy, ann, bob]"); !strings.HasSuffix(w.key("all"), ","+ann+","+bob) || w.key("first") == ann {
		t.Errorf("with cy first: %s and %s, after %s,%s", w.key("all"), w.key("first"), ann, bob)
	}
	if w.run("users: [bob]"); w.key("all") != bob || w.key("first") != bob {
		t.Errorf("bob has %s and %s, and had %s", w.key("all"), w.key("first"), bob)
	}
	w.run("users: [ann, bob]")
	ann, _, _ = strings.Cut(w.key("all"), ",")
	if w.run("users: [bob, dee]"); !strings.HasPrefix(w.key("all"), bob+",") || strings.Contains(w.key("all"), ann) || w.key("first") != bob {
		t.Errorf("bob and dee have %s, after %s,%s", w.key("all"), ann, bob)
	}
	w.run("users: [ann, bob]")
	if w.run("users: [ann, bob]", "Secret/s:first"); w.key("all") != w.key("first")+","+bob {
		t.Errorf("regenerating ann's gave %s, where bob had %s", w.key("all"), bob)
	}
	w.last = nil
	if w.run("users: [bob, dee]"); !strings.HasPrefix(w.key("all"), bob+",") {
		t.Errorf("after a lost record bob and dee have %s, where bob had %s", w.key("all"), bob)
	}
	w.last = nil
	w.live["Secret/s"].SetAnnotations(nil)
	for _, values := range []string{"users: [bob]", "users: [dee, bob]"} {
		if !w.plan(values).Findings.Has(GeneratedValueConflict) {
			t.Errorf("%s: with nothing to say which password is bob's, the run goes on", values)
		}
	}
}

func TestAWordThatALoopBuildsStays(t *testing.T) {
	w := newWorld(t, `stringData: {a: x{{ include "hex" 64 }}, b: "{{ .Values.host }}: {{ include "hex" 64 }}"}`)
	w.chart["templates/_h.tpl"] = `{{ define "hex" }}{{ range until . }}{{ mod (randNumeric 4 | atoi) 16 | printf "%x" }}{{ end }}{{ end }}`
	w.run("host: one")
	a, b := w.key("a"), strings.Replace(w.key("b"), "one", "two", 1)
	for _, lost := range []bool{false, true, false} {
		if lost {
			w.last = nil
		}
		if w.run("host: two"); w.key("a") != a || w.key("b") != b {
			t.Errorf("record lost: %t; got %s and %s, want %s and %s", lost, w.key("a"), w.key("b"), a, b)
		}
	}
}

func TestADeletedSecretComesBackAlthoughTheChartDemandsIt(t *testing.T) {
	w := newWorld(t, `{{ $old := (lookup "v1" "Secret" "" "s").data }}{{ if and (not $old) .Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}
data: {k: {{ dig "k" (randAlpha 12 | b64enc) ($old | default dict) }}}`)
	w.run("")
	want := w.key("k")
	clear(w.live)
	if w.run("a: 1"); w.key("k") != want || len(w.last.GeneratedValues) != 1 {
		t.Errorf("got %q with %d draws, want %q", w.key("k"), len(w.last.GeneratedValues), want)
	}
}

func TestRegenerateDrawsOneValueAndWhatIsMadeOfIt(t *testing.T) {
	for name, body := range map[string]string{
		"drawn": `{{ $p := randAlphaNum 16 }}
stringData: {password: {{ $p }}, url: "db://app:{{ $p }}@host", hash: "{{ bcrypt $p }}", other: {{ randAlphaNum 16 }}}`,
		"looked up": `{{ $old := (lookup "v1" "Secret" "" "s").data }}{{ $p := randAlphaNum 16 }}
{{ if and (not $old) .Release.IsUpgrade }}{{ fail "give the current password" }}{{ end }}
{{ if $old }}data: {{ toJson $old }}{{ else }}
stringData: {password: {{ $p }}, url: "db://app:{{ $p }}@host", hash: "{{ bcrypt $p }}", other: {{ randAlphaNum 16 }}}{{ end }}`,
	} {
		w := newWorld(t, body)
		w.run("")
		w.run("a: 1")
		password, other := w.key("password"), w.key("other")
		if a, b := w.plan("a: 1", "Secret/s:password"), w.plan("a: 1", "Secret/s:password"); a.Fingerprint == "" || a.Fingerprint != b.Fingerprint {
			t.Errorf("%s: two plans have the fingerprints %q and %q", name, a.Fingerprint, b.Fingerprint)
		}
		w.run("a: 1", "Secret/s:password")
		now := w.key("password")
		if w.run("a: 1"); now == password || w.key("password") != now || w.key("other") != other || w.key("url") != "db://app:"+now+"@host" ||
			bcrypt.CompareHashAndPassword([]byte(w.key("hash")), []byte(now)) != nil {
			t.Errorf("%s: got %v", name, generated.FieldsOf(w.live["Secret/s"]))
		}
	}
}

func TestCertificatesOutliveALostRecordAndAreIssuedTogether(t *testing.T) {
	w := &world{T: t, chart: secretive, live: cluster{}}
	w.run("")
	before := w.live["Secret/secret"].DeepCopy()
	w.last = nil
	if w.run(""); !reflect.DeepEqual(before, w.live["Secret/secret"]) {
		t.Error("a lost record changed the Secret")
	}
	w.run("host: b")
	ca, cert := generated.ParseCertificate(w.live.text("secret", "ca")), generated.ParseCertificate(w.live.text("secret", "cert"))
	if err := cert.CheckSignatureFrom(ca); err != nil || cert.Subject.CommonName != "b" {
		t.Errorf("the certificate is for %s: %v", cert.Subject, err)
	}
}

func TestARandomNameStaysButAJobsMoves(t *testing.T) {
	w := &world{T: t, live: cluster{}, chart: files{"templates/a.yaml": object("Secret", "s-{{ randAlphaNum 5 | lower }}", "stringData: {k: {{ randAlpha 12 }}}") +
		"---\n" + object("Job", "j-{{ randAlphaNum 5 | lower }}", "")}}
	w.run("")
	first := w.last.Component.Objects
	w.last.GeneratedValues = nil
	if w.run(""); !reflect.DeepEqual(first, w.last.Component.Objects) {
		t.Errorf("a rerun gave %v", w.live)
	}
	w.run("a: 1")
	if now := w.last.Component.Objects; !reflect.DeepEqual(first[0], now[0]) || first[1].Manifest.GetName() == now[1].Manifest.GetName() {
		t.Errorf("an upgrade gave %v", w.live)
	}
}

func TestAnObjectThatIsRenderedOnlyWhileMissingStays(t *testing.T) {
	w := &world{T: t, live: cluster{}, chart: files{"templates/s.yaml": `{{ if not (lookup "v1" "Secret" "" "s") }}` +
		object("Secret", "s", "stringData: {k: {{ randAlpha 12 }}}") + "{{ end }}"}}
	w.run("")
	first := w.last.Component
	if w.run(""); !reflect.DeepEqual(first, w.last.Component) {
		t.Errorf("a rerun gave %v", w.live)
	}
	w.edit("k", "rotated")
	if w.run("a: 1"); w.key("k") != "rotated" || len(w.last.GeneratedValues) != 1 {
		t.Errorf("an upgrade gave %v with %d draws", w.live, len(w.last.GeneratedValues))
	}
}

func TestAChecksumOfADrawThatIsNeverAppliedRestartsNothing(t *testing.T) {
	w := newWorld(t, `data: {{ include "data" . }}`)
	w.chart["templates/_h.tpl"] = `{{ define "data" }}{k: {{ dig "data" "k" (randAlpha 12 | b64enc) (lookup "v1" "Secret" "" "s") }}}{{ end }}`
	w.chart["templates/d.yaml"] = object("Deployment", "d", `spec: {template: {metadata: {annotations: {sum: {{ include "data" . | sha256sum }}}}}}`)
	w.run("")
	first := w.live["Deployment/d"]
	for _, lost := range []bool{false, true, false} {
		if lost {
			w.last = nil
		}
		if w.run(""); !reflect.DeepEqual(first, w.live["Deployment/d"]) {
			t.Errorf("record lost: %t; the pods restart", lost)
		}
	}
	w.edit("k", "rotated")
	if w.run(""); reflect.DeepEqual(first, w.live["Deployment/d"]) {
		t.Error("the pods keep the password that was replaced")
	}
}

// rollBack restores an earlier Result as the engine does.
func (w *world) rollBack(to *Result, failed bool) {
	var revisions [2]release.Release
	for i, r := range []*Result{to, w.last} {
		data, _ := json.Marshal(release.Release{Components: []release.Component{r.Component}, GeneratedValues: r.GeneratedValues})
		if err := json.Unmarshal(data, &revisions[i]); err != nil {
			w.Fatal(err)
		}
	}
	live := map[release.Ref]*unstructured.Unstructured{}
	for _, object := range w.live {
		live[release.RefOf(object)] = object
	}
	generated.Restore(&revisions[0], &revisions[1], failed, live)
	w.last = &Result{Component: revisions[0].Components[0], GeneratedValues: revisions[0].GeneratedValues, Generated: to.Generated}
	w.live.apply(w.last)
}

func TestARollbackKeepsPresentValuesAndAllThatIsMadeOfThem(t *testing.T) {
	w := newWorld(t, `{{ $p := .Values.password | default (randAlphaNum 16) }}
stringData:
  password: {{ $p }}
  sum: {{ sha256sum $p }}
  hash: {{ bcrypt $p | quote }}
  url: db://app:{{ $p }}@{{ .Values.host }}
  login: {{ printf "%s:%s" .Values.host (randAlphaNum 9) | b64enc }}
  {{ if eq .Values.host "one" }}copy: {{ $p }}{{ end }}`)
	w.run("host: one")
	first, password, login := w.last, w.key("password"), w.key("login")
	w.run("host: two", "Secret/s:password")
	now := w.key("password")
	w.rollBack(first, false)
	if w.key("password") != now || w.key("copy") != now || w.key("url") != "db://app:"+now+"@one" || w.key("login") != login ||
		w.key("sum") != fmt.Sprintf("%x", sha256.Sum256([]byte(now))) || bcrypt.CompareHashAndPassword([]byte(w.key("hash")), []byte(now)) != nil {
		t.Errorf("with %s regenerated as %s: %v", password, now, generated.FieldsOf(w.live["Secret/s"]))
	}
	before := w.last
	if w.run("host: one"); !reflect.DeepEqual(before.Component.Objects, w.last.Component.Objects) {
		t.Errorf("a rerun after it gave %v", generated.FieldsOf(w.live["Secret/s"]))
	}
	w.run("host: one", "Secret/s:password")
	if w.rollBack(before, true); w.key("password") != now {
		t.Error("undoing a failed run kept the password that it drew")
	}
	w.run("{host: one, password: mistaken}")
	if w.rollBack(before, false); w.key("password") != now {
		t.Error("a rollback kept a password from the values")
	}
}

func TestAListWithNoRecordGoesByTheNamesBesideIt(t *testing.T) {
	w := newWorld(t, `{{ $all := list }}{{ range .Values.users }}{{ $all = append $all (randAlphaNum 10) }}{{ end }}
stringData: {names: "{{ join "," .Values.users }}", all: "{{ join "," $all }}", first: {{ first $all }}}`)
	w.run("users: [ann, bob, cy]")
	before := strings.Split(w.key("all"), ",")
	w.last.GeneratedValues = nil
	w.run("users: [zed, ann, bob]")
	first := w.last
	now := strings.Split(w.key("all"), ",")
	if slices.Contains(before, now[0]) || !slices.Equal(now[1:], before[:2]) || w.key("first") != now[0] {
		t.Errorf("%v became %v, with %s first", before, now, w.key("first"))
	}
	w.run("users: [bob, dee]")
	if w.rollBack(first, false); w.key("all") != strings.Join(now, ",") || w.key("first") != now[0] {
		t.Errorf("a rollback to %v gave %s, with %s first", now, w.key("all"), w.key("first"))
	}
}

func TestAValueStaysWhileTheTextAroundItChanges(t *testing.T) {
	for name, tt := range map[string]struct{ before, after, kept string }{
		"a prefix is added": {`{{ randAlphaNum 12 }}`, `Aa1-{{ randAlphaNum 20 }}`, `^%s$`},
		"a section like it is added": {
			`"admin:\n  password: {{ randAlphaNum 12 }}\n"`, `"guest:\n  password: {{ randAlphaNum 12 }}\nadmin:\n  password: {{ randAlphaNum 12 }}\n"`, `^guest:\n.*\n%s$`,
		},
	} {
		w := newWorld(t, "stringData:\n  k: "+tt.before)
		w.run("")
		want := regexp.MustCompile(fmt.Sprintf(tt.kept, w.key("k")))
		w.chart["templates/s.yaml"] = object("Secret", "s", "stringData:\n  k: "+tt.after)
		for range 2 {
			if w.run(""); !want.MatchString(w.key("k")) {
				t.Errorf("%s: got %q, want %s", name, w.key("k"), want)
			}
		}
	}
}

// Digits make the parts that are equal by chance common.
func TestARollbackKeepsAValueOfTwoPartsInAFile(t *testing.T) {
	for _, value := range []string{
		`{{ randAlpha 1 }}{{ randAlphaNum 9 }}`, `{{ randNumeric 1 }}{{ randAlphaNum 9 }}`, `{{ randNumeric 1 }}{{ randNumeric 1 }}{{ randAlpha 8 }}`, `{{ randNumeric 1 }}`,
	} {
		w := newWorld(t, fmt.Sprintf(`stringData: {k: "the quick brown fox jumps over the lazy dog\nuser %s;\npeer %[1]s;\n"}`, value))
		for range 40 {
			w.run("")
			first := w.last
			w.run("", "Secret/s")
			want := w.key("k")
			if w.rollBack(first, false); w.key("k") != want {
				t.Fatalf("%s: got %q, want %q", value, w.key("k"), want)
			}
		}
	}
}

func TestAnEditedHashGivesWayToANewPassword(t *testing.T) {
	w := newWorld(t, `stringData: {k: {{ bcrypt .Values.password | quote }} }`)
	w.run("password: one")
	w.edit("k", "$2a$04$edited")
	if w.run("password: two"); bcrypt.CompareHashAndPassword([]byte(w.key("k")), []byte("two")) != nil {
		t.Errorf("got %s", w.key("k"))
	}
}

func TestRegeneratingACertificateKeepsItsCA(t *testing.T) {
	w := newWorld(t, `{{ $old := (lookup "v1" "Secret" .Release.Namespace "s").data | default dict }}{{ $ca := genCA "ca" 9 }}{{ $leaf := genSignedCert "leaf" nil nil 9 $ca }}
data: {ca: {{ $old.ca | default (b64enc $ca.Cert) }}, cert: {{ $old.cert | default (b64enc $leaf.Cert) }}, key: {{ $old.key | default (b64enc $leaf.Key) }} }`)
	w.run("")
	for _, asked := range []string{"key", "ca", "key"} {
		ca, key := w.key("ca"), w.key("key")
		w.run("", "Secret/s:"+asked)
		if w.key("key") == key || (w.key("ca") == ca) != (asked == "key") || generated.ParseCertificate(w.key("cert")).CheckSignatureFrom(generated.ParseCertificate(w.key("ca"))) != nil {
			t.Errorf("after %s: the key stayed: %t; the CA stayed: %t", asked, w.key("key") == key, w.key("ca") == ca)
		}
	}
}

func TestGivenPasswordsOfAnyLengthStayWithTheirUsers(t *testing.T) {
	for users, want := range map[string]string{"[bob, ann]": "a-longer-one,pa", "[bob]": "a-longer-one", "[ann]": "pa"} {
		w := newWorld(t, `{{ $all := list }}{{ range .Values.users }}{{ $all = append $all (randAlphaNum 10) }}{{ end }}
data: {all: {{ dig "data" "all" (.Values.given | default $all | join "," | b64enc) (lookup "v1" "Secret" .Release.Namespace "s") }} }`)
		w.run("{users: [ann, bob], given: [pa, a-longer-one]}")
		w.run("users: [ann, bob]")
		if w.run("users: " + users); w.key("all") != want {
			t.Errorf("%s: got %s, want %s", users, w.key("all"), want)
		}
	}
}

func TestAValueLeavesAndEntersALongerText(t *testing.T) {
	w := newWorld(t, `{{ $p := randAlphaNum 16 }}
stringData: {k: "{{ if .Values.host }}redis://:{{ $p }}@{{ .Values.host }}{{ else if .Values.encoded }}base64:{{ b64enc $p }}{{ else }}{{ $p }}{{ end }}"}`)
	w.run("")
	password := w.key("k")
	for _, step := range [][2]string{
		{"host: one", "redis://:" + password + "@one"}, {"", password}, {"encoded: true", "base64:" + toBase64(password)}, {"", password}, {"host: two", "redis://:" + password + "@two"},
	} {
		if w.run(step[0]); w.key("k") != step[1] {
			t.Fatalf("with %q: got %s, want %s", step[0], w.key("k"), step[1])
		}
	}
}

func TestARollbackBringsBackTheCertificateForTheEarlierName(t *testing.T) {
	w := newWorld(t, `{{ $ca := genCA "ca" 9 }}{{ $leaf := genSignedCert "leaf" nil (list .Values.host) 9 $ca }}
data: {ca: {{ b64enc $ca.Cert }}, cert: {{ b64enc $leaf.Cert }}, key: {{ b64enc $leaf.Key }} }`)
	w.run("host: a.example")
	// As after an adoption, the CA's key is unknown, so the next certificate has another CA.
	w.last = nil
	w.run("host: a.example")
	first, want := w.last, w.key("ca")+w.key("cert")+w.key("key")
	w.run("host: b.example")
	if w.rollBack(first, false); w.key("ca")+w.key("cert")+w.key("key") != want {
		t.Errorf("the certificate is for %v", generated.ParseCertificate(w.key("cert")).DNSNames)
	}
}

func TestWhatWasGivenStaysOnlyAsThePasswordThatItWas(t *testing.T) {
	for name, tt := range map[string]struct{ text, want string }{
		"a value":         {`{{ .Values.given | default (randAlpha 12) }}`, `^mine$`},
		"a placeholder":   {`{{ if .Values.given }}disabled{{ else }}{{ randAlpha 12 }}{{ end }}`, `^\w{12}$`},
		"another section": {`{{ if .Values.given }}[smtp]\npassword = {{ .Values.given }}{{ else }}[admin]\npassword = {{ randAlpha 12 }}{{ end }}\n`, `= \w{12}\n$`},
		"no password":     {`redis://{{ if not .Values.given }}:{{ randAlpha 12 }}@{{ end }}host:6379`, `:\w{12}@`},
	} {
		w := newWorld(t, `stringData: {k: "`+tt.text+`"}`)
		w.run("given: mine")
		if w.run(""); !regexp.MustCompile(tt.want).MatchString(w.key("k")) || w.last.Findings.Has(GeneratedValueKept) != (name == "a value") {
			t.Errorf("%s: got %q and %v", name, w.key("k"), w.last.Findings)
		}
	}
}

func TestARenamedSettingKeepsItsValueAndAnotherDoesNotGetIt(t *testing.T) {
	const line = `stringData: {k: "%s={{ randAlpha 12 }}\n"}`
	for label, keeps := range map[string]bool{"db_password": true, "CACHE_TOKEN": false} {
		for _, lost := range []bool{false, true} {
			w := newWorld(t, fmt.Sprintf(line, "password"))
			w.run("")
			want := strings.Replace(w.key("k"), "password", label, 1)
			if w.chart["templates/s.yaml"] = object("Secret", "s", fmt.Sprintf(line, label)); lost {
				w.last = nil
			}
			if blocked := w.plan("").Findings.Has(GeneratedValueConflict); blocked == keeps {
				t.Errorf("%s, record lost: %t: blocked: %t", label, lost, blocked)
			} else if keeps {
				if w.run(""); w.key("k") != want {
					t.Errorf("got %q, want %q", w.key("k"), want)
				}
			}
		}
	}
}

func TestARenamedKeyIsToldOf(t *testing.T) {
	w := newWorld(t, `stringData: { {{ .Values.key }}: {{ randAlpha 12 }} }`)
	w.run("key: old")
	if w.run("key: new"); !w.last.Findings.Has(GeneratedValueDropped) {
		t.Errorf("got %v", w.last.Findings)
	}
}

func TestAVariableOutlivesItsContainersName(t *testing.T) {
	w := newWorld(t, "")
	w.chart["templates/s.yaml"] = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: {{ .Values.name }}, env: [{name: KEY, value: {{ randAlpha 12 }} }]}]}}`
	value := func(name string) string {
		w.run("name: " + name)
		return generated.FieldsOf(w.live["Pod/p"])["spec.containers["+name+"].env[KEY].value"].Text
	}
	if before, after := value("old"), value("new"); before == "" || after != before {
		t.Errorf("%q became %q", before, after)
	}
}

func TestANewUserDoesNotGetTheOnlyOldOnesPassword(t *testing.T) {
	for _, value := range []string{`join "," $all | b64enc`, `dig "data" "all" (join "," $all | b64enc) (lookup "v1" "Secret" .Release.Namespace "s")`} {
		w := newWorld(t, `{{ $all := list }}{{ range .Values.users }}{{ $all = append $all (randAlphaNum 10) }}{{ end }}`+"\ndata: {all: {{ "+value+" }} }")
		w.run("users: [ann]")
		before := w.key("all")
		if w.run("users: [bob]"); w.key("all") == before {
			t.Errorf("%s: bob has ann's", value)
		}
	}
}

func TestARollbackUndoesAnEncoding(t *testing.T) {
	w := newWorld(t, `stringData: {k: "{{ $p := randAlpha 16 }}{{ if .Values.encoded }}base64:{{ b64enc $p }}{{ else }}{{ $p }}{{ end }}"}`)
	w.run("")
	first, want := w.last, w.key("k")
	w.run("encoded: true")
	if w.rollBack(first, false); w.key("k") != want {
		t.Errorf("got %s, want %s", w.key("k"), want)
	}
}

func TestARollbackBringsBackASecretThatWasLeftBehind(t *testing.T) {
	w := newWorld(t, "")
	w.chart["templates/s.yaml"] = "{{ if not .Values.existing }}\n" + object("Secret", "s", "stringData: {k: {{ randAlpha 12 }} }") + "{{ end }}"
	w.run("")
	first, want, left := w.last, w.key("k"), w.live["Secret/s"]
	w.run("existing: true")
	w.last.GeneratedValues, w.live["Secret/s"] = first.GeneratedValues, left
	if w.rollBack(first, false); w.key("k") != want {
		t.Errorf("got %s, want %s", w.key("k"), want)
	}
}

func TestARollbackKeepsALookedUpPasswordWithItsHashes(t *testing.T) {
	for _, hash := range []string{`sha1sum $p`, `htpasswd "u" $p`} {
		for _, upgrades := range []int{0, 1} {
			w := newWorld(t, `{{ $p := dig "data" "pw" "" (lookup "v1" "Secret" .Release.Namespace "s") | b64dec | default (randAlphaNum 12) }}
stringData: {pw: {{ quote $p }}, hash: {{ `+hash+` | quote }} }`)
			for i := range upgrades + 1 {
				w.run(fmt.Sprint("n: ", i))
			}
			first := w.last
			w.run("n: 9", "Secret/s:pw")
			want := w.key("pw") + " " + w.key("hash")
			if w.rollBack(first, false); w.key("pw")+" "+w.key("hash") != want {
				t.Errorf("%s, %d upgrades: got %s %s, want %s", hash, upgrades, w.key("pw"), w.key("hash"), want)
			}
		}
	}
}

func TestAGivenKeyStaysAlthoughTheChartCouldNotHaveMadeIt(t *testing.T) {
	for _, draw := range []string{`randAlphaNum 32 | b64enc`, `printf "base64:%s" (randAlphaNum 32 | b64enc)`} {
		for _, given := range []string{"hunter2", "ZmDfcTF7_60G-rY167zsiPd67pEvs0aGOv2oasOM1Pg="} {
			w := newWorld(t, `data: {k: {{ .Values.key | default (`+draw+`) | b64enc }} }`)
			w.run("key: " + given)
			for _, deleted := range []bool{false, false, true} {
				if deleted {
					clear(w.live)
				}
				if w.run(""); w.key("k") != given {
					t.Fatalf("%s, deleted: %t: got %q, want %q", draw, deleted, w.key("k"), given)
				}
			}
		}
	}
}

func TestANewCopyOfAHashAgreesWithoutARecord(t *testing.T) {
	w := newWorld(t, `{{ $p := randAlphaNum 32 | sha256sum }}
stringData: {k: {{ quote $p }} {{ if .Values.copy }}, copy: {{ quote $p }} {{ end }} }`)
	w.run("")
	want := w.key("k")
	w.last = nil
	w.run("")
	for range 2 {
		if w.run("copy: true"); w.key("k") != want || w.key("copy") != want {
			t.Fatalf("got %s and %s, want %s", w.key("k"), w.key("copy"), want)
		}
	}
}

func TestACertificateIsMadeAgainForAnotherLifetime(t *testing.T) {
	w := newWorld(t, `{{ $c := genSelfSignedCert "a" nil nil (int .Values.days) }}
data: {cert: {{ b64enc $c.Cert }}, key: {{ b64enc $c.Key }} }`)
	w.run("days: 30")
	w.run("days: 90")
	if c := generated.ParseCertificate(w.key("cert")); c.NotAfter.Sub(c.NotBefore).Hours() < 89*24 {
		t.Errorf("it lasts from %v to %v", c.NotBefore, c.NotAfter)
	}
}

func TestAnEditedPasswordInAURLOutlivesItsUsersName(t *testing.T) {
	w := newWorld(t, `stringData: {k: "postgres://{{ .Values.user }}:{{ randAlphaNum 16 }}@{{ .Values.user }}.db/x"}`)
	w.run("user: ann")
	w.edit("k", "postgres://ann:My-own@ann.db/x")
	w.last = nil
	if w.run("user: bob"); w.key("k") != "postgres://bob:My-own@bob.db/x" {
		t.Errorf("got %s", w.key("k"))
	}
}

func TestAValueOfTwoPartsMayStandSeveralTimesInAFile(t *testing.T) {
	for range 30 {
		w := newWorld(t, `{{ $p := print (randAlpha 1) (randAlphaNum 9) }}
stringData:
  k: |
    client: "{{ randAlpha 1 }}{{ randAlphaNum 9 }}"
    password: "{{ $p }}"
    {{- range until (int .Values.replicas) }}
    nats://peer:{{ $p }}@host-{{ . }}
    {{- end }}`)
		w.run("replicas: 2")
		before := w.key("k")
		password := strings.Split(before, `"`)[3]
		if w.run("replicas: 2"); w.key("k") != before {
			t.Fatalf("%q became %q", before, w.key("k"))
		}
		if w.run("replicas: 3"); !strings.HasPrefix(w.key("k"), strings.TrimSpace(before)) || strings.Count(w.key("k"), password) != 4 {
			t.Fatalf("%q became %q", before, w.key("k"))
		}
	}
}
