package fields_test

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/engine/fields"
)

func TestPasswordsIn(t *testing.T) {
	type object = map[string]any
	got := fields.PasswordsIn(&unstructured.Unstructured{Object: object{"apiVersion": "example.com/v1", "kind": "Shop", "spec": object{
		"password":   object{"value": "nested"},
		"env":        []any{object{"name": "DB_PASSWORD", "value": "named"}, object{"name": "DB_HOST", "value": "host"}},
		"settings":   []any{object{"key": "password", "value": "keyed"}},
		"secretName": "shop-db",
	}}})
	if slices.Sort(got); !slices.Equal(got, []string{"keyed", "named", "nested"}) {
		t.Errorf("got %q", got)
	}
}

func TestANamespaceIsNoPassword(t *testing.T) {
	object := &unstructured.Unstructured{}
	object.SetNamespace("team2024")
	object.SetAnnotations(map[string]string{"note": "team2024/app has winter2024"})
	if got := fields.Redact("team2024 winter2024", object); got != "team2024 (hidden)" {
		t.Errorf("got %q", got)
	}
}
