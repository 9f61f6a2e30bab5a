package iop

import (
	"maps"
	"slices"

	"github.com/davit-k8s/davit/internal/source/values"
)

// FromHelm returns the spec that gives one of Istio's charts the values that Helm gave it. It is false
// for any other chart, and for "gateway", whose objects and values are not those of an IstioOperator's gateways.
func FromHelm(chart string, given map[string]any) (map[string]any, bool) {
	section, known := map[string]string{
		"base": "", "istio-ingress": "", "istio-egress": "", "istiod": "pilot", "cni": "cni", "ztunnel": "ztunnel",
	}[chart]
	if !known {
		return nil, false
	}
	all, own := map[string]any{}, map[string]any{}
	for key, value := range values.Merge(nil, given) {
		_, inValues := valuesShape()[key]
		switch {
		case key == "revision":
			// The request says which revision is meant.
		case key == "platform":
			all = values.Merge(all, map[string]any{"global": map[string]any{key: value}})
		case section == "" || slices.Contains([]string{section, "global", "profile", "compatibilityVersion", "ownerName"}, key),
			section == "pilot" && inValues && key != "cni":
			all = values.Merge(all, map[string]any{key: value})
		default:
			own[key] = value
		}
	}
	if len(own) > 0 {
		all = values.Merge(map[string]any{section: own}, all)
	}
	// Under values, these would win over the same fields in the user's own spec.
	spec := map[string]any{}
	global, _ := all["global"].(map[string]any)
	delete(global, "istioNamespace")
	for key, from := range map[string]map[string]any{"hub": global, "tag": global, "meshConfig": all, "compatibilityVersion": all} {
		if value := from[key]; value != nil {
			spec[key] = value
			delete(from, key)
		}
	}
	if len(global) == 0 {
		delete(all, "global")
	}
	if len(all) > 0 {
		spec["values"] = all
	}
	return spec, true
}

// Over returns the request with a spec from FromHelm beneath it.
func (r *Request) Over(spec map[string]any) (*Request, error) {
	over := *r
	over.spec = values.New(values.Layer{Origin: values.Origin{Layer: "Helm"}, Values: r.lessProfile(spec)})
	return &over, over.spec.Overlay(nil, r.spec)
}

// Lacks returns the paths that a spec from FromHelm sets and the request does not.
func (r *Request) Lacks(spec map[string]any) []string {
	var paths []string
	var walk func(at values.Path, node map[string]any)
	walk = func(at values.Path, node map[string]any) {
		for _, key := range slices.Sorted(maps.Keys(node)) {
			path := at.Join(values.Step{Name: key})
			if inner, isMap := node[key].(map[string]any); isMap {
				walk(path, inner)
			} else if !r.setsAnywhere(path) {
				paths = append(paths, path.String())
			}
		}
	}
	walk(nil, r.lessProfile(spec))
	return paths
}

// setsAnywhere allows for the fields of the spec that can be written under values too.
func (r *Request) setsAnywhere(path values.Path) bool {
	return slices.ContainsFunc([]values.Path{nil, values.Keys("values"), values.Keys("values", "global")}, func(parent values.Path) bool {
		_, set := r.spec.Get(parent.Join(path...))
		return set
	})
}

// lessProfile lets the profile that the user chooses replace Helm's.
func (r *Request) lessProfile(spec map[string]any) map[string]any {
	spec = values.Merge(nil, spec)
	if all, _ := spec["values"].(map[string]any); r.Given().Profile != "" {
		delete(all, "profile")
	}
	return spec
}
