package check_test

import (
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/finding"
)

var v = crdtest.Version

func widgets(marked ...crdtest.MarkedVersion) *versions.CRD {
	return crdtest.Widgets("example.com", marked...)
}

func hooked(marked ...crdtest.MarkedVersion) *versions.CRD {
	return crdtest.WithWebhook(widgets(marked...), "https://127.0.0.1", nil)
}

// field is a spec with one field, a.
func field(schema string) string { return "properties: {a: " + schema + "}" }

func judge(t *testing.T, live, next *versions.CRD, specs ...string) finding.List {
	t.Helper()
	j := check.NewJudge(live, next)
	for _, version := range j.Versions() {
		for i, spec := range specs {
			if err := j.Add(t.Context(), crdtest.Widget(live, version, fmt.Sprint("w", i), spec)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return j.Findings()
}

// wantProblem checks for one problem that contains the text, or for none.
func wantProblem(t *testing.T, found finding.List, want string) {
	t.Helper()
	var problems []string
	for _, f := range found {
		if f.Severity != finding.Note {
			problems = append(problems, f.String())
		}
	}
	if len(problems) != min(len(want), 1) || !strings.Contains(strings.Join(problems, ""), want) {
		t.Errorf("problems: %q\nwant: %q", problems, want)
	}
}

func TestJudgeSchemaChanges(t *testing.T) {
	const item = "{type: array, items: {type: object, properties: {%s}}}"
	for _, tc := range []struct{ name, old, next, object, want string }{
		{"the same schema", field("{type: string}"), field("{type: string}"), "a: x", ""},
		{"a new enum value", field("{type: string, enum: [p]}"), field("{type: string, enum: [p, q]}"), "a: p", ""},
		{"a new optional field in a list item", field(fmt.Sprintf(item, "p: {type: string}")), field(fmt.Sprintf(item, "p: {type: string}, q: {type: string}")), "a: [{p: x}]", ""},
		{"a loosened rule", field("{type: integer, x-kubernetes-validations: [{rule: self < 5}]}"), field("{type: integer, x-kubernetes-validations: [{rule: self < 9}]}"), "a: 4", ""},
		{"a removed field that is not set", "properties: {a: {type: string}, b: {type: string}}", field("{type: string}"), "a: x", ""},
		{"required with a default", "{}", "{required: [a], properties: {a: {type: string, default: x}}}", "{}", ""},
		{"already outside an enum that grows", field("{type: string, enum: [p]}"), field("{type: string, enum: [p, q]}"), "a: z", ""},
		{"already over a maximum that falls", field("{type: integer, maximum: 5}"), field("{type: integer, maximum: 3}"), "a: 7", ""},
		{"a rule that binds only creation", field("{type: integer}"), field(`{type: integer, x-kubernetes-validations: [{rule: "oldSelf.hasValue() || self == 0", optionalOldSelf: true}]}`), "a: 7", ""},

		{"a removed field that is set", field("{type: string}"), "{}", "a: x", "ValueDropped: CustomResourceDefinition/widgets.example.com: Widget default/w0 would lose .spec.a,"},
		{"in list items", field(fmt.Sprintf(item, "p: {type: string}")), field(fmt.Sprintf(item, "")), "a: [{p: x}, {p: z}]", "default/w0 would lose .spec.a[*].p,"},
		{"in map values", field("{type: object, additionalProperties: {type: object, properties: {p: {type: string}}}}"), field("{type: object, additionalProperties: {type: object}}"), "a: {k: {p: x}, l: {p: x}}", "would lose .spec.a.*.p,"},
		{"unknown fields no longer kept", "x-kubernetes-preserve-unknown-fields: true", "{}", "b: 1", "would lose .spec.b,"},
		{"a null no longer kept", field("{type: string, nullable: true}"), field("{type: string}"), "a: null", "would lose .spec.a,"},
		{"a tighter maximum", field("{type: integer}"), field("{type: integer, maximum: 3}"), "a: 7", "at .spec.a: should be less than or equal to 3; ratcheting keeps it writable"},
		{"under a map's key", field("{type: object, additionalProperties: {type: integer}}"), field("{type: object, additionalProperties: {type: integer, maximum: 3}}"), "a: {ann@example.com: 7, bo: 8}", "at .spec.a.*: should be"},
		{"a rule under a map's key", field("{type: object, additionalProperties: {type: integer}}"), field("{type: object, additionalProperties: {type: integer, x-kubernetes-validations: [{rule: self < 5}]}}"), "a: {ann@example.com: 7}", "at .spec.a.*: failed rule"},
		{"a choice under a map's key", field("{type: object, additionalProperties: {type: integer}}"), field("{type: object, additionalProperties: {type: integer, not: {minimum: 3}}}"), "a: {ann@example.com: 7}", "at .spec.a.*: must not validate"},
		{"a narrower format", field("{type: integer}"), field("{type: integer, format: int32}"), "a: 5000000000", "at .spec.a: Checked value"},
		{"newly required", field("{type: string}"), "{required: [a], properties: {a: {type: string}}}", "{}", "at .spec.a: required value"},
		{"another type", field("{type: string}"), field("{type: integer}"), "a: x", "must be of type integer"},
		{"a new rule", field("{type: integer}"), field("{type: integer, x-kubernetes-validations: [{rule: self < 5}]}"), "a: 7", "failed rule: self < 5; ratcheting keeps"},
		{"a rule that no write can meet", field("{type: integer}"), field("{type: integer, x-kubernetes-validations: [{rule: self > oldSelf}]}"), "a: 7", "every write would fail"},
		{"a list becomes a set", field("{type: array, items: {type: string}}"), field("{type: array, items: {type: string}, x-kubernetes-list-type: set}"), "a: [p, p]", "duplicate value"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wantProblem(t, judge(t, widgets(v("v1*", tc.old)), widgets(v("v1*", tc.next)), tc.object), tc.want)
		})
	}
}

func TestJudgeVersionChanges(t *testing.T) {
	has, lacks := field("{type: string}"), "{}"
	const lost = "would lose .spec.a, which version"
	for _, tc := range []struct {
		name       string
		live, next *versions.CRD
		want       string
	}{
		{"a narrower version is added", widgets(v("v1*", has)), widgets(v("v1*", has), v("v2", lacks)), "FieldNotCarried: CustomResourceDefinition/widgets.example.com: Widget default/w0, read as v1, " + lost + " v2"},
		{"it is not served", widgets(v("v1*", has)), widgets(v("v1*", has), v("v2-", lacks)), ""},
		{"it is served later", widgets(v("v1*", has), v("v2-", lacks)), widgets(v("v1*", has), v("v2", lacks)), "the one that kubectl uses"},
		{"it is served already", widgets(v("v1*", has), v("v2", lacks)), widgets(v("v1*", has), v("v2", lacks)), ""},
		{"it becomes the preferred one", widgets(v("v1*", has), v("v2", lacks), v("v3", has)), widgets(v("v1*", has), v("v2", lacks)), "the one that kubectl uses"},
		{"it is not the preferred one", widgets(v("v2*", has)), widgets(v("v1", lacks), v("v2*", has)), "FieldNotCarried"},
		{"it loses its webhook", hooked(v("v1*", has), v("v2", lacks)), widgets(v("v1*", has), v("v2", lacks)), "the one that kubectl uses"},
		{"a stricter version is added", widgets(v("v1*", has)), widgets(v("v1*", has), v("v2", field("{type: string, minLength: 9}"))), ""},
		{"storage moves to it", widgets(v("v1*", has)), widgets(v("v1", has), v("v2*", lacks)), lost + " v2"},
		{"storage moves to it through a webhook", widgets(v("v1*", has)), hooked(v("v1", has), v("v2*", lacks)), ""},
		{"the stored version is dropped for an equal one", widgets(v("v1*", has)), widgets(v("v2*", has)), ""},
		{"the stored version is dropped for a narrower one", widgets(v("v1*", has)), widgets(v("v2*", lacks)), lost + " v2"},
		{"a stale wider version is dropped", widgets(v("v1+", has), v("v2*", lacks)), widgets(v("v2*", lacks)), lost + " v2"},
		{"the live webhook converts it", hooked(v("v1+", has), v("v2*", lacks)), widgets(v("v2*", lacks)), ""},
		{"a stale unserved version is dropped", widgets(v("v1+-", has), v("v2*", has)), widgets(v("v2*", has)), ""},
		{"a stale unserved wider version is dropped", widgets(v("v1+-", "properties: {a: {type: string}, b: {type: string}}"), v("v2*", has)), widgets(v("v2*", has)), "ObjectsUnreadable"},
		{"a served version narrows", widgets(v("v1", has), v("v2*", has)), widgets(v("v1", lacks), v("v2*", has)), lost + " v1"},
		{"the only version that keeps it is unserved", widgets(v("v1*", has), v("v2", lacks)), widgets(v("v1*-", has), v("v2", lacks)), ".spec.a, which no version that stays served keeps"},
		{"another served version keeps it", widgets(v("v1*", has), v("v2", has), v("v3", lacks)), widgets(v("v1*-", has), v("v2", has), v("v3", lacks)), ""},
		{"a webhook carries it from an unserved version", hooked(v("v1*", has), v("v2", lacks)), hooked(v("v1*-", has), v("v2", lacks)), ""},
		{"the webhook that carried it goes", hooked(v("v1*-", has), v("v2", lacks)), widgets(v("v1*-", has), v("v2", lacks)), "ObjectsUnreadable"},
		{"the last version to show it is removed", widgets(v("v1*-", has), v("v2", has), v("v3", lacks)), widgets(v("v1*-", has), v("v3", lacks)), "no version that stays served"},
		{"a stale wider version is unserved", widgets(v("v1+", has), v("v2*", lacks)), widgets(v("v1-", has), v("v2*", lacks)), "no version that stays served"},
		{"no version stays served", widgets(v("v1*", has)), widgets(v("v1*-", has)), ".spec, which no version"},
		{"an idle version narrows", widgets(v("v1", has), v("v2*", has)), widgets(v("v1-", lacks), v("v2*", has)), ""},
	} {
		t.Run(tc.name, func(t *testing.T) { wantProblem(t, judge(t, tc.live, tc.next, "a: x"), tc.want) })
	}
}

func TestAScaleSubresourceMustBeAbleToReadTheObjects(t *testing.T) {
	const open = "x-kubernetes-preserve-unknown-fields: true"
	live, next := widgets(v("v1*", open)), widgets(v("v1*", open))
	next.Spec.Versions[0].Subresources.Scale = &apiextensionsv1.CustomResourceSubresourceScale{
		SpecReplicasPath: ".spec.replicas", StatusReplicasPath: ".status.replicas", LabelSelectorPath: new(".spec.selector"),
	}
	const stuck = ".spec.replicas: the scale subresource needs a non-negative 32-bit integer; ratcheting does not forgive it"
	for spec, want := range map[string]string{
		"{}": "", "{replicas: 3, selector: a=b}": "",
		"replicas: auto": stuck, "replicas: -1": stuck, "replicas: 3000000000": stuck,
		"selector: {a: b}": ".spec.selector: the scale subresource needs a string",
	} {
		t.Run(spec, func(t *testing.T) { wantProblem(t, judge(t, live, next, spec), want) })
	}
}

func TestScopeAndKindCannotChange(t *testing.T) {
	live, next := widgets(v("v1*", "{}")), widgets(v("v1*", "{}"))
	next.Spec.Scope, next.Spec.Names.Kind = apiextensionsv1.ClusterScoped, "Gadget"
	found := judge(t, live, next).Waive(finding.Waivers{{Code: check.ScopeChanged}, {Code: check.KindChanged}}, true)
	if len(found.Blocking()) != 2 {
		t.Errorf("findings: %v", found)
	}
}

func TestFindingsAreBounded(t *testing.T) {
	live, next := widgets(v("v1*", "x-kubernetes-preserve-unknown-fields: true")), widgets(v("v1*", "{}"))
	specs := make([]string, 500)
	for i := range specs {
		specs[i] = fmt.Sprintf("{shared: 1, own%d: 1}", i)
	}
	found := judge(t, live, next, specs...)
	if text := found.Err().Error(); len(found) > 110 || !strings.Contains(text, "500 Widget objects (default/w0, default/w1, default/w10 and 497 more) would lose .spec.shared") ||
		!strings.Contains(text, "further fields") {
		t.Errorf("%d findings:\n%s", len(found), text)
	}
	if err := found.Waive(finding.Waivers{{Code: check.ValueDropped, Object: live.Name}}, true).Err(); err != nil {
		t.Errorf("a waiver by the CRD's name leaves: %v", err)
	}
}

func TestFindingsHoldNoStoredValue(t *testing.T) {
	for _, next := range []string{
		"{type: string, format: date-time}", "{type: string, pattern: ^x$}", "{type: string, enum: [x]}", "{type: string, maxLength: 2}",
		`{type: string, x-kubernetes-validations: [{rule: "self == 'x'", messageExpression: "'not ' + self"}]}`,
	} {
		found := judge(t, widgets(v("v1*", field("{type: string}"))), widgets(v("v1*", field(next))), "a: hunter2")
		if err := found.Err(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", next, err)
		}
	}
}

func TestNeedsScan(t *testing.T) {
	live := widgets(v("v1*", field("{type: string, description: old}")))
	if check.NeedsScan(live, widgets(v("v1*", field("{type: string, description: new}")), v("v2", field("{type: string}")))) {
		t.Error("a description and an added version need a scan")
	}
	if !check.NeedsScan(live, widgets(v("v1*", field("{type: string, maxLength: 3}")))) {
		t.Error("a new limit needs no scan")
	}
}
