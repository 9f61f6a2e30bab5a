package convert

import (
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

type props = apiextensionsv1.JSONSchemaProps

// interimOf returns the CRD under which objects are converted. Each version has the same schema, which keeps both forms,
// so no read and no write loses a value, whoever makes it and however long the conversion stays unfinished.
func interimOf(live, next *versions.CRD, conversion *rules.Conversion) *versions.CRD {
	both, writes := check.Undocumented(next, conversion.To), conversion.Writes()
	for _, name := range versions.Names(live) {
		if versions.Serves(live, name) || slices.Contains(versions.Stored(live), name) {
			both = new(union(*check.Undocumented(live, name), *both, writes, true))
		}
	}
	interim := versions.WithoutWebhook(live)
	if versions.Find(interim, conversion.To) == nil {
		interim.Spec.Versions = append(interim.Spec.Versions, *versions.Find(next, conversion.To).DeepCopy())
	}
	for i := range interim.Spec.Versions {
		v := &interim.Spec.Versions[i]
		v.Storage = v.Name == conversion.To
		v.Served, v.Schema = v.Served || v.Storage, &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: both.DeepCopy()}
		// One write must convert an object whole, so for now its status is no subresource.
		if v.Storage && v.Subresources != nil && len(below(writes, "status")) > 0 {
			v.Subresources.Status = nil
		}
	}
	versions.MarkConverting(interim, conversion.From)
	return interim
}

// below returns what is left of the paths that lead through a step. An empty path stands for all below it.
func below(paths [][]string, step string) [][]string {
	var rest [][]string
	for _, path := range paths {
		if len(path) == 0 {
			rest = append(rest, path)
		} else if path[0] == step || path[0] == check.Values || step == check.Values {
			rest = append(rest, path[1:])
		}
	}
	return rest
}

func keepsUnknown(p props) bool { return ptr.Deref(p.XPreserveUnknownFields, false) }

// anything keeps any value.
func anything() props { return props{XPreserveUnknownFields: new(true), Nullable: true} }

// union returns a schema that keeps what either does. Where they differ, or rules write, it only says what merging needs to know.
func union(a, b props, writes [][]string, isRoot bool) props {
	if len(writes) == 0 && reflect.DeepEqual(a, b) {
		return a
	}
	isMap := func(p props) bool { return p.AdditionalProperties != nil }
	if a.Type != b.Type || a.Type == "" || isMap(a) != isMap(b) || isMap(a) && (a.AdditionalProperties.Schema == nil || b.AdditionalProperties.Schema == nil) {
		return anything()
	}
	both := props{Type: a.Type, Nullable: a.Nullable || b.Nullable, XEmbeddedResource: a.XEmbeddedResource || b.XEmbeddedResource}
	if keepsUnknown(a) || keepsUnknown(b) || both.XEmbeddedResource {
		both.XPreserveUnknownFields = new(true)
	}
	if reflect.DeepEqual(a.Default, b.Default) {
		both.Default = a.Default
	}
	if reflect.DeepEqual(a.XMapType, b.XMapType) {
		both.XMapType = a.XMapType
	}
	// Some generators give an object both items and properties.
	if a.Items != nil && b.Items != nil {
		both.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(union(*a.Items.Schema, *b.Items.Schema, below(writes, check.Items), false))}
		keepListType(&both, a, b)
	}
	switch {
	case isMap(a):
		values := union(*a.AdditionalProperties.Schema, *b.AdditionalProperties.Schema, below(writes, check.Values), false)
		both.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &values}
	case len(a.Properties)+len(b.Properties) > 0:
		both.Properties = unionOfFields(a, b, writes)
		if isRoot || both.XEmbeddedResource {
			// The server keeps these by itself, and allows little to be said of them.
			maps.DeleteFunc(both.Properties, func(name string, _ props) bool { return name == "apiVersion" || name == "kind" || name == "metadata" })
		}
	}
	return both
}

func unionOfFields(a, b props, writes [][]string) map[string]props {
	fields := map[string]props{}
	for _, side := range [][2]props{{a, b}, {b, a}} {
		for name, field := range side[0].Properties {
			other, shared := side[1].Properties[name]
			switch _, done := fields[name]; {
			case done:
			case shared:
				fields[name] = union(field, other, below(writes, name), false)
			case keepsUnknown(side[1]):
				fields[name] = anything()
			default:
				// A default would bring an old field back, or put a new one in the way of a move.
				field.Default = nil
				fields[name] = union(field, field, below(writes, name), false)
			}
		}
	}
	return fields
}

// keepListType keeps a list's items apart, so that each stays its own manager's.
func keepListType(both *props, a, b props) {
	item := both.Items.Schema
	if !reflect.DeepEqual(a.XListType, b.XListType) || !slices.Equal(a.XListMapKeys, b.XListMapKeys) || item.Type == "" ||
		slices.ContainsFunc(a.XListMapKeys, func(key string) bool { return item.Properties[key].Type == "" }) {
		return
	}
	both.XListType, both.XListMapKeys = a.XListType, a.XListMapKeys
	for _, key := range a.XListMapKeys {
		if item.Properties[key].Default == nil && !slices.Contains(item.Required, key) {
			item.Required = append(slices.Clip(item.Required), key)
		}
	}
}
