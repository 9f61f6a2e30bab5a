package convert

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/crd/check"
	"github.com/davit-k8s/davit/internal/crd/rules"
	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/prose"
	"github.com/davit-k8s/davit/internal/release"
)

// JudgeBuild compares what a kustomization builds from the converted files with the conversion of what it builds now. failure is that of the later build.
func (c *Converter) JudgeBuild(ctx context.Context, name string, before, after []*unstructured.Unstructured, failure error) finding.List {
	changes := func(format string, args ...any) finding.Finding {
		return BuildChanges.On(name, format, args...).
			WithFix("Convert it together with its bases. Give each patch's target a kind, have it add or remove a moved field's new parent, and correct the paths of its configurations.").
			Or("A patch of a field that a rule computes from must be written anew: go ahead with %s, and do that by hand.", BuildChanges.Allow(name))
	}
	if failure != nil {
		return finding.List{changes("it would no longer build: %v", failure)}
	}
	built := map[release.Ref]map[string]any{}
	for _, object := range after {
		built[release.RefOf(object)] = object.Object
	}
	var found finding.List
	for _, object := range before {
		ref := release.RefOf(object)
		if reflect.DeepEqual(object.Object, built[ref]) {
			continue
		}
		switch meant, err := c.converted(ctx, object); {
		case err != nil:
			found = append(found, changes("as it builds %s, that cannot be converted: %v", ref, err))
		case built[ref] == nil:
			found = append(found, changes("it would no longer build %s", ref).
				WithFix("If a generator names that after the content of a converted file, go ahead with %s.", BuildChanges.Allow(name)))
		default:
			if paths := differences(meant, built[ref], nil); len(paths) > 0 {
				slices.Sort(paths)
				found = append(found, changes("it would build %s with other values at %s", ref, prose.Some(paths, 3)))
			}
		}
	}
	return found
}

func (c *Converter) converted(ctx context.Context, object *unstructured.Unstructured) (map[string]any, error) {
	var text bytes.Buffer
	if err := manifest.Write(&text, object); err != nil {
		return nil, err
	}
	result, err := c.Convert(ctx, File{Text: text.String(), Resource: true})
	if err != nil {
		return nil, err
	}
	for _, f := range result.Findings {
		if f.Code == Refused {
			return nil, fmt.Errorf("%s", f.Cause)
		}
	}
	objects, err := manifest.ParseObjects("", []byte(Patched(text.String(), result.Hunks)))
	if err != nil {
		return nil, err
	}
	return objects[0].Object, nil
}

func differences(a, b any, at rules.Path) []string {
	aFields, aIsMap := a.(map[string]any)
	bFields, bIsMap := b.(map[string]any)
	if !aIsMap || !bIsMap {
		if reflect.DeepEqual(a, b) {
			return nil
		}
		return []string{at.String()}
	}
	var paths []string
	for key, value := range aFields {
		paths = append(paths, differences(value, bFields[key], at.To(key))...)
	}
	for key := range bFields {
		if _, has := aFields[key]; !has {
			paths = append(paths, at.To(key).String())
		}
	}
	return paths
}

// Misspelt returns a warning for each rule whose path neither form of the objects has, since no proof would show that it never acts.
func Misspelt(conversion *rules.Conversion, forms ...*check.Prover) finding.List {
	var found finding.List
	for place, path := range conversion.Subjects() {
		probe, _ := path.Put(nil, true) // Nothing is in its way.
		has := func(form *check.Prover) bool {
			_, kept := path.In(form.Pruned(probe.(map[string]any)))
			return kept
		}
		if !slices.ContainsFunc(forms, has) {
			found = append(found, RulesUnused.On(place, "the rule names a path that neither %s nor %s has", conversion.From, conversion.To).
				WithFix("Check its spelling."))
		}
	}
	return found
}

// Moves reports whether an object is of a kind and a version that are converted.
func (c *Converter) Moves(object *unstructured.Unstructured) bool {
	k, version := c.kindOf(object.Object)
	if k == nil {
		return false
	}
	to, _ := c.destination(k, version)
	return to != ""
}
