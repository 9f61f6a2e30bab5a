package istio

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/davit-k8s/davit/internal/istio/iop"
	"github.com/davit-k8s/davit/internal/istio/render"
	"github.com/davit-k8s/davit/internal/manifest"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/remedy"
	"github.com/davit-k8s/davit/internal/source/values"
)

// tagging is what a tag's objects are made from.
type tagging struct {
	tag, namespace string
	// source is the injector of the revision that the tag points at.
	source     injector
	autoInject bool
}

// objects renders the tag's injector and Service, and for "default" its validator.
func (t tagging) objects(ctx context.Context, renderer *render.Renderer) ([]*unstructured.Unstructured, error) {
	webhook := t.source.webhook()
	revision := t.source.revision()
	if revision == iop.DefaultRevision {
		revision = ""
	}
	injection := map[string]any{"enableNamespacesByDefault": t.autoInject}
	if webhook.ReinvocationPolicy != nil {
		injection["reinvocationPolicy"] = string(*webhook.ReinvocationPolicy)
	}
	chartValues := map[string]any{
		"revision": revision, "revisionTags": []any{t.tag}, "sidecarInjectorWebhook": injection,
		"global": map[string]any{"istioNamespace": t.namespace}, "pilot": map[string]any{},
	}
	if address := webhook.ClientConfig.URL; address != nil {
		validation, err := url.Parse(*address)
		if err != nil {
			return nil, fmt.Errorf("the URL of %s: %w", t.source.Name, err)
		}
		validation.Path = "/validate"
		chartValues["istiodRemote"] = map[string]any{"injectionURL": *address}
		chartValues["base"] = map[string]any{"validationURL": validation.String()}
	}
	objects, _, err := renderer.Chart(ctx, iop.PilotChart, t.namespace, chartValues)
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetLabels()[tagLabel] != t.tag })
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s renders nothing for a revision tag", iop.PilotChart)
	}
	if t.tag == defaultTag {
		more, _, err := renderer.Chart(ctx, iop.DefaultTagChart, t.namespace, chartValues)
		if err != nil {
			return nil, err
		}
		objects = append(objects, slices.DeleteFunc(more, func(o *unstructured.Unstructured) bool { return o.GetName() != defaultValidator })...)
	}
	for _, object := range objects {
		if object.GetKind() != "Service" {
			t.imitateSource(object)
		}
	}
	return objects, nil
}

// imitateSource makes a webhook configuration reach the revision as its own injector does.
func (t tagging) imitateSource(object *unstructured.Unstructured) {
	source := t.source.DeepCopy()
	release.Mark{}.Stamp(source)
	delete(source.Labels, "app")
	addLabels(object, source.Labels)
	maps.DeleteFunc(source.Annotations, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "meta.helm.sh/")
	})
	if len(source.Annotations) > 0 {
		object.SetAnnotations(source.Annotations)
	}
	client := t.source.webhook().ClientConfig
	for _, webhook := range webhooksOf(object) {
		config, _ := webhook["clientConfig"].(map[string]any)
		if config != nil && len(client.CABundle) > 0 {
			config["caBundle"] = base64.StdEncoding.EncodeToString(client.CABundle)
		}
		if service, ok := config["service"].(map[string]any); ok && client.Service != nil {
			service["name"] = client.Service.Name
			if client.Service.Path != nil && object.GetName() != defaultValidator {
				service["path"] = *client.Service.Path
			}
		}
	}
}

