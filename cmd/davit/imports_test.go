package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const internalPrefix = "github.com/davit-k8s/davit/internal/"

// layers is the folders of internal/, top first. A package imports its own
// folder and lower layers. Folders of one layer do not import each other,
// except on the ground floor.
var layers = [][]string{
	{"cli", "testcluster"},
	{"door"},
	{"doctor", "mirror", "sandbox"},
	{"source", "engine"},
	{"crd"},
	{"release", "finding", "manifest", "kube", "olm", "prose", "suggest", "testkit"},
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

func TestImportsPointDown(t *testing.T) {
	internal := os.DirFS("../../internal")
	err := fs.WalkDir(internal, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
			return err
		}
		from, _, _ := strings.Cut(name, "/")
		if layerOf(from) < 0 {
			t.Errorf("internal/%s has no place among the layers", from)
			return nil
		}
		text, err := fs.ReadFile(internal, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), internalPrefix)
			to, _, _ := strings.Cut(imported, "/")
			if ours && to != from && layerOf(to) <= layerOf(from) && layerOf(to) != len(layers)-1 {
				t.Errorf("internal/%s imports %s, which is not below it", name, imported)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
