package convert_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/convert"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

// The rules change a unit, so both forms look alike.
func TestNoObjectIsConvertedTwice(t *testing.T) {
	const timed = "properties: {a: {type: integer}, b: {type: integer}, other: {type: integer}}"
	set, err := rules.Parse("rules.yaml", []byte(`{apiVersion: davit.dev/v1alpha1, kind: Conversion, spec: {kinds: [{group: example.com, kind: Widget, from: [v1], to: v2,
  rules: [{set: .spec.a, expression: self * 1000}, {set: .spec.b, expression: self * 1000}]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	// Storage has moved already, which says nothing of the form in which clients write.
	live := crdtest.Widgets("example.com", crdtest.Version("v1", timed), crdtest.Version("v2*", timed))
	conversion, err := convert.ForStored(set, live, crdtest.Widgets("example.com", crdtest.Version("v2*", timed)))
	if err != nil || conversion == nil {
		t.Fatal(conversion, err)
	}
	written := func(object *unstructured.Unstructured, writes string) *unstructured.Unstructured {
		var entries []metav1.ManagedFieldsEntry
		for write := range strings.FieldsSeq(writes) {
			field, version, _ := strings.Cut(write, "@")
			fields := &metav1.FieldsV1{}
			_ = fields.UnmarshalJSON([]byte(`{"f:spec": {"f:` + field + `": {}}}`))
			entries = append(entries, metav1.ManagedFieldsEntry{Manager: write, APIVersion: "example.com/" + version, FieldsV1: fields})
		}
		object = object.DeepCopy()
		object.SetManagedFields(entries)
		return object
	}
	old := crdtest.Widget(live, "v2", "w", "{a: 5, b: 5}")
	converted, _, _ := conversion.Convert(t.Context(), old)
	edited := func(field string, value int64) *unstructured.Unstructured {
		object := converted.DeepCopy()
		_ = unstructured.SetNestedField(object.Object, value, "spec", field)
		return object
	}
	for name, tc := range map[string]struct {
		object *unstructured.Unstructured
		want   int64
	}{
		"with no history":                      {old, 5000},
		"written in the old version":           {written(old, "a@v1 b@v1 other@v2"), 5000},
		"written in the new version":           {written(old, "a@v2 b@v2 other@v1"), 5},
		"written in a version with no rules":   {written(old, "a@v0 b@v0"), 0},
		"written partly in each":               {written(old, "a@v1 b@v2"), 0},
		"converted":                            {written(converted, "a@v1 b@v1"), 5000},
		"converted, with another field edited": {edited("other", 1), 5000},
		"converted, and created again":         {written(edited("other", 1), "a@v1 b@v1 other@v1"), 5000},
		"converted, and written back":          {written(edited("a", 6), "a@v1 b@v1"), 6000},
	} {
		got, _, err := conversion.Convert(t.Context(), tc.object)
		if a, _, _ := unstructured.NestedInt64(got.Object, "spec", "a"); (err != nil) != (tc.want == 0) || err == nil && a != tc.want {
			t.Errorf("%s: got %d, %v", name, a, err)
		}
	}

	again, _ := convert.ForStored(set, versions.WithConverted(live, conversion.Next, "v1"), conversion.Next)
	if _, _, err := again.Convert(t.Context(), old); err == nil {
		t.Error("after a conversion, an object with no history is taken for one form")
	}
}

func TestAListThatWasEditedInTheNewVersionIsInDoubt(t *testing.T) {
	const listed = "properties: {other: {type: integer}, times: {type: array, items: {type: integer}}}"
	set, err := rules.Parse("rules.yaml", []byte(`{apiVersion: davit.dev/v1alpha1, kind: Conversion, spec: {kinds: [{group: example.com, kind: Widget, from: [v1], to: v2,
  rules: [{set: ".spec.times[*]", expression: self * 1000}]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	live := crdtest.Widgets("example.com", crdtest.Version("v1*", listed), crdtest.Version("v2", listed))
	conversion, err := convert.ForStored(set, live, crdtest.Widgets("example.com", crdtest.Version("v2*", listed)))
	if err != nil {
		t.Fatal(err)
	}
	entry := func(field, version string, operation metav1.ManagedFieldsOperationType) metav1.ManagedFieldsEntry {
		fields := &metav1.FieldsV1{}
		_ = fields.UnmarshalJSON([]byte(`{"f:spec": {"f:` + field + `": {}}}`))
		return metav1.ManagedFieldsEntry{Manager: field, APIVersion: "example.com/" + version, Operation: operation, FieldsV1: fields}
	}
	object := crdtest.Widget(live, "v1", "w", "{other: 1, times: [5, 6]}")
	object.SetManagedFields([]metav1.ManagedFieldsEntry{entry("other", "v1", "Update"), entry("times", "v2", "Update")})
	if _, _, err := conversion.Convert(t.Context(), object); err == nil {
		t.Error("it is taken for one form")
	}
	// The remedy is to apply it.
	object.SetManagedFields(append(object.GetManagedFields(), entry("times", "v1", "Apply")))
	if _, outcome, err := conversion.Convert(t.Context(), object); outcome != convert.Marked || err != nil {
		t.Errorf("got %v, %v", outcome, err)
	}
}

func TestADefaultOfTheNewVersionIsNoOldValue(t *testing.T) {
	set, err := rules.Parse("rules.yaml", []byte(`{apiVersion: davit.dev/v1alpha1, kind: Conversion, spec: {kinds: [{group: example.com, kind: Widget, from: [v1], to: v2,
  rules: [{set: .spec.a, when: self != null, expression: self * 1000}, {set: .spec.b, when: self != null, expression: self * 1000}]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	next := crdtest.Version("v2*", "properties: {a: {type: integer, default: 30}, b: {type: integer, default: 30}}")
	live := crdtest.Widgets("example.com", crdtest.Version("v1", "properties: {a: {type: integer}, b: {type: integer}}"), next)
	conversion, err := convert.ForStored(set, live, crdtest.Widgets("example.com", next))
	if err != nil {
		t.Fatal(err)
	}
	fields := &metav1.FieldsV1{}
	_ = fields.UnmarshalJSON([]byte(`{"f:spec": {"f:a": {}}}`))
	object := crdtest.Widget(live, "v2", "w", "{a: 30, b: 30}")
	object.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "team", APIVersion: "example.com/v1", FieldsV1: fields}})
	converted, _, err := conversion.Convert(t.Context(), object)
	if got := fmt.Sprint(converted.Object["spec"]); got != "map[a:30000 b:30]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}

	// kubectl applies the old form again, and the server empties managedFields.
	again, _ := convert.ForStored(set, versions.WithConverted(live, conversion.Next, "v1"), conversion.Next)
	_ = unstructured.SetNestedMap(converted.Object, map[string]any{"a": int64(5)}, "spec")
	_ = unstructured.SetNestedField(converted.Object, `{"apiVersion": "example.com/v1"}`, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	converted.SetManagedFields(nil)
	if late, _, err := again.Convert(t.Context(), converted); !again.IsLate(converted) || err != nil || fmt.Sprint(late.Object["spec"]) != "map[a:5000]" {
		t.Errorf("got %v, %v", late.Object["spec"], err)
	}
}
