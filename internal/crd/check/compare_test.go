package check_test

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/versions"
)

func TestCompare(t *testing.T) {
	const list = "type: array, items: {type: object, properties: {k: {type: string}}}"
	for _, tc := range []struct{ old, next, want string }{
		// Loosenings and edits that cannot be decided are no problem.
		{"{type: string, description: a}", "{type: string, description: b}", ""},
		{"{type: string, enum: [p]}", "{type: string, enum: [q, p]}", ""},
		{"{type: string, enum: [p], pattern: p, maxLength: 3}", "{type: string, nullable: true, minLength: 0}", ""},
		{"{type: string, pattern: ^a$}", "{type: string, pattern: ^a+$}", ""},
		{"{type: integer, maximum: 3, multipleOf: 4}", "{type: number, maximum: 4, multipleOf: 2}", ""},
		{"{type: string}", "{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}", ""},
		{"{type: integer, x-kubernetes-validations: [{rule: self < 5}]}", "{type: integer, x-kubernetes-validations: [{rule: self < 9}]}", ""},
		{"{type: object}", "{type: object, required: [b], properties: {b: {type: string, default: x}}}", ""},
		{"{type: object}", "{type: object, properties: {b: {type: object, required: [c], properties: {c: {type: string}}}}}", ""},
		{"{type: object, properties: {b: {type: string}}}", "{type: object, x-kubernetes-preserve-unknown-fields: true}", ""},
		{"{type: object, properties: {b: {type: string}}}", "{type: object, additionalProperties: {type: string}}", ""},
		{"{" + list + "}", "{" + list + ", x-kubernetes-list-type: atomic}", ""},

		{"{type: object, properties: {b: {type: string}}}", "{type: object}", "FieldRemoved: CustomResourceDefinition/widgets.example.com: v1 .spec.a.b is removed"},
		{"{" + list + "}", "{type: array, items: {type: object}}", ".spec.a[*].k is removed"},
		{"{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object}", ".spec.a.* is no longer kept"},
		{"{type: string}", "{type: integer}", "changes type from string to integer"},
		{"{type: string, enum: [p, q]}", "{type: string, enum: [p]}", `no longer allows "q"`},
		{"{type: string}", "{type: string, pattern: a}", "gets a pattern"},
		{"{type: string, maxLength: 9}", "{type: string, maxLength: 3}", "gets maxLength 3"},
		{"{type: integer, minimum: 1}", "{type: integer, minimum: 1, exclusiveMinimum: true}", "gets minimum 1"},
		{"{type: object}", "{type: object, required: [b], properties: {b: {type: string}}}", ".spec.a.b becomes required"},
		{"{type: integer}", "{type: integer, x-kubernetes-validations: [{rule: self < 9}]}", `gets the rule "self < 9"`},
		{"{" + list + "}", "{" + list + ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k]}", "items with the same k"},
	} {
		t.Run(tc.old+" to "+tc.next, func(t *testing.T) {
			wantProblem(t, check.Compare(widgets(v("v1*", field(tc.old))), widgets(v("v1*", field(tc.next)))), tc.want)
		})
	}
}

func TestCompareVersions(t *testing.T) {
	wantProblem(t, check.Compare(widgets(v("v1*", "{}")), widgets(v("v2*", "{}"))), "v1 was the storage version and is removed")
	wantProblem(t, check.Compare(widgets(v("v1", "{}"), v("v2*", "{}")), widgets(v("v2*", "{}"))), "v1 is no longer served")
	wantProblem(t, check.Compare(widgets(v("v1-", "{}"), v("v2*", "{}")), widgets(v("v2*", "{}"))), "")
	wantProblem(t, check.CompareAll(map[string]*versions.CRD{"widgets.example.com": widgets(v("v1*", "{}"))}, nil), "CRDRemoved")
}

func TestUncarried(t *testing.T) {
	has := field("{type: string}")
	uneven := widgets(v("v1*", has), v("v2", "{}"))
	if found := check.Uncarried(widgets(v("v1*", has)), uneven); len(found) != 1 || !strings.Contains(found[0].Cause, "a write through v2 erases these fields of v1: .spec.a") {
		t.Errorf("a new narrower version: %v", found)
	}
	if found := check.Uncarried(uneven, uneven); len(found) > 0 {
		t.Errorf("a gap that was there before: %v", found)
	}
	if found := check.Uncarried(nil, hooked(v("v1*", has), v("v2", "{}"))); len(found) > 0 {
		t.Errorf("with a webhook: %v", found)
	}
}

func TestWhatBecomesAtomicIsNoted(t *testing.T) {
	for _, pair := range [][2]string{
		{"type: array, items: {type: string}, x-kubernetes-list-type: set", "type: array, items: {type: string}"},
		{"type: object", "type: object, x-kubernetes-map-type: atomic"},
	} {
		merged, atomic := widgets(v("v1*", "properties: {a: {"+pair[0]+"}}")), widgets(v("v1*", "properties: {a: {"+pair[1]+"}}"))
		if !check.Compare(merged, atomic).Has(check.MergeChanged) || check.Compare(atomic, merged).Has(check.MergeChanged) {
			t.Errorf("%s: it is not noted, or is in both directions", pair[0])
		}
	}
}

func TestAStatusThatStopsBeingASubresourceIsNoted(t *testing.T) {
	plain := widgets(v("v1*", "properties: {a: {type: string}}"))
	plain.Spec.Versions[0].Subresources = nil
	separate := plain.DeepCopy()
	separate.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	if !check.Compare(separate, plain).Has(check.MergeChanged) || check.Compare(plain, separate).Has(check.MergeChanged) {
		t.Error("it is not noted, or is in both directions")
	}
}
