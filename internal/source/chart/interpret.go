package chart

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/davit-k8s/davit/internal/source/values"
)

// Interpret returns a copy of the user's values in which the chart's defaults have settled
// what the text leaves open. The values stand at a path of the chart's; an empty one is the root.
//
// A whole number under a key named tag becomes text where the chart has text. A key
// such as on, which Helm reads as "true" in the defaults, overrides that default.
func (c *Chart) Interpret(at values.Path, user *values.Tree) *values.Tree {
	if user.Empty() {
		return user
	}
	defaults, _ := at.Find(allDefaults(c.helm))
	i := interpreter{chart: c, tree: user.Under(nil)}
	i.visit(nil, user.Map(), defaults)
	return i.tree
}

// allDefaults merges a chart's values over its subcharts', as Helm has read them.
func allDefaults(chart *helm.Chart) map[string]any {
	all := map[string]any{}
	for _, sub := range chart.Dependencies() {
		for _, name := range namesOf(sub, chart.Metadata.Dependencies) {
			all[name] = allDefaults(sub)
		}
	}
	return values.Merge(all, chart.Values)
}

type interpreter struct {
	chart *Chart
	tree  *values.Tree
}

func (i interpreter) visit(at values.Path, node, defaults any) {
	switch node := node.(type) {
	case map[string]any:
		known, _ := defaults.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(node)) {
			name := i.keyFor(at, key, known)
			if name != key {
				i.tree.Rename(at.Join(values.Step{Name: key}), name)
			}
			i.visit(at.Join(values.Step{Name: name}), node[key], known[name])
		}
	case []any:
		// The first of the chart's elements shows the form of all.
		var sample any
		if list, _ := defaults.([]any); len(list) > 0 {
			sample = list[0]
		}
		for index, element := range node {
			i.visit(at.Join(values.Step{Kind: values.Index, Index: index}), element, sample)
		}
	case int64:
		if isTextTag(at, defaults) {
			// The path exists, so this cannot fail.
			_ = i.tree.Set(values.Assignment{Path: at, Value: fmt.Sprint(node), Origin: i.tree.OriginOf(at)})
		}
	}
}

// isTextTag goes by the default. With none, only an image's tag is known to be text.
func isTextTag(at values.Path, byDefault any) bool {
	if at[len(at)-1].Name != "tag" {
		return false
	}
	_, isText := byDefault.(string)
	return isText || byDefault == nil && strings.Contains(strings.ToLower(at.String()), "image")
}

// keyFor returns the name under which the defaults have a key. Flags are not YAML, so Helm leaves their keys alone.
func (i interpreter) keyFor(at values.Path, key string, known map[string]any) string {
	if _, asWritten := known[key]; asWritten || len(known) == 0 {
		return key
	}
	name := helmKey(key)
	if _, isDefault := known[name]; !isDefault || i.tree.OriginOf(at.Join(values.Step{Name: key})).File == "" || i.chart.readsKey(key) {
		return key
	}
	return name
}

// helmKey returns what Helm makes of an unquoted key: "true" for on, and "8" for 010.
func helmKey(key string) string {
	if key == "" || strings.ContainsAny(key, " \t\r\n:#&*!\"'") {
		return key
	}
	value, _ := decode(key + ": 0") // What is not YAML has no other reading.
	fields, _ := value.(map[string]any)
	for name := range fields {
		return name
	}
	return key
}

// readsKey reports whether a template asks for a key by name, and would lose it under another.
func (c *Chart) readsKey(key string) bool {
	quoted := regexp.QuoteMeta(key)
	use := regexp.MustCompile(`\{\{[^}]*(\.` + quoted + `\b|\b(index|get|hasKey|dig) [^}]*"` + quoted + `")`)
	return slices.ContainsFunc(c.files, func(file *archive.BufferedFile) bool {
		return strings.HasPrefix(inOwnChart(file.Name), "templates/") && use.Match(file.Data)
	})
}
