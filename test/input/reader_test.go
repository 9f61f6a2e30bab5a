package input_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestNothingBypassesTheReader lists each use of another YAML parser, with why it is safe.
func TestNothingBypassesTheReader(t *testing.T) {
	excused := map[string]string{
		"source/chart/yaml.go":       "must type values as Helm does; Batch.Check comes first",
		"source/chart/funcs.go":      "the same",
		"source/fetch/chart.go":      "takes three fields of a large index; Batch.Check comes first",
		"source/fetch/helmconfig.go": "Helm wrote the file",
		"istio/overlay/overlay.go":   "must read a patch's value as istioctl does; Batch.Check comes first",
		"istio/iop/shape.go":         "the text is davit's own encoding of a value",
		"sandbox/envtest.go":         "the list of control plane releases",
		"crd/crdtest/crdtest.go":     "only for tests",
	}
	parses := regexp.MustCompile(`(?i)yaml\w*\.(Unmarshal|NewDecoder|NewYAML|YAMLToJSON|ToJSON\(|Parse\()`)
	internal := os.DirFS("../../internal")
	must(0, fs.WalkDir(internal, ".", func(name string, _ fs.DirEntry, err error) error {
		isProduct := strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "manifest/")
		if isProduct && excused[name] == "" && parses.Match(must(fs.ReadFile(internal, name))) {
			t.Errorf("internal/%s parses YAML itself; use package manifest", name)
		}
		return err
	}))
}