// addDefaultTag gives an install the tag "default" if it has no revision, if
// nobody has the tag, or if it has it already. The tag is part of the install
// so that it is in place after istiod and before any gateway that needs injecting.
func (m *Mesh) addDefaultTag(ctx context.Context, s *Setup, change *Change) error {
	rel, target := change.Release, s.Config.Target()
	rendered, err := injectorsOf(rel)
	n := slices.IndexFunc(rendered, func(i renderedInjector) bool { return i.tag() == "" })
	if err != nil || n < 0 {
		return err
	}
	own := rendered[n]
	if target.Revision == iop.DefaultRevision {
		// An active injector must not fall silent until the tag can stand in for it.
		own.object.Late = true
		deactivate(own.object.Manifest)
	}
	if !m.claimsDefaultTag(s.Config, rel.ID) {
		return nil
	}
	autoInject := s.Config.IsTrue(values.Keys("values", "sidecarInjectorWebhook", "enableNamespacesByDefault"))
	objects, err := tagging{defaultTag, target.Namespace, own.injector, autoInject}.objects(ctx, s.renderer)
	if err != nil {
		return fmt.Errorf("make the tag %q: %w", defaultTag, err)
	}
	pilot := componentOf(rel, render.Pilot)
	for _, object := range objects {
		if hasObject(rel, release.RefOf(object)) || object.GetName() == defaultValidator && m.validatesElsewhere(target.Namespace) {
			continue
		}
		addLabels(object, ownerLabels(target, render.Pilot, rel.Version))
		addLabels(object, map[string]string{notPrunedLabel: "true"})
		pilot.Objects = append(pilot.Objects, release.Object{Manifest: object, Exclusive: true, Late: object.GetKind() != "Service"})
	}
	for _, tag := range m.tagInjectors(defaultTag) {
		if tag.isIn(target.Namespace) && tag.revision() != target.Revision {
			change.Findings = append(change.Findings, TagMoves.On(tag.ref().String(), "the tag %q moves from revision %s to %s", defaultTag, tag.revision(), target.Revision).
				WithFix("To leave it where it is, install with %s.", remedy.Revision))
		}
	}
	return m.silenceDefaultRevision(change, pilot)
}

func (m *Mesh) claimsDefaultTag(config *iop.Config, id release.ID) bool {
	tags := m.tagInjectors(defaultTag)
	if len(tags) == 0 || slices.ContainsFunc(tags, func(tag injector) bool { return release.MarkOf(tag).OwnedBy(id) }) {
		return true
	}
	// One that "tag set" has pointed here already stays that command's.
	setByHand := identity{Target: iop.Target{Namespace: id.Namespace}, Tag: defaultTag}.id()
	return config.Revision() == "" && !slices.ContainsFunc(tags, func(tag injector) bool {
		return tag.revision() == iop.DefaultRevision && release.MarkOf(tag).OwnedBy(setByHand)
	})
}

// validatesElsewhere reports whether the one default validator of the cluster
// serves the default tag of another namespace's control plane.
func (m *Mesh) validatesElsewhere(namespace string) bool {
	return m.validator != nil && slices.ContainsFunc(m.validator.Webhooks, func(webhook admissionv1.ValidatingWebhook) bool {
		service := webhook.ClientConfig.Service
		return service != nil && service.Namespace != namespace &&
			slices.ContainsFunc(m.tagInjectors(defaultTag), func(tag injector) bool { return tag.namespace() == service.Namespace })
	})
}

// silenceDefaultRevision adds the default revision's injector, deactivated, if
// another installer left it active. It is kept when the tag goes.
func (m *Mesh) silenceDefaultRevision(change *Change, component *release.Component) error {
	for _, i := range m.revisionInjectors(change.Release.Namespace, iop.DefaultRevision) {
		if hasObject(change.Release, i.ref()) || !i.isActive() && !release.MarkOf(i).OwnedBy(change.Release.ID) {
			continue
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(i.MutatingWebhookConfiguration)
		if err != nil {
			return err
		}
		object := &unstructured.Unstructured{Object: fields}
		object.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(i.ref().Kind))
		manifest.Clean(object)
		release.Mark{}.Stamp(object)
		deactivate(object)
		component.Objects = append(component.Objects, release.Object{Manifest: object, Exclusive: true, Keep: true, Late: true})
		change.Adopt = func(live *unstructured.Unstructured) bool {
			return madeByIstioctl(live) || release.RefOf(live) == i.ref()
		}
		if i.isActive() {
			change.Findings = append(change.Findings, TagMoves.On(i.ref().String(), "it is switched off, since the tag %q takes over its pods", defaultTag))
		}
	}
	return nil
}
