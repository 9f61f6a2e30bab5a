package packageserver

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const modelPrefix = "com.coreos.operators.packages.v1."

// definitions gives the schemas of what the server's routes answer with. They
// are read off the Go types, and so cannot drift from them.
func definitions(common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := map[string]common.OpenAPIDefinition{}
	for _, model := range []any{&PackageManifest{}, &PackageManifestList{}, &metav1.APIResourceList{}, &metav1.APIGroup{}, &metav1.APIGroupList{}, &version.Info{}} {
		all[util.GetCanonicalTypeName(model)] = common.OpenAPIDefinition{Schema: *schemaOf(reflect.TypeOf(model))}
	}
	return all
}

func schemaOf(t reflect.Type) *spec.Schema {
	if t == reflect.TypeFor[metav1.Time]() {
		return spec.DateTimeProperty()
	}
	if t.Kind() != reflect.Pointer && reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
		return new(spec.Schema).Typed("object", "")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.String:
		return spec.StringProperty()
	case reflect.Bool:
		return spec.BooleanProperty()
	case reflect.Slice:
		return spec.ArrayProperty(schemaOf(t.Elem()))
	case reflect.Map:
		return spec.MapProperty(schemaOf(t.Elem()))
	case reflect.Struct:
		object := new(spec.Schema).Typed("object", "").WithProperties(map[string]spec.Schema{})
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" && field.Anonymous {
				maps.Copy(object.Properties, schemaOf(field.Type).Properties)
			} else if name != "" && name != "-" {
				object.Properties[name] = *schemaOf(field.Type)
			}
		}
		return object
	}
	return spec.Int64Property()
}
