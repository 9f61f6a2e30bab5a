package chart

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/release/generated"
)

var (
	seed      = flag.Uint64("seed", 1, "the first seed of TestGeneratedValuesKeepTheirPlaces")
	sequences = flag.Int("sequences", 40, "how many charts it tries")
)

// shape is a way in which charts give each of .Values.users a password. NAME stands for the name of its objects.
type shape struct {
	template string
	// password reads a user's from the cluster, and fails the test if its copies and hashes disagree.
	password func(t *testing.T, live cluster, name, user string) string
}

func perUser(_ *testing.T, live cluster, name, user string) string {
	return live.text(name+"-"+user, "password")
}

func perKey(_ *testing.T, live cluster, name, user string) string { return live.text(name, user) }

func inText(pattern string) func(*testing.T, cluster, string, string) string {
	return func(_ *testing.T, live cluster, name, user string) string {
		found := regexp.MustCompile(fmt.Sprintf(pattern, user)).FindStringSubmatch(live.text(name, "file"))
		return append(found, "", "")[1]
	}
}

func eachUser(body string) string {
	return "{{ range .Values.users }}\n---\n" + body + "\n{{ end }}"
}

func secretOf(name, body string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\n" + body
}

var shapes = []shape{
	{eachUser(secretOf("NAME-{{ . }}", "stringData: {password: {{ randAlphaNum 16 | quote }}}")), perUser},
	{eachUser(secretOf("NAME-{{ . }}", `data: {password: {{ randAlphaNum 16 | sha256sum | b64enc }}}`)), perUser},
	{eachUser(secretOf("NAME-{{ . }}", `data: {password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" "" (print "NAME-" .)) }}}`)), perUser},
	{eachUser(`{{ $old := lookup "v1" "Secret" "" (print "NAME-" .) }}` + "\n" +
		secretOf("NAME-{{ . }}", `data: {password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}}`)), perUser},
	{secretOf("NAME", "stringData:\n{{ range .Values.users }}\n  {{ . }}: {{ uuidv4 }}\n{{ end }}"), perKey},
	{secretOf("NAME", "data:\n{{ range .Values.users }}\n  {{ . }}: {{ include \"manage\" (dict \"secret\" \"NAME\" \"key\" .) }}\n{{ end }}"), perKey},
	{secretOf("NAME", "stringData:\n  file: |\n    host {{ .Values.host }}\n{{- range .Values.users }}\n    {{ . }}:{{ randAlphaNum 12 }}\n{{- end }}"), inText(`(?m)^%s:(\w+)$`)},
	{secretOf("NAME", "stringData:\n  file: |\n    users:\n{{- range .Values.users }}\n    - password: {{ randAlphaNum 12 }}\n      name: {{ . }}\n{{- end }}"),
		inText(`(?m)password: (\w+)\n  name: %s$`)},
	{
		eachUser("{{ $p := randAlphaNum 16 }}\n" + secretOf("NAME-{{ . }}", "data: {password: {{ $p | b64enc }}}") + "\n---\n" +
			secretOf("NAME-{{ . }}-client", `stringData: {url: "db://{{ . }}:{{ $p }}@{{ $.Values.host }}/x", sum: "{{ sha256sum $p }}"}`)),
		func(t *testing.T, live cluster, name, user string) string {
			password, client := perUser(t, live, name, user), name+"-"+user+"-client"
			if !strings.Contains(live.text(client, "url"), ":"+password+"@") || live.text(client, "sum") != fmt.Sprintf("%x", sha256.Sum256([]byte(password))) {
				t.Errorf("%s disagrees with the password that it is made of", client)
			}
			return password
		},
	},
}

const manageHelper = `{{ define "manage" }}{{ $old := (lookup "v1" "Secret" "" .secret).data | default dict }}
{{- if hasKey $old .key }}{{ get $old .key }}{{ else }}{{ randAlphaNum 10 | b64enc }}{{ end }}{{ end }}`

// randomChart has some of the shapes, in the chart itself or in a subchart, and pods with a checksum of each.
func randomChart(random *rand.Rand) (files, map[string]shape) {
	chart, chosen := files{"templates/_h.tpl": manageHelper, "charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}"}, map[string]shape{}
	for _, i := range random.Perm(len(shapes))[:1+random.IntN(4)] {
		name, folder := fmt.Sprint("s", i), []string{"templates/", "charts/db/templates/"}[random.IntN(2)]
		chosen[name], chart[folder+name+".yaml"] = shapes[i], strings.ReplaceAll(shapes[i].template, "NAME", name)
		chart[folder+name+"-pods.yaml"] = object("Deployment", name, `spec: {template: {metadata: {annotations: {
  sum: "{{ include (print $.Template.BasePath "/`+name+`.yaml") . | sha256sum }}"}}}}`)
	}
	return chart, chosen
}

func TestGeneratedValuesKeepTheirPlaces(t *testing.T) {
	for n := range uint64(*sequences) {
		t.Run(fmt.Sprint("seed ", *seed+n), func(t *testing.T) {
			t.Parallel()
			playEdits(t, rand.New(rand.NewPCG(*seed+n, 0)))
		})
	}
}

func playEdits(t *testing.T, random *rand.Rand) {
	chart, chosen := randomChart(random)
	w := &world{T: t, chart: chart, live: cluster{}}
	everyone := []string{"ann", "anna", "bob", "cy", "dee", "root"}
	// held is each place's value, and owner the place of every value that there has been.
	held, owner := map[string]string{}, map[string]string{}
	for step := range 12 {
		random.Shuffle(len(everyone), func(i, j int) { everyone[i], everyone[j] = everyone[j], everyone[i] })
		users := everyone[:1+random.IntN(4)]
		given := fmt.Sprintf("users: [%s], host: h%d", strings.Join(users, ","), random.IntN(3))
		values := fmt.Sprintf("{%s, db: {%s}}", given, given)
		switch random.IntN(6) {
		case 0:
			w.last = nil
		case 1:
			for _, name := range slices.Sorted(maps.Keys(w.live)) {
				if at := strings.TrimPrefix(name, "Secret/"); held[at] != "" && strings.Count(at, "-") == 1 && w.live[name+"-client"] == nil && w.live.text(at, "password") != "" {
					held[at] = fmt.Sprint("by-hand-", step, at)
					generated.FieldsOf(w.live[name])[generated.KeyPath("password")].Set(held[at])
				}
			}
		}
		w.run(values)
		now := map[string]string{}
		for name, s := range chosen {
			for _, user := range users {
				at, password := name+"-"+user, s.password(t, w.live, name, user)
				switch {
				case password == "":
					t.Fatalf("step %d: %s has no password", step, at)
				case held[at] != "" && held[at] != password:
					t.Fatalf("step %d: the password of %s has changed", step, at)
				case held[at] == "" && owner[password] != "":
					t.Fatalf("step %d: %s was given the password of %s", step, at, owner[password])
				}
				now[at], owner[password] = password, at
			}
		}
		held = now
		if again := w.plan(values); !reflect.DeepEqual(again.Component, w.last.Component) {
			t.Fatalf("step %d: a rerun changes the objects", step)
		}
	}
}
