package chart

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/release/generated"
)

const (
	hookAnnotation   = "helm.sh/hook"
	weightAnnotation = "helm.sh/hook-weight"
	deleteAnnotation = "helm.sh/hook-delete-policy"
	logAnnotation    = "helm.sh/hook-output-log-policy"
	policyAnnotation = "helm.sh/resource-policy"
)

var hookEvents = []release.HookEvent{
	release.PreInstall, release.PostInstall, release.PreUpgrade, release.PostUpgrade,
	release.PreRollback, release.PostRollback, release.PreDelete, release.PostDelete,
}

// sortOut tells a chart's objects from its hooks and its tests. A CRD is never a hook: hooks
// are deleted and made again, which would take its objects with it.
func sortOut(documents []Document, noHooks bool) (release.Component, finding.List) {
	var component release.Component
	var found finding.List
	for _, document := range withoutRepeatedCRDs(documents) {
		object, ref := document.Object, release.RefOf(document.Object)
		if _, annotated, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations", hookAnnotation); !annotated || ref.IsCRD() || document.Static {
			// Helm never deletes what is in crds/. The engine keeps CRDs by itself.
			keep := slices.Contains(words(object, policyAnnotation), "keep") || document.Static
			component.Objects = append(component.Objects, release.Object{Manifest: object, Keep: keep && !ref.IsCRD()})
			continue
		}
		hook, isTest := hookOf(object)
		hook.Order = document.hookOrder
		if isTest {
			test := hook
			// A stack patches each manifest, and must not patch one twice.
			test.Manifest, test.Events = object.DeepCopy(), []release.HookEvent{release.Test}
			component.Tests = append(component.Tests, test)
		}
		switch {
		case len(hook.Events) == 0 && isTest:
		case len(hook.Events) == 0:
			found = append(found, HookSkipped.On(ref.String(), "davit does not run %q hooks", strings.Join(words(object, hookAnnotation), ",")))
		case noHooks:
			found = append(found, HookSkipped.On(ref.String(), "hooks are switched off"))
		default:
			component.Hooks = append(component.Hooks, hook)
		}
	}
	slices.SortStableFunc(component.Hooks, release.CompareHooks)
	return component, found
}

// isSkippedHook is true of a hook that sortOut keeps out of every install, even if its annotations are not all text.
func isSkippedHook(document Document, noHooks bool) bool {
	object := document.Object
	hook, _ := hookOf(object)
	return isHook(object) && !release.RefOf(object).IsCRD() && !document.Static && (noHooks || len(hook.Events) == 0)
}

// nameHooks names each hook that has only a generateName. The name is the same in
// every run, so that a killed one finds what it made.
func nameHooks(documents []Document, install string) {
	seen := map[string]int{}
	for _, document := range documents {
		object := document.Object
		if prefix := object.GetGenerateName(); prefix != "" && object.GetName() == "" && isHook(object) {
			seen[prefix]++
			object.SetName(fmt.Sprintf("%.58s%.5s", prefix, hashOf(install, prefix, seen[prefix])))
			object.SetGenerateName("")
		}
	}
}

// withoutRepeatedCRDs follows Helm, which skips what is in crds/ if it exists:
// subcharts often ship the same CRD.
func withoutRepeatedCRDs(documents []Document) []Document {
	seen := map[release.Ref]bool{}
	for _, document := range documents {
		if !document.Static {
			seen[release.RefOf(document.Object)] = true
		}
	}
	var kept []Document
	for _, document := range documents {
		if ref := release.RefOf(document.Object); !document.Static || !seen[ref] {
			kept, seen[ref] = append(kept, document), true
		}
	}
	return kept
}

// hookOf gives no events if one is unknown: Helm leaves such a hook out.
func hookOf(object *unstructured.Unstructured) (hook release.Hook, isTest bool) {
	hook.Manifest = object
	for _, word := range words(object, hookAnnotation) {
		switch event := release.HookEvent(word); {
		case slices.Contains(hookEvents, event):
			hook.Events = append(hook.Events, event)
		case word == "test" || word == "test-success":
			isTest = true
		default:
			return release.Hook{}, false
		}
	}
	for _, word := range words(object, deleteAnnotation) {
		hook.Delete = append(hook.Delete, release.HookDeletion(word))
	}
	if weight := words(object, weightAnnotation); len(weight) == 1 {
		hook.Weight, _ = strconv.Atoi(weight[0]) // As in Helm, a bad weight is 0.
	}
	logs := words(object, logAnnotation)
	hook.LogOnSuccess, hook.LogOnFailure = slices.Contains(logs, string(release.OnSuccess)), slices.Contains(logs, string(release.OnFailure))
	return hook, isTest
}

// words reads an annotation that is a list with commas.
func words(object *unstructured.Unstructured, annotation string) []string {
	text, _, _ := unstructured.NestedString(object.Object, "metadata", "annotations", annotation)
	return strings.Fields(strings.ReplaceAll(strings.ToLower(text), ",", " "))
}

// afterAdoption rewrites hooks for a release that Helm has installed already.
// To the engine the run is an install; to the chart it is an upgrade, or nothing.
// One that has values stays among them, with no event.
func afterAdoption(hooks []release.Hook, upgrading bool, hasGeneratedValues func(*unstructured.Unstructured) bool) []release.Hook {
	var kept []release.Hook
	for _, hook := range hooks {
		hook.Events = slices.DeleteFunc(hook.Events, func(e release.HookEvent) bool {
			return e == release.PreInstall || e == release.PostInstall
		})
		if upgrading && slices.Contains(hook.Events, release.PreUpgrade) {
			hook.Events = append(hook.Events, release.PreInstall)
		}
		if upgrading && slices.Contains(hook.Events, release.PostUpgrade) {
			hook.Events = append(hook.Events, release.PostInstall)
		}
		if len(hook.Events) > 0 || hasGeneratedValues(hook.Manifest) {
			kept = append(kept, hook)
		}
	}
	return kept
}

// hasGeneratedValues reports whether an adopted install hook has generated values, which a rollback or --regenerate may have to write.
// A rerun adds no such hook to its revision, since it must write nothing.
func (in Install) hasGeneratedValues(hook *unstructured.Unstructured, gens []release.GeneratedValue) bool {
	ref := generated.RefOf(hook, in.Namespace)
	recorded := slices.ContainsFunc(in.Applied, func(o *unstructured.Unstructured) bool { return generated.RefOf(o, in.Namespace) == ref })
	return (in.Adopting != nil || recorded || len(in.Regenerate) > 0) && slices.Contains(generated.Stores(&release.Release{GeneratedValues: gens}), ref)
}

func isHook(object *unstructured.Unstructured) bool { return len(words(object, hookAnnotation)) > 0 }
