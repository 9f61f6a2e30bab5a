package check

import (
	"maps"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/crd/versions"
)

type props = apiextensionsv1.JSONSchemaProps

// schemaOf returns a version's schema. Without one, a version keeps everything.
func schemaOf(crd *versions.CRD, version string) *props {
	v := versions.Find(crd, version)
	if v == nil || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
		return &props{Type: "object", XPreserveUnknownFields: ptr.To(true)}
	}
	return v.Schema.OpenAPIV3Schema
}

func itemsOf(p *props) *props {
	if p == nil || p.Items == nil {
		return nil
	}
	return p.Items.Schema
}

func valuesOf(p *props) *props {
	if p == nil || p.AdditionalProperties == nil {
		return nil
	}
	return p.AdditionalProperties.Schema
}

func keepsUnknown(p *props) bool { return ptr.Deref(p.XPreserveUnknownFields, false) }

// visit lets edit change every node that describes a field.
func visit(p *props, edit func(*props)) {
	if p == nil {
		return
	}
	edit(p)
	for name, child := range p.Properties {
		visit(&child, edit)
		p.Properties[name] = child
	}
	visit(itemsOf(p), edit)
	visit(valuesOf(p), edit)
}

// SameSchema reports whether two versions differ in nothing but documentation.
func SameSchema(a *versions.CRD, aVersion string, b *versions.CRD, bVersion string) bool {
	if a.Spec.PreserveUnknownFields != b.Spec.PreserveUnknownFields {
		return false
	}
	return sameNode(schemaOf(a, aVersion), schemaOf(b, bVersion))
}

// sameNode stops at the first difference and copies no schema, since the guard asks this of megabytes while the API server waits.
func sameNode(a, b *props) bool {
	if a == nil || b == nil {
		return a == b
	}
	x, y := keywordsOf(*a), keywordsOf(*b)
	return (reflect.DeepEqual(x, y) || equality.Semantic.DeepEqual(x, y)) && sameNode(itemsOf(a), itemsOf(b)) && sameNode(valuesOf(a), valuesOf(b)) &&
		maps.EqualFunc(a.Properties, b.Properties, func(a, b props) bool { return sameNode(&a, &b) })
}

// keywordsOf returns a node without its documentation and its children.
func keywordsOf(p props) *props {
	undocument(&p)
	if p.Properties = nil; itemsOf(&p) != nil {
		p.Items = nil
	}
	if valuesOf(&p) != nil {
		p.AdditionalProperties = nil
	}
	return &p
}

func undocument(p *props) { p.Description, p.Title, p.Example, p.ExternalDocs = "", "", nil, nil }

// valueOf decodes a default or an enum's member, so that spelling does not count.
func valueOf(raw *apiextensionsv1.JSON) any {
	var value any
	if raw == nil || json.Unmarshal(raw.Raw, &value) != nil {
		return nil
	}
	return value
}

// Undocumented returns a copy of a version's schema without its descriptions.
func Undocumented(crd *versions.CRD, version string) *apiextensionsv1.JSONSchemaProps {
	schema := schemaOf(crd, version).DeepCopy()
	visit(schema, undocument)
	return schema
}
