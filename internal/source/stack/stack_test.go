package stack

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

const head = "apiVersion: davit.dev/v1alpha1\nkind: Stack\nmetadata: {name: s}\nspec:\n  components:\n"

func parse(t *testing.T, rest string) *Stack {
	t.Helper()
	s, err := Parse("s.yaml", []byte(head+rest))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	const a = "  - {name: a, source: x}\n"
	for rest, want := range map[string][]string{
		a + "  - {name: b, source: x, dependsOn: [c]}\n  - {name: c, source: x, dependsOn: [a, b]}": {"s.yaml:7", "b -> c -> b"},
		a + "  - {name: web, source: x, dependsOn: [wbe]}":                                          {"s.yaml:7", `no component "wbe"`},
		a + "  - {name: b, source: x, dependOn: [a]}":                                               {"s.yaml:7", "dependsOn"},
		a + "  - {name: b, source: x, version: 1.10}":                                               {"s.yaml:7", "uote"},
		a + a:                                                    {"s.yaml:7", "two components"},
		"  - {name: a}":                                          {"s.yaml:6", "needs a source"},
		"  - {name: A, source: x}":                               {"s.yaml:6", "not a valid name"},
		"  - {name: global, source: x}":                          {"s.yaml:6", "meaning of its own"},
		"  - {name: a, source: x, crds: keep}":                   {"s.yaml:6", "only or skip"},
		"  - {name: a, source: x, readiness: [{}]}":              {"s.yaml:6", "needs kind and ready"},
		a + "  platforms: {gek: {}}":                             {"s.yaml:7", "does not detect"},
		a + "  profiles:\n    p: {values: {b: {x: 1}}}":          {"profile p (s.yaml:8)", `no component "b"`},
		a + "  profiles:\n    p: {values: {a: {enabled: 'no'}}}": {"s.yaml:8", "true, false or null"},
		"": {"must list"},
	} {
		_, err := Parse("s.yaml", []byte(head+rest))
		for _, part := range want {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s\nerror = %v, want %q", rest, err, part)
			}
		}
	}
}

func TestLayers(t *testing.T) {
	s := parse(t, `  - {name: a, source: x, enabled: false, values: {by: stack}}
  profiles:
    default: {values: {a: {by: default}}}
    lit: {values: {a: {by: profile, enabled: true}}}
  platforms:
    gke: {values: {a: {by: gke}}}
    openshift: {values: {a: {by: openshift}}}`)
	gke := &release.Cluster{Version: "v1.33.1-gke.100"}
	openshift := &release.Cluster{APIs: map[schema.GroupVersionKind]release.API{{Group: "config.openshift.io", Version: "v1", Kind: "ClusterVersion"}: {}}}
	for _, tt := range []struct {
		profile, set, want string
		cluster            *release.Cluster
	}{
		{want: "false map[by:default]"},
		{profile: "lit", want: "true map[by:profile]"},
		{profile: "lit", cluster: gke, want: "true map[by:gke]"},
		{cluster: openshift, want: "false map[by:openshift]"},
		{cluster: gke, set: "a.by=user,a.enabled=null", want: "true map[by:user]"},
		{cluster: gke, set: "platform=none", want: "false map[by:default]"},
		{set: "platform=gke", want: "false map[by:gke]"},
		{profile: "lot", want: `stack s has no profile "lot"; it has ["default" "lit"]`},
		{set: "replicas=1", want: `--set: the stack has no component "replicas"`},
	} {
		user := values.New()
		assignments, _ := values.Parser{}.Parse(values.Arg{Option: remedy.Set, Text: tt.set})
		if err := user.Set(assignments...); err != nil {
			t.Fatal(err)
		}
		all, err := s.Layer(tt.profile, tt.cluster, user)
		got := fmt.Sprint(err)
		if c := s.Components()[0]; err == nil {
			got = fmt.Sprint(all.Enabled(c), all.Of(c).Map())
		}
		if !strings.HasPrefix(got, tt.want) {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}

func TestJoin(t *testing.T) {
	s := parse(t, `  - {name: last, source: x, dependsOn: [many]}
  - {name: many, source: x, dependsOn: [idle]}
  - {name: idle, source: x}`)
	last := &release.Release{Generated: map[string]string{"idle/password": "kept", "removed/password": "gone"}}
	whole, _, err := s.Join(release.ID{}, map[string]*release.Release{
		"last": {Components: []release.Component{{Name: "chart"}}, Generated: map[string]string{"token": "new"}},
		"many": {Components: []release.Component{{Name: "a"}, {Name: "b", DependsOn: []string{"a"}}}},
	}, last)
	if err != nil {
		t.Fatal(err)
	}
	var graph []string
	for _, c := range whole.Components {
		graph = append(graph, fmt.Sprint(c.Name, c.DependsOn))
	}
	if want := []string{"idle[]", "many/a[idle]", "many/b[idle many/a]", "many[idle many/a many/b]", "last[many]"}; !slices.Equal(graph, want) {
		t.Errorf("graph = %q, want %q", graph, want)
	}
	if want := map[string]string{"idle/password": "kept", "last/token": "new"}; !reflect.DeepEqual(whole.Generated, want) {
		t.Errorf("generated = %v, want %v", whole.Generated, want)
	}
	if got := s.Ancestors(s.Components()[2]); !slices.Equal(got, []string{"idle", "many"}) {
		t.Errorf("ancestors = %q", got)
	}
}

func TestLockOfFormat1Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1.lock")
	if err != nil {
		t.Fatal(err)
	}
	lock, err := ParseLock("s.lock", data)
	if err != nil {
		t.Fatal(err)
	}
	web := &Component{Name: "web", Source: "https://me:password@charts.example.com/web", Version: "1.x"}
	if pin, ok := lock.Find(web); !ok || pin.Version != "1.2.0" || !pin.Verify(web.Name, "sha256:other").Has(LockMismatch) {
		t.Errorf("pin = %+v, %v", pin, ok)
	}
	web.Version = "2.x"
	if pin, ok := lock.Find(web); ok {
		t.Errorf("%+v holds for another range", pin)
	}
	if _, err := ParseLock("s.lock", []byte("{formatVersion: 2, other: 1}")); err == nil || !strings.Contains(err.Error(), "newer davit") {
		t.Errorf("a later format: error = %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(head + "  - {name: a, source: x, enabled: true, patches: [{patch: '[]'}]}\n  profiles: {default: {values: {a: {}}}}")
	f.Add("{formatVersion: 1, components: {a: {source: x}}}")
	f.Fuzz(func(_ *testing.T, text string) {
		_, _ = ParseLock("s.lock", []byte(text))
		if s, err := Parse("s.yaml", []byte(text)); err == nil {
			_, _ = s.Layer("", nil, values.New())
			_, _, _ = s.Join(release.ID{}, nil, nil)
		}
	})
}
