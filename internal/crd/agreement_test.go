package crd_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/crdtest"
	"github.com/davit-k8s/davit/internal/crd/removal"
	"github.com/davit-k8s/davit/internal/crd/versions"
	"github.com/davit-k8s/davit/internal/testcluster"
	"github.com/davit-k8s/davit/internal/testkit"
)

// outcome is what a change does to one object.
type outcome struct{ lost, invalid, stuck bool }

// TestVerdictAgreesWithTheServer makes random schemas, objects and changes from
// seeds. For each object it compares the verdict with what the server then does.
func TestVerdictAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	seeds := 12
	if os.Getenv("DAVIT_TEST_ALL") != "" {
		seeds = 300
	}
	var mu sync.Mutex
	seen := map[outcome]int{}
	t.Run("seed", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				outcomes := tryChange(t, dice{rand.New(rand.NewPCG(uint64(seed), 3))})
				mu.Lock()
				defer mu.Unlock()
				for _, o := range outcomes {
					seen[o]++
				}
			})
		}
	})
	t.Logf("objects by outcome: %+v", seen)
	if len(seen) < 3 {
		t.Errorf("too few kinds of outcome to show anything: %+v", seen)
	}
}

func tryChange(t *testing.T, d dice) []outcome {
	before := d.object(2)
	live := crdtest.Widgets(newGroup(), versionOf("v1*", before))
	w := worldOn(t, testcluster.Get(t), live)
	defer func() {
		w.must(removal.Delete(context.WithoutCancel(t.Context()), w.client, nil, w.waived()))
	}()
	var stored []*unstructured.Unstructured
	for i := range 10 {
		object := crdtest.Widget(live, "v1", fmt.Sprint("w", i), "{}")
		object.Object["spec"] = d.value(before)
		if object, err := w.in("v1").Create(t.Context(), object, metav1.CreateOptions{}); err == nil {
			stored = append(stored, object)
		} else if !apierrors.IsInvalid(err) {
			t.Fatal(err)
		}
	}

	live = w.live()
	next := w.changeAtRandom(d, before)
	var outcomes []outcome
	for _, object := range stored {
		judge := check.NewJudge(live, next)
		w.must(judge.Add(t.Context(), object))
		found := judge.Findings()
		verdict := outcome{found.Has(check.ValueDropped), found.Has(check.ObjectInvalid), strings.Contains(fmt.Sprint(found), "every write would fail")}
		if real := w.observe(object, versions.Storage(next)); verdict != real {
			t.Errorf("davit says %+v, the server does %+v\nspec: %s\nbefore: %s\nafter: %s\n%v",
				verdict, real, asJSON(object.Object["spec"]), asJSON(before), asJSON(versions.Find(next, versions.Storage(next)).Schema), found)
		}
		outcomes = append(outcomes, verdict)
	}
	return outcomes
}

// changeAtRandom applies a changed schema, in place or as a new storage
// version, and waits until the server uses it.
func (w *world) changeAtRandom(d dice, before *schema) *versions.CRD {
	for {
		after := before.DeepCopy()
		for range 1 + d.IntN(3) {
			d.mutate(after, true)
		}
		changed := []versions.Version{versionOf("v1*", after).Version}
		if d.chance(3) {
			changed = []versions.Version{versionOf("v1", before).Version, versionOf("v2*", after).Version}
		}
		changed[len(changed)-1].Schema.OpenAPIV3Schema.Properties["switched"] = schema{Type: "boolean"}
		next := w.live()
		next.Spec.Versions = changed
		next, err := w.client.CRDs.Update(w.Context(), next, metav1.UpdateOptions{})
		if apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
			continue
		}
		w.must(err)
		marker := crdtest.Widget(next, versions.Storage(next), "marker", "{}")
		marker.Object["switched"] = true
		delete(marker.Object, "spec")
		testkit.Eventually(w, func() error {
			_, err := w.in(versions.Storage(next)).Create(w.Context(), marker, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: "Strict"})
			return err
		})
		return next
	}
}

