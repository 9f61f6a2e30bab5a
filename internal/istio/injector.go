package istio

import (
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// deactivatedLabel is one that nothing has, so a selector that asks for it matches nothing.
const deactivatedLabel = "istio.io/deactivated"

// renderedInjector is an injector of a Release.
type renderedInjector struct {
	injector
	object *release.Object
}

func injectorsOf(rel *release.Release) ([]renderedInjector, error) {
	var all []renderedInjector
	for _, component := range rel.Components {
		for n, object := range component.Objects {
			if object.Manifest.GetKind() != "MutatingWebhookConfiguration" {
				continue
			}
			i := injector{&admissionv1.MutatingWebhookConfiguration{}}
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Manifest.Object, i.MutatingWebhookConfiguration); err != nil {
				return nil, fmt.Errorf("%s is malformed: %w", release.RefOf(object.Manifest), err)
			}
			if i.webhook() != nil {
				all = append(all, renderedInjector{i, &component.Objects[n]})
			}
		}
	}
	return all, nil
}

func webhooksOf(object *unstructured.Unstructured) []map[string]any {
	var all []map[string]any
	list, _ := object.Object["webhooks"].([]any)
	for _, item := range list {
		if webhook, ok := item.(map[string]any); ok {
			all = append(all, webhook)
		}
	}
	return all
}

// deactivate makes an injector match no pod. The default revision's would
// otherwise match the same pods as the tag "default".
func deactivate(object *unstructured.Unstructured) {
	for _, webhook := range webhooksOf(object) {
		for _, selector := range []string{"namespaceSelector", "objectSelector"} {
			webhook[selector] = map[string]any{"matchLabels": map[string]any{deactivatedLabel: "never-match"}}
		}
	}
}

func (i injector) isActive() bool {
	selector := i.webhook().NamespaceSelector
	return selector == nil || selector.MatchLabels[deactivatedLabel] == ""
}

// overlaps finds the injectors that would match the same pods as one of a Release's.
func (m *Mesh) overlaps(rel *release.Release) (finding.List, error) {
	rendered, err := injectorsOf(rel)
	if err != nil {
		return nil, err
	}
	// The Release replaces its namesakes, and prunes what else its install has.
	others := m.injectorsWhere(func(i injector) bool { return !hasObject(rel, i.ref()) && !release.MarkOf(i).OwnedBy(rel.ID) })
	var findings finding.List
	for _, own := range rendered {
		for _, other := range others {
			if !overlap(own.injector, other) {
				continue
			}
			f := InjectorsOverlap.On(own.ref().String(), "it matches the same pods as %s, so they would be injected twice", other.Name).
				WithFix("Give this control plane a revision or tag of its own, or remove the other webhook.")
			// istioctl makes the default tag unasked and unchecked, so a second control plane must not be refused for it.
			if own.Labels[notPrunedLabel] == "true" {
				f = f.As(finding.Warning)
			}
			findings = append(findings, f)
		}
		others = append(others, own.injector)
	}
	return findings, nil
}

// overlap tries every way of asking for injection that either injector knows.
func overlap(a, b injector) bool {
	names := slices.Concat([]string{""}, a.selectedRevisions(), b.selectedRevisions())
	for _, namespace := range labelSets(names, "istio-injection", "enabled", "disabled") {
		for _, pod := range labelSets(names, "sidecar.istio.io/inject", "true", "false") {
			if a.matches(namespace, pod) && b.matches(namespace, pod) {
				return true
			}
		}
	}
	return false
}

// labelSets combines each revision with each value of a switch, and with its absence.
func labelSets(revisions []string, key string, values ...string) []labels.Set {
	var all []labels.Set
	for _, revision := range revisions {
		for _, value := range append(values, "") {
			set := labels.Set{revisionLabel: revision, key: value}
			maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
			all = append(all, set)
		}
	}
	return all
}

func (i injector) selectedRevisions() []string {
	var names []string
	for _, webhook := range i.Webhooks {
		for _, selector := range []*metav1.LabelSelector{webhook.NamespaceSelector, webhook.ObjectSelector} {
			if selector == nil {
				continue
			}
			names = append(names, selector.MatchLabels[revisionLabel])
			for _, expression := range selector.MatchExpressions {
				if expression.Key == revisionLabel {
					names = append(names, expression.Values...)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (i injector) matches(namespace, pod labels.Set) bool {
	selects := func(selector *metav1.LabelSelector, set labels.Set) bool {
		compiled, err := metav1.LabelSelectorAsSelector(selector)
		return selector == nil || err == nil && compiled.Matches(set)
	}
	return slices.ContainsFunc(i.Webhooks, func(webhook admissionv1.MutatingWebhook) bool {
		return selects(webhook.NamespaceSelector, namespace) && selects(webhook.ObjectSelector, pod)
	})
}
