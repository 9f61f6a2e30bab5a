// Package render turns a merged IstioOperator into the objects of Istio's six
// components. It needs no cluster.
package render

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/chart"
)

// offlineKubernetes is the version that charts see when there is no cluster.
const offlineKubernetes = "v1.32.0"

// Component is what one component renders to. A disabled one has no objects.
type Component struct {
	Name string
	// After is the component that must be ready first, if any.
	After   string
	Objects []*unstructured.Unstructured
}

// Renderer renders the charts of one Istio version, loading each once.
type Renderer struct {
	cluster *release.Cluster
	charts  map[string]func() (*chart.Chart, error)
}

// New returns a Renderer for Istio's manifests folder. kubernetes is the
// server's version, or empty when offline.
func New(charts fs.FS, kubernetes string) *Renderer {
	r := &Renderer{
		cluster: &release.Cluster{Version: cmp.Or(kubernetes, offlineKubernetes)},
		charts:  map[string]func() (*chart.Chart, error){},
	}
	dirs := []string{iop.DefaultTagChart}
	for _, p := range parts() {
		dirs = append(dirs, p.chart)
	}
	for _, dir := range dirs {
		r.charts[dir] = sync.OnceValues(func() (*chart.Chart, error) {
			sub, err := fs.Sub(charts, dir)
			if err != nil {
				return nil, err
			}
			return chart.Load(sub)
		})
	}
	return r
}

// Chart renders one chart as istioctl does, with the warnings in its notes.
func (r *Renderer) Chart(ctx context.Context, dir, namespace string, values map[string]any) ([]*unstructured.Unstructured, finding.List, error) {
	loaded, err := r.charts[dir]()
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", dir, err)
	}
	output, err := loaded.Render(ctx, chart.Options{Name: "istio", Namespace: namespace, Values: values, Cluster: r.cluster, Bare: true})
	if err != nil {
		return nil, nil, err
	}
	objects := make([]*unstructured.Unstructured, len(output.Documents))
	for i, document := range output.Documents {
		objects[i] = document.Object
	}
	var warnings finding.List
	for line := range strings.Lines(output.Notes) {
		if text, ok := strings.CutPrefix(line, "WARNING: "); ok {
			warnings = append(warnings, ChartWarning.On(loaded.Name(), "%s", strings.TrimSpace(text)))
		}
	}
	return objects, warnings, nil
}

// Components renders all six, each after the one that it depends on.
func (r *Renderer) Components(ctx context.Context, c *iop.Config) ([]Component, finding.List, error) {
	if err := c.CheckComponents(); err != nil {
		return nil, nil, err
	}
	type job struct {
		patcher
		component int
		err       error
	}
	var components []Component
	var jobs []*job
	var running sync.WaitGroup
	for i, p := range parts() {
		components = append(components, Component{Name: p.name, After: p.after})
		for _, in := range p.instances(c) {
			j := &job{patcher: patcher{instance: in, config: c}, component: i}
			jobs = append(jobs, j)
			running.Go(func() { j.err = r.instance(ctx, &j.patcher) })
		}
	}
	running.Wait()
	var findings finding.List
	for _, j := range jobs {
		if j.err != nil {
			return nil, nil, fmt.Errorf("component %s: %w", j.name, j.err)
		}
		components[j.component].Objects = append(components[j.component].Objects, j.objects...)
		findings = append(findings, j.findings...)
	}
	return components, append(findings, testingImages(components)...), nil
}

func (r *Renderer) instance(ctx context.Context, p *patcher) error {
	values, err := p.values(p.config)
	if err != nil {
		return err
	}
	if p.objects, p.findings, err = r.Chart(ctx, p.chart, p.Namespace, values); err != nil {
		return err
	}
	return p.run()
}

func testingImages(components []Component) finding.List {
	for _, component := range components {
		for _, object := range component.Objects {
			raw, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "template", "spec", "containers")
			containers, _ := raw.([]any)
			for _, container := range containers {
				fields, _ := container.(map[string]any)
				image, _ := fields["image"].(string)
				if strings.Contains(image, "istio.io/testing/") || strings.Contains(image, "/istio-testing/") {
					return finding.List{TestingImages.On("hub", "these charts would run development builds, such as %s", image).
						WithFix("Use a release's charts with %s, or set hub and tag.", remedy.Version)}
				}
			}
		}
	}
	return nil
}
