package chart

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Alteration is an object that Helm applied otherwise than its chart and values give it.
type Alteration struct {
	Object release.Ref
	// Rendered has, for each field that differs, what the chart gives. It is nil if the chart lacks the object.
	Rendered map[string]string
}

// Alterations finds what a post-renderer, or the older defaults of --reuse-values, did to the release that
// is being adopted. Built is the install's own Result. Another chart gives none, since that is an upgrade.
func (c *Chart) Alterations(ctx context.Context, in Install, built *Result) ([]Alteration, error) {
	h := in.Adopting
	if h == nil || !h.isOf(c) {
		return nil, nil
	}
	if !h.equals(c, in.Values) {
		same := *h
		same.Version = c.Version()
		in.Values, in.Regenerate, in.Adopting = values.New(h.Layer()), nil, &same
		// Helm's values alone may not render, if the user's are there to repair them.
		if built, _ = c.Build(ctx, in); built == nil {
			return nil, context.Cause(ctx)
		}
	}
	rendered := generated.Objects(&release.Release{Components: []release.Component{built.Component}})
	var all []Alteration
	for _, document := range h.documents {
		ref := generated.RefOf(document.Object, in.Namespace)
		a := Alteration{Object: ref, Rendered: differing(ref, document.Object, rendered[ref], built.GeneratedValues)}
		if rendered[ref] != nil && len(a.Rendered) == 0 {
			continue
		}
		live, err := in.Lookup(ctx, Query{APIVersion: document.Object.GetAPIVersion(), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", ref, err)
		}
		// What the cluster has already is no change, as where the chart looks a value up.
		now := generated.FieldsOf(&unstructured.Unstructured{Object: live})
		maps.DeleteFunc(a.Rendered, func(path, text string) bool { return now[path].Text == text })
		if len(live) > 0 && (rendered[ref] == nil || len(a.Rendered) > 0) {
			all = append(all, a)
		}
	}
	return all, nil
}

// isOf reports whether the release runs this very chart. Flux adds build metadata to the version of one whose defaults it has
// replaced. Otherwise only an upgrade can have carried other defaults along, so before one they show an edited chart.
func (h *HelmRelease) isOf(c *Chart) bool {
	version, _, _ := strings.Cut(h.Version, "+")
	var templates []common.File
	for _, file := range c.helm.Templates {
		templates = append(templates, *file)
	}
	edited := h.templates != "" && h.templates != hashOfFiles(templates) || h.Version == c.Version() && h.Revision == 1 && !hasValues(h.defaults, c.helm.Values)
	return !h.failed && h.Chart == c.Name() && (h.Version == c.Version() || version == c.Version()) && !edited
}

func hashOfFiles(files []common.File) string {
	if len(files) == 0 {
		return ""
	}
	content := map[string][]byte{}
	for _, file := range files {
		content[file.Name] = file.Data
	}
	return hashOf(content)
}

func hasValues(all, some map[string]any) bool {
	for key, value := range some {
		inner, isMap := value.(map[string]any)
		outer, _ := all[key].(map[string]any)
		if isMap && !hasValues(outer, inner) || !isMap && value != nil && hashOf(value) != hashOf(all[key]) {
			return false
		}
	}
	return true
}

// differing returns the rendered text of each field that Helm recorded otherwise, apart from generated values and tools' marks.
func differing(ref release.Ref, recorded, rendered *unstructured.Unstructured, gens []release.GeneratedValue) map[string]string {
	if rendered == nil {
		return nil
	}
	was, now, texts := generated.FieldsOf(recorded), generated.FieldsOf(rendered), map[string]string{}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now))) {
		// A checksum follows what it is of, which someone may have rotated.
		checksum := generated.IsPodAnnotation(path) && now[path].Text != "" && generated.IsChecksum(path, now[path].Text)
		if was[path].Text != now[path].Text && !isBookkeeping(path) && !checksum {
			texts[path] = now[path].Text
		}
	}
	for _, gen := range gens {
		for _, at := range gen.Places {
			if at.Object == ref && len(at.Text) == len(now[at.Path].Text) {
				delete(texts, at.Path)
			}
		}
	}
	return texts
}

func isBookkeeping(path string) bool {
	return path == "apiVersion" || path == "metadata.namespace" || slices.ContainsFunc([]string{
		"metadata.labels.helm.toolkit.fluxcd.io/", "metadata.labels.app.kubernetes.io/managed-by", "metadata.labels.helm.sh/chart", "metadata.labels.chart",
		"metadata.annotations.meta.helm.sh/", "metadata.annotations.davit.dev/",
	}, func(part string) bool { return strings.Contains(path, part) })
}

// Dropped blocks for each alteration that a Release undoes. One that the user's values or patches set either way is theirs.
func Dropped(alterations []Alteration, rel *release.Release) finding.List {
	if len(alterations) == 0 {
		return nil
	}
	var found finding.List
	objects := generated.Objects(rel)
	for _, a := range alterations {
		fields := generated.FieldsOf(objects[a.Object])
		paths := slices.DeleteFunc(slices.Sorted(maps.Keys(a.Rendered)), func(path string) bool { return fields[path].Text != a.Rendered[path] })
		switch allow := HelmChangesDropped.Allow(a.Object.String()); {
		case a.Rendered == nil && objects[a.Object] == nil:
			found = append(found, HelmChangesDropped.On(a.Object.String(), "Helm applied it, and the chart does not render it from the release's values, so it would leave the install").
				WithFix("Set the values that bring it, or put it beside the chart in a stack. To let it go, add %s.", allow))
		case len(paths) > 0 && objects[a.Object] != nil:
			found = append(found, HelmChangesDropped.On(a.Object.String(), "Helm applied %s otherwise than the chart renders from the release's values, as after a post-renderer or --reuse-values", prose.Some(paths, 3)).
				WithFix("See %s %s, and give the same with values or a stack's patches. To take the chart's, add %s.", remedy.DryRun, remedy.Diff, allow))
		}
	}
	return found
}
