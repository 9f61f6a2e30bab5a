package values

import (
	"encoding/json"
	"testing"

	"github.com/davit-k8s/davit/internal/manifest"
)

// FuzzFile checks that values which were read can be recorded and read again.
func FuzzFile(f *testing.F) {
	f.Add("image: {tag: 1.10}\nlist: [&a {tag: 20261225}, *a]\n---\nimage: null\nbig: 9007199254740993")
	f.Fuzz(func(t *testing.T, text string) {
		layers, _ := Read("-f", "a.yaml", []byte(text), manifest.Strict)
		tree := New()
		for _, layer := range layers {
			tree.Add(layer)
		}
		recorded, err := json.Marshal(tree)
		if err == nil {
			err = json.Unmarshal(recorded, New())
		}
		if err != nil {
			t.Errorf("%q: %v", text, err)
		}
	})
}
