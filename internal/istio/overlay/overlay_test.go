package overlay

import (
	"encoding/json"
	"strings"
	"testing"
)

const sample = `{"args":["--log=info","--port=1"],"list":[{"name":"a","port":80},{"name":"b","port":443}],"map":{"k":"v"},"none":null}`

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func encode(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestPatch(t *testing.T) {
	for _, tc := range []struct {
		name string
		// patches alternates paths and JSON values.
		patches   []string
		key, want string
	}{
		{"replaces a map whole", []string{"map", `{"x":1}`}, "map", `{"x":1}`},
		{"creates maps", []string{`new.a\.b/c`, `"x"`}, "new", `{"a.b/c":"x"}`},
		{"fills a null", []string{"none.a", `true`}, "none", `{"a":true}`},
		{"deletes a key", []string{"map.k", `null`}, "map", `{}`},
		{"selects by a number", []string{"list.[port:443].name", `"c"`}, "list", `[{"name":"a","port":80},{"name":"c","port":443}]`},
		{"deletes an element", []string{"list[name:a]", `null`}, "list", `[{"name":"b","port":443}]`},
		{"replaces by index", []string{"args.[0]", `"x"`}, "args", `["x","--port=1"]`},
		{"appends", []string{"args[-1]", `"x"`, "args[100]", `"y"`}, "args", `["--log=info","--port=1","x","y"]`},
		{"appends a map by its field", []string{"list[0]", `null`, "list[0]", `null`, "list[-1].name", `"z"`}, "list", `[{"name":"z"}]`},
		{"matches a scalar loosely", []string{`args.[port=\.*]`, `"p"`, "args.[:log]", `null`}, "args", `["p"]`},
		{"keeps a pattern's escapes and classes", []string{`args.[=\d]`, `"p"`, "args.[=[a-z]+]", `"l"`}, "args", `["l","p"]`},
		{"skips empty segments", []string{".map..k.", `1`}, "map", `{"k":1}`},
		{"swaps a key below a null", []string{"none.old", `"new: 2"`}, "none", `{"new":2}`},
		{"reads text as a map", []string{"map", `"a: 1"`}, "map", `{"a":1}`},
		{"reads lines as a map", []string{"map", `"a:\n  b: c\n"`}, "map", `{"a":{"b":"c"}}`},
		{"keeps JSON as text", []string{"map.k", `"{\"a\": 1}"`}, "map", `{"k":"{\"a\": 1}"}`},
		{"keeps other text", []string{"map.k", `"a: b: c"`}, "map", `{"k":"a: b: c"}`},
		{"replaces a rendered list", []string{"args", `["x"]`}, "args", `["x"]`},
		{"appends to a written list", []string{"map", `{"l":[1]}`, "map.l", `2`}, "map", `{"l":[1,2]}`},
		{"swaps a written key", []string{"map", `{"old":1}`, "map.old", `"new: 2"`}, "map", `{"new":2}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			editor := Edit(decode[map[string]any](t, sample))
			for i := 0; i < len(tc.patches); i += 2 {
				if err := editor.Patch(tc.patches[i], decode[any](t, tc.patches[i+1])); err != nil {
					t.Fatal(err)
				}
			}
			if got := encode(t, editor.Result()[tc.key]); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestFailedPatchSaysWhyAndChangesNothing(t *testing.T) {
	for _, tc := range []struct{ path, value, want string }{
		{"list[name:bb].port", `1`, `no element of list matches [name:bb]; the nearest is "name:b"`},
		{"new.deep[0]", `1`, "there is no list at new.deep"},
		{"mop.k", `null`, `has no "mop" to delete; the nearest is "map"`},
		{"map.k.deeper", `1`, "map.k is a single value"},
		{"list.name", `1`, "list is a list"},
		{"args[7]", `null`, "only 2 elements"},
		{"args[(]", `1`, "not a regular expression"},
		{"args.[port.1]", `1`, `write \. for a dot`},
		{"list.[name:a:b].port", `1`, "no other colon"},
		{".", `1`, "empty"},
		{"args[0", `1`, "not closed"},
	} {
		editor := Edit(decode[map[string]any](t, sample))
		if err := editor.Patch(tc.path, decode[any](t, tc.value)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %s", tc.path, err, tc.want)
		}
		if got := encode(t, editor.Result()); got != sample {
			t.Errorf("%s left %s", tc.path, got)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("list[name:a].x[-1]", "a: 1", false)
	f.Add("args.[:log]", "", true)
	f.Fuzz(func(t *testing.T, path, text string, remove bool) {
		var value any
		if !remove {
			value = text
		}
		editor := Edit(decode[map[string]any](t, sample))
		if err := editor.Patch(path, value); err != nil && encode(t, editor.Result()) != sample {
			t.Errorf("%q failed and changed the object", path)
		}
	})
}
