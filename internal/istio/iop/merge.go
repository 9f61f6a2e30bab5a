package iop

import (
	"cmp"
	"io/fs"
	"reflect"
	"slices"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// Detected is what was learnt from the cluster.
type Detected struct {
	GKE bool
}

// Layer puts the request over its profile in charts, Istio's manifests folder.
// The result is what a user would write, and is not fit for rendering.
func (r *Request) Layer(charts fs.FS, detected Detected) (*Config, error) {
	c, err := loadProfile(charts, cmp.Or(textAt(r.spec, "profile"), DefaultProfile))
	if err != nil {
		return nil, err
	}
	if detected.GKE {
		c.spec.Add(r.gkeLayer(c))
	}
	c.head = values.Merge(c.head, r.head)
	if err := c.spec.Overlay(nil, r.spec); err != nil {
		return nil, err
	}
	return c, r.editGateways(c)
}

// Merge is Layer, then translation for the charts, then validation. Blocking
// findings are for the caller to enforce: the Config is as usable as its input allows.
func (r *Request) Merge(charts fs.FS, detected Detected) (*Config, finding.List, error) {
	c, err := r.Layer(charts, detected)
	if err != nil {
		return nil, nil, err
	}
	v := &validator{Config: c, findings: slices.Clone(r.differences)}
	if err := v.translate(r); err != nil {
		return nil, nil, err
	}
	if err := v.decode(); err != nil {
		return nil, nil, err
	}
	v.validate()
	if err := c.mergeInto(values.Keys("values"), c.spec, values.Keys("unvalidatedValues")); err != nil {
		return nil, nil, err
	}
	return c, v.findings.Sorted(), nil
}

// gkeLayer moves the CNI agent to kube-system, the only namespace where GKE
// lets critical pods run without a quota.
func (r *Request) gkeLayer(profile *Config) values.Layer {
	layer := map[string]any{"values": map[string]any{
		"global": map[string]any{"platform": "gke"},
		"cni":    map[string]any{"resourceQuotas": map[string]any{"enabled": false}},
	}}
	// Any key in a component's section turns it on, so none is added unasked.
	section := values.Keys("components", "cni")
	_, inProfile := profile.spec.Get(section)
	if _, asked := r.spec.Get(section); asked || inProfile {
		layer["components"] = map[string]any{"cni": map[string]any{"namespace": "kube-system"}}
	}
	return values.Layer{Origin: values.Origin{Layer: "detected GKE"}, Values: layer}
}

// translate copies the spec's own fields to where the charts read them. What
// the user wrote under values has the last word.
func (v *validator) translate(r *Request) error {
	for _, field := range []struct {
		from string
		to   values.Path
	}{
		{"hub", values.Keys("values", "global", "hub")},
		{"tag", values.Keys("values", "global", "tag")},
		{"revision", values.Keys("values", "revision")},
		{"compatibilityVersion", values.Keys("values", "compatibilityVersion")},
	} {
		if value, _ := v.spec.Get(values.Keys(field.from)); value != nil {
			v.derive(field.to, printed(value), values.Keys(field.from))
		}
	}
	v.translateNamespace(r)
	inValues := values.Keys("values", "meshConfig")
	if err := v.mergeInto(inValues, v.spec, values.Keys("meshConfig")); err != nil {
		return err
	}
	pilot, cni := values.Keys("values", "pilot", "enabled"), values.Keys("values", "pilot", "cni", "enabled")
	pilotSwitch, cniSwitch := values.Keys("components", "pilot", "enabled"), values.Keys("components", "cni", "enabled")
	v.derive(pilot, v.IsTrue(pilotSwitch), pilotSwitch)
	v.derive(cni, v.IsTrue(cniSwitch), cniSwitch)
	if namespace := textAt(v.spec, "values", "global", "istioNamespace"); namespace != "" {
		v.head = values.Merge(v.head, map[string]any{"metadata": map[string]any{"namespace": namespace}})
	}

	v.contested(r, pilot, pilotSwitch.String())
	v.contested(r, cni, cniSwitch.String())
	v.contested(r, inValues, "meshConfig")
	return v.mergeInto(values.Keys("values"), r.spec, values.Keys("values"))
}

func (v *validator) translateNamespace(r *Request) {
	from, to := values.Keys("namespace"), values.Keys("values", "global", "istioNamespace")
	asked, effective := v.Text(from), v.Text(to)
	if asked != "" && asked != effective {
		if _, explicit := r.spec.Get(to); explicit {
			v.report(Doubtful, from, remedy.Say("Remove one of the two."), "it has no effect, since %s is %s", to, effective)
			return
		}
		v.derive(to, asked, from)
		v.report(DiffersFromIstioctl, from, remedy.Say("Remove it to stay in %s, or write it as %s to silence this.", effective, to),
			"the control plane goes to %s; istioctl ignores this field and uses %s", asked, effective)
	}
}

// contested warns of each value below at that the user set and that rival has
// just overwritten. The user's is about to win, and in istioctl it loses.
func (v *validator) contested(r *Request, at values.Path, rival string) {
	own, given := r.spec.Get(at)
	translated, _ := v.spec.Get(at)
	if fields, ok := own.(map[string]any); ok {
		for key := range fields {
			v.contested(r, at.Join(values.Step{Name: key}), rival)
		}
	} else if given && !reflect.DeepEqual(own, translated) {
		origin := r.spec.OriginOf(at)
		v.findings = append(v.findings, DiffersFromIstioctl.
			On(at.String(), "it wins over %s, which says otherwise; istioctl discards it", rival).
			WithFix("Remove one of the two, or make them agree.").At(origin.File, origin.Line))
	}
}

// derive sets a value that follows from another. An explicit null on the way
// keeps its whole subtree empty, so the write is dropped.
func (c *Config) derive(to values.Path, value any, from values.Path) {
	for depth := 1; depth < len(to); depth++ {
		if node, exists := c.spec.Get(to[:depth]); exists && !is[map[string]any](node) {
			return
		}
	}
	origin := c.spec.OriginOf(from)
	if origin.Layer == "" {
		origin.Layer = from.String() + " being unset"
	} else {
		origin.Layer = from.String() + " in " + origin.Layer
	}
	// Only keys lead to it and only maps are on the way, so this cannot fail.
	_ = c.spec.Set(values.Assignment{Path: to, Value: value, Origin: origin})
}

// mergeInto merges the map at from in source, if there is one, over the spec at to.
func (c *Config) mergeInto(to values.Path, source *values.Tree, from values.Path) error {
	if node, _ := source.Get(from); !is[map[string]any](node) {
		return nil
	}
	return c.spec.Overlay(to, source.Under(from))
}
