package values

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/remedy"
)

func TestMergeKeepsNullsAndReplacesLists(t *testing.T) {
	base := tree(t, `{"a":{"b":1,"c":2},"l":[1,2],"m":{"x":1}}`).Map()
	got := New(Layer{Values: base}, Layer{Values: tree(t, `{"a":{"b":null},"l":[3],"m":4}`).Map()})
	if want := tree(t, `{"a":{"b":null,"c":2},"l":[3],"m":4}`).Map(); !reflect.DeepEqual(got.Map(), want) {
		t.Errorf("got %v, want %v", got.Map(), want)
	}
	if value, _ := Keys("a", "b").Find(base); value != int64(1) {
		t.Errorf("the first layer was changed to %v", base)
	}
}

func TestJSONKeepsNumberTypes(t *testing.T) {
	want := map[string]any{"i": int64(1), "f": 1.0, "big": 1e30, "l": []any{2.0, int64(1 << 62)}}
	data, err := json.Marshal(New(Layer{Values: want}))
	if err != nil {
		t.Fatal(err)
	}
	if got := tree(t, string(data)).Map(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestExplain(t *testing.T) {
	depth := func(p Path) int { return len(p) }
	user := New(Layer{Origin: Origin{Layer: "file", File: "my.yaml"}, Values: tree(t, `{"web":{"replicas":2,"env":["a"]}}`).Map(), Line: depth})
	if err := set(user, Parser{}, Arg{remedy.Set, "web.replicas=3,web.env[1]=b"}); err != nil {
		t.Fatal(err)
	}
	all := New(Layer{Origin: Origin{Layer: "profile"}, Values: tree(t, `{"values":{"web":{"replicas":1,"port":80}}}`).Map()})
	if err := all.Overlay(Keys("values"), user); err != nil {
		t.Fatal(err)
	}
	explanations, err := all.Under(Keys("values", "web")).Explain(nil)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := WriteExplanations(&got, explanations); err != nil {
		t.Fatal(err)
	}
	const want = `env[0] = "a"
  set by file (my.yaml:3)
env[1] = "b"
  set by --set
port = 80
  set by profile
replicas = 3
  set by --set
  overrides 2 from file (my.yaml:2)
  overrides 1 from profile
`
	if got.String() != want {
		t.Errorf("got:\n%swant:\n%s", &got, want)
	}
	if _, err := all.Explain(Keys("values", "web", "replica")); err == nil || !strings.Contains(err.Error(), "nearest is values.web.replicas") {
		t.Errorf("error = %v, want the nearest path", err)
	}
}

func TestReadKeepsDigits(t *testing.T) {
	layers, err := Read("-f", "v.yaml", []byte("{a: {tag: 1.10}, b: {tag: 20240101}, c: {tag: 7}, version: 2.0, size: 3}"), manifest.Strict)
	want := tree(t, `{"a":{"tag":"1.10"},"b":{"tag":20240101},"c":{"tag":7.0},"version":2.0,"size":3.0}`).Map()
	if err != nil || !reflect.DeepEqual(layers[0].Values, want) {
		t.Errorf("got %v, %v; want %v", layers, err, want)
	}
	if _, err := Read("-f", "v.yaml", []byte("a: 1\nkubeVersion: 1.30"), manifest.Strict); err == nil || !strings.Contains(err.Error(), "v.yaml:2") {
		t.Errorf("error = %v, want the line of the version", err)
	}
}
