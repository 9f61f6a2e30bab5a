package chart

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/source/watchdog"
)

// Query is the arguments of a template's lookup. With no Name it asks for a list.
type Query struct {
	APIVersion, Kind, Namespace, Name string
}

// Lookup answers a Query, with nil for what does not exist.
type Lookup func(context.Context, Query) (map[string]any, error)

// Options is what templates see.
type Options struct {
	Name, Namespace string
	// Values go over the chart's defaults. They are not changed.
	Values map[string]any
	// Cluster gives the capabilities. Without one, or without its APIs, they are
	// those of `helm template`.
	Cluster *release.Cluster
	// Coming is the APIs that will be served by the time the chart is applied.
	Coming []schema.GroupVersionKind
	// Lookup may be nil: then nothing exists.
	Lookup Lookup
	// Revision counts from 1, which is an install. Zero means 1.
	Revision int
	// Bare uses the template engine alone, as istioctl does: objects stay in the
	// order of their files with crds/ last, each document is trimmed, one with
	// no kind is dropped, and every .txt file is notes.
	Bare bool
}

// Output is a rendered chart.
type Output struct {
	// Documents are in Helm's install order, hooks among them.
	Documents []Document
	Notes     string
}

// Render runs a chart's templates and nothing more: see Build for an install.
func (c *Chart) Render(ctx context.Context, o Options) (*Output, error) {
	j, err := c.prepare(o)
	if err != nil {
		return nil, err
	}
	return j.run(ctx, &callLog{})
}

// job is a chart with its subcharts chosen, and the values that it will see.
type job struct {
	Options
	chart        *helm.Chart
	outline      outline
	capabilities *common.Capabilities
	// static waits for crds/, which is parsed while the templates run.
	static func() ([]Document, error)
	// coalesced is the values over the defaults.
	coalesced map[string]any
	encoded   encodedPlaces
}

func (c *Chart) prepare(o Options) (*job, error) {
	j := &job{Options: o, chart: clone(c.helm), encoded: encodedPlaces{}}
	err := chartutil.ProcessDependencies(j.chart, o.Values)
	if err == nil {
		j.coalesced, err = commonutil.CoalesceValues(j.chart, o.Values)
	}
	if err != nil {
		return nil, fmt.Errorf("values of chart %s: %w", c.Name(), err)
	}
	crds := j.chart.CRDObjects()
	j.static = sync.OnceValues(func() ([]Document, error) { return parseStatic(crds, o.Bare) })
	go func() { _, _ = j.static() }() // Whoever waits for it gets the error.
	j.outline = instrument(j.chart)
	if j.capabilities, err = capabilities(o.Cluster, o.Coming, j.static); err != nil {
		return nil, err
	}
	return j, nil
}

func parseStatic(crds []helm.CRD, bare bool) ([]Document, error) {
	var streams []stream
	for _, crd := range crds {
		if !isIgnored(crd.Name) {
			streams = append(streams, stream{file: filepath.ToSlash(crd.Filename), text: string(crd.File.Data), static: true})
		}
	}
	return parser{bare: bare, deferred: &deferredCRDs{}}.parse(streams)
}

func (j *job) run(ctx context.Context, d *callLog) (*Output, error) {
	d.outline, d.byID, d.counted = j.outline, map[string]*call{}, map[string]reflect.Value{}
	f := &funcs{parsed: map[string]any{}, deferred: newDeferredCRDs(), callLog: d}
	revision := cmp.Or(j.Revision, 1)
	top := common.Values{
		"Capabilities": j.capabilities,
		// Templates write into their values.
		"Values": common.Values(values.Merge(nil, j.coalesced)),
		"Release": map[string]any{
			"Name": j.Name, "Namespace": j.Namespace, "Service": "Helm",
			"Revision": revision, "IsInstall": revision == 1, "IsUpgrade": revision > 1,
		},
	}
	files, err := watchdog.Run(ctx, templateWatch, func(ctx context.Context) (map[string]string, error) {
		return engine.Engine{CustomTemplateFuncs: f.funcMap(ctx, j.Lookup)}.RenderWithContext(ctx, j.chart, top)
	})
	if err != nil {
		return nil, fmt.Errorf("render chart %s: %w", j.chart.Name(), abridgedError{values.Hide(err, values.LikelySecrets(j.Values))})
	}
	return j.collect(files, f.deferred)
}

func (j *job) collect(files map[string]string, deferred *deferredCRDs) (*Output, error) {
	var streams []stream
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch {
		case j.Bare && strings.HasSuffix(name, ".txt"), name == path.Join(j.chart.Name(), "templates", "NOTES.txt"):
			notes = append(notes, deferred.expand(files[name]))
		case !strings.HasSuffix(name, "NOTES.txt"):
			streams = append(streams, stream{file: name, text: files[name]})
		}
	}
	documents, err := parser{bare: j.Bare, deferred: deferred}.parse(streams)
	if err != nil {
		return nil, err
	}
	static, err := j.static()
	if err != nil {
		return nil, err
	}
	documents = append(documents, static...)
	if !j.Bare {
		sortForInstall(documents)
	}
	return &Output{Documents: documents, Notes: strings.TrimSpace(strings.Join(notes, "\n"))}, nil
}
