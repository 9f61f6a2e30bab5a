package main

import (
	"strings"
	"testing"
	"testing/fstest"
)

const widgets = `{apiVersion: apiextensions.k8s.io/v1, metadata: {name: widgets}, spec: {scope: Namespaced, versions: [{name: v1, storage: true,
  schema: {openAPIV3Schema: {properties: {status: {type: object}, spec: {properties: {parts: {items: {required: [], properties: {size: {type: string}}}}}}}}}}]}}`

func TestLists(t *testing.T) {
	for _, test := range []struct{ name, from, to, want string }{
		{"a new field", "size:", "colour: {}, size:", ""},
		{"a field that goes outside the spec", "status:", "state:", ""},
		{"a CRD that no cluster accepts", "k8s.io/v1", "k8s.io/v1beta1", "crd-dropped"},
		{"another CRD", "widgets", "gadgets", "crd-dropped"},
		{"another scope", "Namespaced", "Cluster", "scope"},
		{"another version", "name: v1", "name: v2", "version-dropped"},
		{"another storage version", "storage: true", "storage: false", "storage-moved"},
		{"another type", "string", "integer", "type"},
		{"a field that becomes required", "[]", "[size]", "required"},
		{"a renamed field", "size:", "length:", "spec-field-removed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			// As text, 1.10.0 would come first.
			newest, hazards, err := lists(fstest.MapFS{
				"app/ci.yaml":                   {},
				"app/1.9.0/manifests/crd.yaml":  {Data: []byte(widgets)},
				"app/1.10.0/manifests/crd.yaml": {Data: []byte(strings.Replace(widgets, test.from, test.to, 1))},
				"empty/ci.yaml":                 {},
			})
			if err != nil || newest != "app 1.10.0\n" {
				t.Fatalf("newest = %q, %v", newest, err)
			}
			want := ""
			if test.want != "" {
				want = "app\t1.9.0\t1.10.0\t" + test.want + "\twidgets\n"
			}
			if _, got, _ := strings.Cut(hazards, "\n"); got != want {
				t.Errorf("hazards = %q, want %q", got, want)
			}
		})
	}
}
