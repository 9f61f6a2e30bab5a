package fields_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/davit-k8s/davit/internal/engine/fields"
)

func parse(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestRedact(t *testing.T) {
	// The value is `pa"ss` and a newline.
	secret := parse(t, `{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {key: cGEic3MK}}`)
	for _, form := range []string{"cGEic3MK", "pa\"ss\n", `pa\"ss\n`, `pa"ss`} {
		if got, want := fields.Redact("denied "+form+".", secret), "denied (hidden)."; got != want {
			t.Errorf("%q is redacted as %q, want %q", form, got, want)
		}
	}
}

func TestDiff(t *testing.T) {
	for _, test := range []struct{ name, kind, before, after, want string }{
		{"nothing but status", "Pod", "status: {a: 1}", "status: {a: 2}", "[]"},
		{"a value", "ConfigMap", "data: {a: x}", "data: {a: z}", "[{data.a x z}]"},
		{"items by name", "Pod", "l: [{name: a, v: 1}]", "l: [{name: b}, {name: a, v: 2}]", "[{l[a].v 1 2} {l[b] <nil> map[name:b]}]"},
		{"order alone", "Pod", "l: [{name: a}, {name: b}]", "l: [{name: b}, {name: a}]", "[{l [map[name:a] map[name:b]] [map[name:b] map[name:a]]}]"},
		{"a secret's value", "Secret", "data: {a: eA==}", "data: {a: eg==}", "[{data.a (hidden) (hidden)}]"},
		{"a secret's whole data", "Secret", "", "data: {a: eg==}", "[{data <nil> (hidden)}]"},
	} {
		const form = "{apiVersion: v1, kind: %s, metadata: {name: o}, %s}"
		if got := fmt.Sprint(fields.Diff(parse(t, form, test.kind, test.before), parse(t, form, test.kind, test.after))); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestWhoKeepsTheReplicas(t *testing.T) {
	for _, test := range []struct {
		name, manager, annotations, spec string
		policy                           fields.Policy
		want                             any
		drift                            []string
	}{
		{name: "davit's own", manager: "davit", spec: "replicas: 2", want: int64(2)},
		{name: "no longer set", manager: "davit", want: int64(5)},
		{name: "a controller's", manager: "autoscaler", spec: "replicas: 2"},
		{name: "a hand edit", manager: "kubectl-edit", spec: "replicas: 2", want: int64(2), drift: []string{"spec.replicas"}},
		{name: "a hand edit under an autoscaler", manager: "kubectl-edit", spec: "replicas: 2", policy: fields.Policy{Autoscaled: true}},
		{name: "stopped by davit", manager: fields.Patcher, annotations: fields.StoppedAnnotation + `: "3"`, want: int64(3), drift: []string{"spec.replicas"}},
	} {
		live := parse(t, `{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 5}, metadata: {name: o, annotations: {%s},
  managedFields: [{manager: %s, operation: Apply, fieldsV1: {"f:spec": {"f:replicas": {}}}}]}}`, test.annotations, test.manager)
		owners := fields.OwnersOf(live, "davit", fields.History{})
		applied := owners.Yield(parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: o}, spec: {%s}}", test.spec), test.policy).Manifest
		got, _, _ := unstructured.NestedFieldNoCopy(applied.Object, "spec", "replicas")
		if drift := owners.Drift(applied); got != test.want || !slices.Equal(drift, test.drift) {
			t.Errorf("%s: applies %v with drift %v, want %v with %v", test.name, got, drift, test.want, test.drift)
		}
	}
}

func TestMerge(t *testing.T) {
	const (
		mine   = `{manager: davit, operation: Apply, fieldsV1: {"f:spec": %s}}`
		theirs = `{manager: other, operation: Update, fieldsV1: {"f:spec": %s}}`
		a, b   = `"k:{\"name\":\"a\"}": {"f:v": {}}`, `"k:{\"name\":\"b\"}": {"f:v": {}}`
	)
	for _, test := range []struct {
		name, live, mine, theirs, prior, next, want string
		patch                                       bool
	}{
		{name: "its own field leaves", live: "a: 1, b: 2", mine: `{"f:a": {}, "f:b": {}}`, next: "a: 1", want: "map[a:1]"},
		{name: "another's field stays", live: "a: 1, b: 2", mine: `{"f:a": {}}`, theirs: `{"f:b": {}}`, prior: "a: 1", next: "a: 3", want: "map[a:3 b:2]"},
		{name: "a restored field leaves", live: "a: 1, b: 500m", theirs: `{"f:a": {}, "f:b": {}}`, prior: "a: 1, b: 0.5", next: "a: 1", want: "map[a:1]", patch: true},
		{name: "a changed field stays", live: "a: 1, b: 3", mine: `{"f:a": {}}`, theirs: `{"f:b": {}}`, prior: "a: 1, b: 2", next: "a: 1", want: "map[a:1 b:3]"},
		{name: "null erases nothing", live: "a: 1", theirs: `{"f:a": {}}`, next: "a: null", want: "map[a:1]"},
		{name: "defaults go with their map", live: "a: 1, m: {a: 1, default: 2}", mine: `{"f:a": {}, "f:m": {"f:a": {}}}`, next: "a: 1", want: "map[a:1]"},
		{name: "a map is emptied", live: "m: {a: 1}", mine: `{"f:m": {"f:a": {}}}`, next: "m: {}", want: "map[m:map[]]", patch: true},
		{name: "another's key keeps its map", live: "m: {a: 1, b: 2}", mine: `{"f:m": {"f:a": {}}}`, theirs: `{"f:m": {"f:b": {}}}`, want: "map[m:map[b:2]]", patch: true},
		{name: "a map owned whole", live: "m: {a: 1, b: 2}", theirs: `{"f:m": {}}`, next: "m: {a: 1}", want: "map[m:map[a:1]]"},
		{
			name: "another's element keeps its place", live: "l: [{name: b, v: 1}, {name: a, v: 1}]", mine: `{"f:l": {` + a + `}}`, theirs: `{"f:l": {` + b + `}}`,
			next: "l: [{name: c}, {name: a, v: 2}]", want: "map[l:[map[name:b v:1] map[name:c] map[name:a v:2]]]",
		},
		{
			name: "a changed element stays", live: "l: [{name: a, v: 2}]", mine: `{"f:l": {"k:{\"name\":\"a\"}": {".": {}}}}`, theirs: `{"f:l": {` + a + `}}`,
			prior: "l: [{name: a, v: 1}]", want: "map[l:[map[name:a v:2]]]", patch: true,
		},
		{name: "with no managedFields", live: "a: 1, b: 2, l: [{name: a}]", prior: "a: 1", next: "l: [{name: b}]", want: "map[b:2 l:[map[name:a] map[name:b]]]", patch: true},
	} {
		var entries []string
		for form, owned := range map[string]string{mine: test.mine, theirs: test.theirs} {
			if owned != "" {
				entries = append(entries, fmt.Sprintf(form, owned))
			}
		}
		const form = "{apiVersion: x/v1, kind: Widget, metadata: {name: o, %s}, spec: {%s}}"
		live := parse(t, form, "managedFields: ["+strings.Join(entries, ", ")+"]", test.live)
		owners := fields.OwnersOf(live, "davit", fields.History{Priors: []*unstructured.Unstructured{parse(t, form, "", test.prior)}})
		merged := owners.Merge(parse(t, form, "", test.next), fields.Policy{})
		if got := fmt.Sprint(merged.Object.Object["spec"]); got != test.want || merged.NeedsPatch != test.patch {
			t.Errorf("%s: got %s (patch: %t), want %s (%t)", test.name, got, merged.NeedsPatch, test.want, test.patch)
		}
	}
}
