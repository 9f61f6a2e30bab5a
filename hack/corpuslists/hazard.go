package main

import (
	"maps"
	"slices"
	"strings"
)

type crd struct {
	APIVersion string
	Metadata   struct{ Name string }
	Spec       struct {
		Scope    string
		Versions []version
	}
}

type version struct {
	Name    string
	Storage bool
	Schema  struct{ OpenAPIV3Schema schema }
}

type schema struct {
	Type       string
	Required   []string
	Properties map[string]schema
	Items      *schema
}

// firstHazard returns one way in which a bundle's CRDs may harm the objects of the bundle before it, and
// the CRD's name. It only compares the definitions: the test finds out whether any harm is done.
func firstHazard(older, newer []crd) (kind, name string) {
	for _, was := range older {
		i := slices.IndexFunc(newer, func(c crd) bool { return c.Metadata.Name == was.Metadata.Name })
		if i < 0 {
			return "crd-dropped", was.Metadata.Name
		}
		if kind := was.hazard(newer[i]); kind != "" {
			return kind, was.Metadata.Name
		}
	}
	return "", ""
}

func (c crd) hazard(next crd) string {
	if c.Spec.Scope != next.Spec.Scope {
		return "scope"
	}
	for _, was := range c.Spec.Versions {
		i := slices.IndexFunc(next.Spec.Versions, func(v version) bool { return v.Name == was.Name })
		if i < 0 {
			return "version-dropped"
		}
		now := next.Spec.Versions[i]
		if was.Storage && !now.Storage {
			return "storage-moved"
		}
		if kind := was.Schema.OpenAPIV3Schema.hazard(now.Schema.OpenAPIV3Schema, ""); kind != "" {
			return kind
		}
	}
	return ""
}

// hazard compares the schemas at a path. Only a field that leaves the spec counts as removed, since an operator writes its status again.
func (s schema) hazard(next schema, path string) string {
	switch {
	case s.Type != "" && next.Type != "" && s.Type != next.Type:
		return "type"
	case slices.ContainsFunc(next.Required, func(field string) bool { return !slices.Contains(s.Required, field) }):
		return "required"
	case s.Items != nil && next.Items != nil:
		return s.Items.hazard(*next.Items, path)
	}
	for _, field := range slices.Sorted(maps.Keys(s.Properties)) {
		now, kept := next.Properties[field]
		if !kept && strings.HasPrefix(path+".", ".spec.") {
			return "spec-field-removed"
		}
		if kind := s.Properties[field].hazard(now, path+"."+field); kind != "" {
			return kind
		}
	}
	return ""
}
