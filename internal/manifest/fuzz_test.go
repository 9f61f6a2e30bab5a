package manifest

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

// FuzzHasAlias checks that the quick test, by which Check skips a text, misses no alias.
func FuzzHasAlias(f *testing.F) {
	for _, seed := range []string{"a: &x 1\nb: *x", "{&a-_1 k: [*a-_1]}", "rule: a && b * 2", "- &a\n- *a: 1"} {
		f.Add([]byte(seed))
	}
	var holdsAlias func(*yaml.Node) bool
	holdsAlias = func(n *yaml.Node) bool { return n.Kind == yaml.AliasNode || slices.ContainsFunc(n.Content, holdsAlias) }
	f.Fuzz(func(t *testing.T, data []byte) {
		var root yaml.Node
		if !IsUTF16(data) && yaml.Unmarshal(data, &root) == nil && holdsAlias(&root) && !hasAlias(data) {
			t.Errorf("missed the alias in %q", data)
		}
	})
}

func FuzzEscapeControls(f *testing.F) {
	f.Add("a\u009b2J\u202e\\\x7fé")
	f.Fuzz(func(t *testing.T, text string) {
		data, _ := json.Marshal(text)
		escaped := EscapeControls(data)
		var got, want any
		if json.Unmarshal(escaped, &got) != nil || json.Unmarshal(data, &want) != nil || !reflect.DeepEqual(got, want) || bytes.ContainsAny(escaped, "\x7f\u009b\u202e") {
			t.Errorf("%q became %q", data, escaped)
		}
	})
}
