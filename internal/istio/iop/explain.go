package iop

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/source/values"
)

// The charts, as folders of Istio's manifests.
const (
	BaseChart    = "charts/base"
	PilotChart   = "charts/istio-control/istio-discovery"
	IngressChart = "charts/gateways/istio-ingress"
	EgressChart  = "charts/gateways/istio-egress"
	CNIChart     = "charts/istio-cni"
	ZtunnelChart = "charts/ztunnel"
	// DefaultTagChart contains the validator that goes with the tag "default".
	DefaultTagChart = "charts/default"
)

// Explain says which layer set each value at or below a path, and what it
// overrode. It includes the layers that the charts put underneath by themselves.
func (c *Config) Explain(at values.Path) ([]values.Explanation, error) {
	defaults, err := c.chartDefaults()
	if err != nil {
		return nil, err
	}
	all, root := values.New(), values.Keys("values")
	if err := all.Overlay(root, defaults); err != nil {
		return nil, err
	}
	for _, preset := range []struct{ layer, prefix, name string }{
		{"chart profile ", "", cmp.Or(textAt(c.spec, "values", "profile"), textAt(c.spec, "values", "global", "profile"))},
		{"compatibility version ", "compatibility-version-", textAt(c.spec, "values", "compatibilityVersion")},
		{"platform ", "platform-", cmp.Or(textAt(c.spec, "values", "platform"), textAt(c.spec, "values", "global", "platform"))},
	} {
		if preset.name == "" {
			continue
		}
		layer, err := c.chartFile(preset.layer+preset.name, PilotChart+"/files/profile-"+preset.prefix+preset.name+".yaml")
		if err == nil {
			err = all.Overlay(root, values.New(layer))
		}
		if err != nil {
			return nil, err
		}
	}
	if err := all.Overlay(nil, c.spec); err != nil {
		return nil, err
	}
	return all.Explain(Expand(at))
}

// chartsKnow reports whether a chart has a default for a path of the spec.
func (c *Config) chartsKnow(at values.Path) bool {
	if c.known == nil {
		var err error
		if c.known, err = c.chartDefaults(); err != nil {
			// Rendering reports a chart that cannot be read.
			c.known = values.New()
		}
	}
	_, found := c.known.Get(withinValues(at))
	return found
}

// chartDefaults lays every chart's values.yaml out as spec.values has them.
// Where several charts have a key, the first is told.
func (c *Config) chartDefaults() (*values.Tree, error) {
	shared := valuesShape()
	delete(shared, "cni") // istiod's own key of that name is values.pilot.cni.
	all := values.New()
	for _, chart := range []struct{ dir, subtree string }{
		{PilotChart, "pilot"}, {BaseChart, ""}, {IngressChart, ""}, {EgressChart, ""}, {CNIChart, "cni"}, {ZtunnelChart, "ztunnel"},
	} {
		file, err := c.chartFile("chart "+path.Base(chart.dir), chart.dir+"/values.yaml")
		if err != nil {
			return nil, err
		}
		file = file.Under(values.Keys("_internal_defaults_do_not_set"))
		top, own := file, file
		top.Values, own.Values = maps.Clone(file.Values), maps.Clone(file.Values)
		isOwn := func(key string) bool {
			_, isShared := shared[key]
			return chart.subtree != "" && !isShared || chart.dir == ZtunnelChart && !slices.Contains([]string{"global", "revision"}, key)
		}
		maps.DeleteFunc(top.Values, func(key string, _ any) bool { return isOwn(key) })
		maps.DeleteFunc(own.Values, func(key string, _ any) bool { return !isOwn(key) })
		top.Values = without(top.Values, all.Map())
		all.Add(top)
		if len(own.Values) > 0 {
			if err := all.Overlay(values.Keys(chart.subtree), values.New(own)); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// chartFile reads a file of values, which need not exist.
func (c *Config) chartFile(layerName, file string) (values.Layer, error) {
	data, err := manifest.ReadBytes(c.charts, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return values.Layer{}, err
	}
	layer, _, err := readLayer(values.Origin{Layer: layerName, File: file}, data)
	return layer, err
}

// without returns what fields has and taken lacks.
func without(fields, taken map[string]any) map[string]any {
	rest := map[string]any{}
	for key, value := range fields {
		other, isTaken := taken[key]
		inner, isMap := value.(map[string]any)
		if otherInner, bothMaps := other.(map[string]any); isMap && bothMaps {
			if left := without(inner, otherInner); len(left) > 0 {
				rest[key] = left
			}
		} else if !isTaken {
			rest[key] = value
		}
	}
	return rest
}
