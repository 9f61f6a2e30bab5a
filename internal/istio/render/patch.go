package render

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/overlay"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
	"github.com/davit-k8s/davit/internal/suggest"
)

// setting is a field of k8s, and the strategic merge patch that it stands for.
type setting struct {
	field string
	kind  string
	patch func(value any) map[string]any
}

func (in instance) settings() []setting {
	under := func(keys ...string) func(any) map[string]any {
		return func(value any) map[string]any {
			patch := map[string]any{}
			descend(patch, keys[:len(keys)-1])[keys[len(keys)-1]] = value
			return patch
		}
	}
	all := []setting{
		{"replicaCount", in.workloadKind, under("spec", "replicas")},
		{"strategy", in.workloadKind, under("spec", "strategy")},
		{"podAnnotations", in.workloadKind, under("spec", "template", "metadata", "annotations")},
		{"hpaSpec", "HorizontalPodAutoscaler", under("spec")},
		{"podDisruptionBudget", "PodDisruptionBudget", under("spec")},
		{"service", "Service", under("spec")},
		{"serviceAnnotations", "Service", under("metadata", "annotations")},
	}
	for _, field := range []string{"affinity", "nodeSelector", "priorityClassName", "securityContext", "tolerations", "volumes"} {
		all = append(all, setting{field, in.workloadKind, under("spec", "template", "spec", field)})
	}
	for _, field := range []string{"env", "imagePullPolicy", "readinessProbe", "resources", "volumeMounts"} {
		all = append(all, setting{field, in.workloadKind, func(value any) map[string]any {
			return under("spec", "template", "spec", "containers")([]any{map[string]any{"name": in.container, field: value}})
		}})
	}
	return all
}

// mergeSchema returns the Go type whose tags say how a kind's lists merge.
func mergeSchema(kind string) any {
	switch kind {
	case "Deployment":
		return appsv1.Deployment{}
	case "DaemonSet":
		return appsv1.DaemonSet{}
	case "HorizontalPodAutoscaler":
		return autoscalingv2.HorizontalPodAutoscaler{}
	case "PodDisruptionBudget":
		return policyv1.PodDisruptionBudget{}
	}
	return corev1.Service{}
}

// patcher applies an instance's k8s settings and overlays to its objects.
type patcher struct {
	instance
	config   *iop.Config
	objects  []*unstructured.Unstructured
	findings finding.List
}

func (p *patcher) run() error {
	if p.K8s == nil {
		return nil
	}
	for _, s := range p.settings() {
		if err := p.apply(s); err != nil {
			return err
		}
	}
	for i, o := range p.K8s.Overlays {
		p.overlay(o, p.at.Join(values.Keys("k8s", "overlays")...).Join(values.Step{Kind: values.Index, Index: i}))
	}
	return nil
}

func (p *patcher) apply(s setting) error {
	at := p.at.Join(values.Keys("k8s", s.field)...)
	value, given := p.config.Get(at)
	if !given {
		return nil
	}
	value = values.Copy(value)
	if service, isMap := value.(map[string]any); isMap && s.field == "service" && IsGateway(p.name) {
		// The chart was given the ports. Merging them by number would mix up TCP and UDP.
		// Merging with none still puts those of one number side by side, as in istioctl.
		service["ports"] = []any{}
	}
	name := cmp.Or(p.Name, p.workload)
	if revision := p.config.Revision(); p.name == Pilot && revision != "" && revision != iop.DefaultRevision {
		name += "-" + revision
	}
	for _, object := range p.matching(s.kind, name, at) {
		patched, err := strategicpatch.StrategicMergeMapPatch(object.Object, s.patch(value), mergeSchema(s.kind))
		if err != nil {
			return fmt.Errorf("apply %s to %s %s: %w", at, s.kind, name, err)
		}
		object.Object = patched
		switch s.field {
		case "podDisruptionBudget":
			// A budget has one bound, and the chart's is minAvailable.
			spec, _ := patched["spec"].(map[string]any)
			_, hasMin := spec["minAvailable"]
			if _, hasMax := spec["maxUnavailable"]; hasMin && hasMax {
				spec["minAvailable"] = nil
			}
		case "volumes", "volumeMounts":
			p.findings = append(p.findings, p.config.Finding(iop.DiffersFromIstioctl, at,
				"it is applied to %s %s; istioctl accepts it and does nothing", s.kind, name).
				WithFix("Remove it to keep the pods as istioctl made them."))
		}
	}
	return nil
}

func (p *patcher) overlay(o iop.Overlay, at values.Path) {
	for _, object := range p.matching(o.Kind, o.Name, at) {
		editor := overlay.Edit(object.Object)
		for i, patch := range o.Patches {
			if err := editor.Patch(patch.Path, patch.Value); err != nil {
				patchAt := at.Join(values.Step{Name: "patches"}, values.Step{Kind: values.Index, Index: i})
				p.findings = append(p.findings, p.config.Finding(PatchUnused, patchAt, "in %s %s, %v", o.Kind, o.Name, err).
					WithFix("Correct the path; \"%s\" prints the object.", remedy.Davit("istio", "manifest", "generate")))
			}
		}
		object.Object = editor.Result()
	}
}

// matching returns the objects of a kind and name, and reports it if there are none.
func (p *patcher) matching(kind, name string, at values.Path) []*unstructured.Unstructured {
	var found []*unstructured.Unstructured
	var all, ofKind []string
	for _, object := range p.objects {
		label := object.GetKind() + " " + object.GetName()
		if all = append(all, label); object.GetKind() == kind {
			if ofKind = append(ofKind, label); object.GetName() == name {
				found = append(found, object)
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	unused := p.config.Finding(PatchUnused, at, "%s renders no %s named %q", p.name, cmp.Or(kind, "workload"), name)
	if nearest := cmp.Or(suggest.Closest(kind+" "+name, ofKind), suggest.Closest(kind+" "+name, all)); nearest != "" {
		unused.Cause += "; the nearest is " + nearest
	}
	p.findings = append(p.findings, unused.WithFix("Correct or remove it, or turn on what it is meant for."))
	return nil
}
