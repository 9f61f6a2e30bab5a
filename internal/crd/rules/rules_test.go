package rules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/manifest"
)

// fileWith has its rules on line 6.
func fileWith(list string) []byte {
	return fmt.Appendf(nil, "apiVersion: davit.dev/v1alpha1\nkind: Conversion\nspec:\n  kinds:\n  - {group: example.com, kind: Widget, from: [v1], to: v2,\n     rules: [%s]}\n", list)
}

func valueOf(t *testing.T, text string) map[string]any {
	t.Helper()
	documents, err := manifest.Parse("", []byte(text), manifest.Strict)
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Value.(map[string]any)
}

func TestApply(t *testing.T) {
	const costly = "lists.range(2000).map(a, lists.range(2000).map(b, a + b))"
	for _, tc := range []struct{ name, rules, before, after, refusal string }{
		{"a rename", "{move: s.a, to: s.b}", "a: 1", "b: 1", ""},
		{"nothing to move", "{move: s.a, to: s.b.c}", "z: 1", "z: 1", ""},
		{"in lists and maps", `{move: "s.l[*].*.a", to: "s.l[*].*.b"}`, "l: [{k: {a: 1}}, {j: {z: 2}}]", "l: [{k: {b: 1}}, {j: {z: 2}}]", ""},
		{"into a list", `{move: s.a, to: "s.l[0]"}`, "a: x", "l: [x]", ""},
		{"a key with dots", `{move: 's.m["a.b"]', to: s.c}`, "m: {a.b: 1}", "m: {}, c: 1", ""},
		{"into itself", "{move: s.a, to: s.a.v}", "a: 1", "a: {v: 1}", ""},
		{"out of itself", "{move: s.a.v, to: s.a}", "a: {v: 1}", "a: 1", ""},
		{"maps merge", "{move: s.a, to: s.b}", "a: {p: 1, q: 2}, b: {q: 2, r: 3}", "b: {p: 1, q: 2, r: 3}", ""},
		{"large numbers stay whole", "{move: s.a, to: s.b, expression: self + 1}", "a: 9007199254740993", "b: 9007199254740994", ""},
		{"a map's keys come in order", `{move: s.a, to: s.b, expression: "self.m.map(k, k)"}`, "a: {m: {f: 1, e: 1, d: 1, c: 1, b: 1, a: 1}}", "b: [a, b, c, d, e, f]", ""},
		{"some items", `{drop: "s.l[*]", when: self > 1}`, "l: [2, 1, 3, 4]", "l: [1]", ""},
		{"a default", "{default: s.a, value: false}, {default: s.b, value: 1}, {default: s.no.c, value: 1}", "b: 2", "a: false, b: 2", ""},
		{"from a sibling", `{set: "s.l[*].b", expression: "item.a + object.s.n"}`, "l: [{a: 1}], n: 2", "l: [{a: 1, b: 3}], n: 2", ""},

		{"a field that is not set", `{move: s.a, to: "s.l[0]"}`, "a: null, z: 1", "z: 1", ""},

		{"an annotation that is no text", "{move: s.a, to: metadata.annotations.a}", "a: 1", "", "the value is no text"},
		{"a label with spaces", "{move: s.a, to: metadata.labels.a}", "a: hunter2 b", "", "not fit for a label"},
		{"a place that is taken", "{move: s.a, to: s.b}", "a: hunter2, b: other", "", ".s.a cannot move to .s.b: it has another value already (rules.yaml:6)"},
		{"a scalar in the way", "{set: s.a.b, value: 1}", "a: hunter2", "", "another kind of value is in its way"},
		{"a refusal", "{refuse: s.a, message: No.}", "a: hunter2", "", "No. (rules.yaml:6)"},
		{"an error that quotes the value", "{set: s.a, expression: string(duration(self))}", "a: hunter2", "", "the expression for .s.a fails"},
		{"the value as a key", "{set: s.a, expression: 'object.s[self]'}", "a: hunter2", "", "the expression for .s.a fails"},
		{"too costly", "{set: s.a, expression: '" + costly + "'}", "a: 1", "", "cost limit"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			set, err := rules.Parse("rules.yaml", fileWith(tc.rules))
			if err != nil {
				t.Fatal(err)
			}
			before := valueOf(t, "s: {"+tc.before+"}")
			got, err := set[0].Apply(t.Context(), before)
			if text := fmt.Sprint(err); tc.refusal != "" && (!strings.Contains(text, tc.refusal) || strings.Contains(text, "hunter2")) {
				t.Errorf("got %v, want a refusal with %q and no value", err, tc.refusal)
			} else if tc.refusal == "" && !reflect.DeepEqual(got.Object, valueOf(t, "s: {"+tc.after+"}")) {
				t.Errorf("got %v, %v", got.Object, err)
			}
			if !reflect.DeepEqual(before, valueOf(t, "s: {"+tc.before+"}")) {
				t.Errorf("the input became %v", before)
			}
		})
	}
}

func publishedSchema(t *testing.T) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join("..", "..", "..", "docs", "conversion.schema.json"))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestAMistakeGetsItsLine(t *testing.T) {
	schema := publishedSchema(t)
	for rule, want := range map[string]struct {
		says     string
		bySchema bool
	}{
		"{mvoe: s.a, to: s.b}":                  {`Did you mean "move"?`, true},
		"{move: s.a}":                           {"move needs exactly one to", true},
		"{to: s.a}":                             {"has no action", true},
		"{drop: s.a, refuse: s.a, message: x}":  {"more than one action", true},
		"{set: s.a, value: 1, expression: '1'}": {"exactly one value or expression", true},
		"{drop: s.a, to: s.b}":                  {"to does not go with drop", false},
		"{drop: s..a}":                          {"is not a path", false},
		"{drop: metadata.name}":                 {"no rule may name .metadata.name", false},
		`{move: "s.l[*].a", to: s.a}`:           {"only move within its item", false},
		"{drop: s.a, when: 'self +'}":           {"the expression is not valid", false},
		"{drop: s.a, when: '1'}":                {"it gives int, not bool", false},
	} {
		_, err := rules.Parse("rules.yaml", fileWith(rule))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "rules.yaml:6: ") || !strings.Contains(text, want.says) {
			t.Errorf("%s: %v", rule, err)
		}
		if want.bySchema && schema.Validate(valueOf(t, string(fileWith(rule)))) == nil {
			t.Errorf("the schema takes %s", rule)
		}
	}
}

// The examples are also the fixtures of the format.
func TestTheExamplesFitTheSchema(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join("..", "..", "..", "examples", "conversions", "*.yaml"))
	if len(files) < 3 {
		t.Fatalf("the examples are %v", files)
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		set, err := rules.Parse(file, text)
		if err != nil || publishedSchema(t).Validate(valueOf(t, string(text))) != nil {
			t.Errorf("%s: %v, %v", file, err, publishedSchema(t).Validate(valueOf(t, string(text))))
		}
		if twice := set.Join(set); !reflect.DeepEqual(twice, set) {
			t.Errorf("%s would run twice if it were given twice", file)
		}
	}
}