// observe reads an object back, writes it back, and creates its twin.
func (w *world) observe(was *unstructured.Unstructured, version string) outcome {
	invalid := func(_ *unstructured.Unstructured, err error) bool {
		if !apierrors.IsInvalid(err) {
			w.must(err)
		}
		return err != nil
	}
	now := w.get(version, was.GetName())
	twin := crdtest.Widget(w.crd, version, "twin", "{}")
	twin.Object["spec"] = now.Object["spec"]
	uncreatable := invalid(w.in(version).Create(w.Context(), twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	stuck := invalid(w.in(version).Patch(w.Context(), was.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{}))
	if !stuck {
		now = w.get(version, was.GetName())
	}
	return outcome{lost: contains(now.Object["spec"], was.Object["spec"]) != nil, invalid: uncreatable || stuck, stuck: stuck}
}

func contains(whole, part any) error {
	var errs []error
	switch part := part.(type) {
	case map[string]any:
		for key, value := range part {
			kept, ok := whole.(map[string]any)[key]
			if !ok {
				return errors.New(key)
			}
			errs = append(errs, contains(kept, value))
		}
	case []any:
		for i, value := range part {
			errs = append(errs, contains(whole.([]any)[i], value))
		}
	default:
		if whole != part {
			return fmt.Errorf("%v", part)
		}
	}
	return errors.Join(errs...)
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

type schema = apiextensionsv1.JSONSchemaProps

func versionOf(name string, spec *schema) crdtest.MarkedVersion { return v(name, asJSON(spec)) }

// dice generates schemas, values and changes.
type dice struct{ *rand.Rand }

func (d dice) chance(oneIn int) bool { return d.IntN(oneIn) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func raw(value any) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(asJSON(value))} }

func (d dice) schema(depth int) *schema {
	s := &schema{Type: pick(d, "string", "integer", "boolean")}
	switch kind := d.IntN(8); {
	case depth == 0 || kind < 3:
		if d.chance(5) {
			s.Default = raw(d.value(s))
		}
		s.Nullable = d.chance(5)
	case kind < 6:
		return d.object(depth - 1)
	case kind == 6:
		return &schema{Type: "array", MaxItems: new(int64(8)), Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: d.schema(depth - 1)}}
	default:
		return &schema{Type: "object", MaxProperties: new(int64(8)), AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: d.schema(depth - 1)}}
	}
	return s
}

func (d dice) object(depth int) *schema {
	s := &schema{Type: "object", Properties: map[string]schema{}}
	for _, name := range []string{"a", "b", "c"}[:1+d.IntN(3)] {
		s.Properties[name] = *d.schema(depth)
	}
	if d.chance(5) {
		s.XPreserveUnknownFields = new(true)
	}
	return s
}

func (d dice) value(s *schema) any {
	switch {
	case s.Nullable && d.chance(4):
		return nil
	case s.Type == "string":
		return pick(d, "", "p", "qq", "rrr")
	case s.Type == "integer":
		return int64(d.IntN(10))
	case s.Type == "boolean":
		return d.chance(2)
	case s.Type == "array":
		items := make([]any, d.IntN(4))
		for i := range items {
			items[i] = d.value(s.Items.Schema)
		}
		return items
	}
	fields := map[string]any{}
	for _, name := range []string{"a", "b", "c", "z"} {
		child, declared := s.Properties[name]
		switch {
		case d.chance(4):
		case declared:
			fields[name] = d.value(&child)
		case s.AdditionalProperties != nil:
			fields[name] = d.value(s.AdditionalProperties.Schema)
		case s.XPreserveUnknownFields != nil:
			fields[name] = map[string]any{"free": "form"}
		}
	}
	return fields
}

// mutate changes one node at or below s.
func (d dice) mutate(s *schema, root bool) {
	names := slices.Sorted(maps.Keys(s.Properties))
	switch deeper := !d.chance(3); {
	case deeper && len(names) > 0:
		name := pick(d, names...)
		child := s.Properties[name]
		d.mutate(&child, false)
		s.Properties[name] = child
	case deeper && s.Items != nil:
		d.mutate(s.Items.Schema, false)
	case deeper && s.AdditionalProperties != nil:
		d.mutate(s.AdditionalProperties.Schema, false)
	case !root && d.chance(8):
		*s = *d.schema(1)
	default:
		pick(d, d.changes(s, names)...)()
	}
}

func (d dice) changes(s *schema, names []string) []func() {
	rule := func(text string) func() {
		return func() { s.XValidations = append(s.XValidations, apiextensionsv1.ValidationRule{Rule: text}) }
	}
	small := int64(d.IntN(4))
	scalar := []func(){
		func() { s.Nullable = !s.Nullable },
		func() { s.Default = raw(d.value(&schema{Type: s.Type})) },
		func() { s.Enum = []apiextensionsv1.JSON{*raw(d.value(s)), *raw(d.value(s))} },
		rule("self == oldSelf"),
	}
	switch {
	case s.Type == "string":
		return append(scalar, func() { s.MaxLength = &small }, func() { s.Pattern = "^[pq]*$" }, rule("self != 'p'"))
	case s.Type == "integer":
		return append(scalar, func() { s.Minimum = new(float64(small)) }, rule("self < 6"), rule("self > oldSelf || self < 4"))
	case s.Type == "boolean":
		return scalar
	case s.Type == "array":
		return []func(){func() { s.MinItems = &small }, func() { s.XListType = new("set") }, rule("size(self) != 2")}
	case len(names) == 0:
		return []func(){func() { s.MaxProperties = &small }, rule("self == self")}
	}
	name := pick(d, names...)
	return []func(){
		func() { delete(s.Properties, name) },
		func() { delete(s.Properties, name) },
		func() { s.Properties["z"] = *d.schema(1) },
		func() { s.Required = append(s.Required, name) },
		func() { s.XPreserveUnknownFields = pick(d, nil, new(true)) },
		rule("has(self." + name + ")"),
	}
}
