package source

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/fetch"
	"github.com/davit-k8s/davit/internal/source/values"
)

func TestARecordWithNoChartIsDescribedFromItsSource(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "hello")
	if err := os.CopyFS(dir, os.DirFS("../../examples/stacks/hello")); err != nil {
		t.Fatal(err)
	}
	loader := &Loader{Fetcher: &fetch.Fetcher{}}
	recorded := func(source, set string) (*release.Release, map[string]*release.Chart) {
		result, err := loader.Load(t.Context(), Request{Source: source, Namespace: "ns", Set: []values.Arg{{Option: remedy.Set, Text: set}}})
		if err != nil {
			t.Fatal(err)
		}
		rel, charts := result.Root(), map[string]*release.Chart{}
		for i, c := range rel.Components {
			charts[c.Name], rel.Components[i].Chart = c.Chart, nil
		}
		return rel, charts
	}
	for source, set := range map[string]string{dir: "web.replicas=2", filepath.Join(dir, "chart"): "replicas=2"} {
		rel, want := recorded(source, set)
		if found, err := loader.Describe(t.Context(), rel); err != nil || len(found) > 0 {
			t.Fatal(found, err)
		}
		for _, c := range rel.Components {
			if !reflect.DeepEqual(c.Chart, want[c.Name]) {
				t.Errorf("component %s is described as %+v, want %+v", c.Name, c.Chart, want[c.Name])
			}
		}
	}

	stack, _ := recorded(dir, "web.replicas=2")
	chart, want := recorded(filepath.Join(dir, "chart"), "replicas=2")
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if _, err := loader.Describe(t.Context(), stack); err == nil {
		t.Error("a stack was described without the files that hold its values")
	}
	found, err := loader.Describe(t.Context(), chart)
	if c := chart.Components[0]; err != nil || !found.Has(ChartUnread) || !reflect.DeepEqual(c.Chart.Values, want[c.Name].Values) {
		t.Errorf("without its source the chart is described as %+v, with %v, %v", c.Chart, found, err)
	}
}
