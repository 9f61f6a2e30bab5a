package chart

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

// unknownValues warns of top-level keys that no file of the chart mentions.
func (c *Chart) unknownValues(user *values.Tree) finding.List {
	var found finding.List
	for _, key := range slices.Sorted(maps.Keys(user.Map())) {
		if key == "global" || slices.ContainsFunc(c.files, func(f *archive.BufferedFile) bool { return bytes.Contains(f.Data, []byte(key)) }) {
			continue
		}
		origin := user.OriginOf(values.Keys(key))
		unknown := ValueUnknown.On(c.Name(), "the chart never mentions %q", key).At(origin.File, origin.Line)
		if near := suggest.Closest(key, slices.Sorted(maps.Keys(c.helm.Values))); near != "" {
			unknown = unknown.WithFix("Check the spelling; the nearest is %q.", near)
		}
		found = append(found, unknown)
	}
	return found
}

// Defaults returns the chart's own values over those of its subcharts, with
// their files and lines.
func (c *Chart) Defaults() (*values.Tree, error) {
	tree, err := defaults(clone(c.helm))
	if err != nil {
		return nil, err
	}
	return c.Interpret(nil, tree), nil
}

func defaults(chart *helm.Chart) (*values.Tree, error) {
	tree := &values.Tree{}
	for _, sub := range chart.Dependencies() {
		under, err := defaults(sub)
		if err != nil {
			return nil, err
		}
		for _, name := range namesOf(sub, chart.Metadata.Dependencies) {
			if err := tree.Overlay(values.Keys(name), under); err != nil {
				return nil, err
			}
		}
	}
	for _, file := range chart.Raw {
		if file.Name != "values.yaml" {
			continue
		}
		layers, err := values.Read("defaults", chart.ChartFullPath()+"/values.yaml", file.Data, manifest.Lenient)
		if err != nil {
			return nil, fmt.Errorf("read the defaults: %w", err)
		}
		for _, layer := range layers {
			tree.Add(layer)
		}
	}
	return tree, nil
}

// namesOf returns the keys under which a subchart has its values.
func namesOf(sub *helm.Chart, dependencies []*helm.Dependency) []string {
	var names []string
	for _, dependency := range dependencies {
		if dependency.Name == sub.Name() {
			names = append(names, cmp.Or(dependency.Alias, dependency.Name))
		}
	}
	if len(names) == 0 {
		return []string{sub.Name()}
	}
	return names
}
