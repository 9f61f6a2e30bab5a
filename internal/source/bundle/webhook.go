package bundle

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

func (r *renderer) addWebhooks(servers map[string]*server) {
	for _, definition := range r.bundle.CSV.Spec.WebhookDefinitions {
		s := servers[definition.DeploymentName]
		if s == nil {
			r.invalid("webhook %s is served by Deployment %q, which it lacks", definition.GenerateName, definition.DeploymentName)
			continue
		}
		service := &admissionv1.ServiceReference{
			Namespace: r.id.Namespace,
			Name:      s.service,
			Path:      definition.WebhookPath,
			Port:      new(s.expose(definition.ContainerPort, definition.TargetPort)),
		}
		switch definition.Type {
		case v1alpha1.ValidatingAdmissionWebhook, v1alpha1.MutatingAdmissionWebhook:
			r.addAdmission(s, definition, service)
		case v1alpha1.ConversionWebhook:
			for _, crd := range definition.ConversionCRDs {
				r.addConversion(s, release.CRDRef(crd), definition.AdmissionReviewVersions, service)
			}
		default:
			r.invalid("webhook %s has the unknown type %q", definition.GenerateName, definition.Type)
		}
	}
}

func (r *renderer) addAdmission(s *server, definition v1alpha1.WebhookDescription, service *admissionv1.ServiceReference) {
	name := strings.TrimRight(definition.GenerateName, "-.")
	meta, client := metav1.ObjectMeta{Name: r.ownName(name)}, admissionv1.WebhookClientConfig{Service: service}
	if r.options.V0 != nil {
		meta.Labels = map[string]string{"olm.webhook-description-generate-name": labelValue(name), "olm.webhook-description-hash": hashOf(definition)}
	}
	var configuration *unstructured.Unstructured
	if definition.Type == v1alpha1.MutatingAdmissionWebhook {
		webhook := definition.GetMutatingWebhook(r.id.Namespace, r.watchSelector(), nil)
		webhook.Name, webhook.ClientConfig = name, client
		configuration = r.untyped(admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"),
			&admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionv1.MutatingWebhook{webhook}})
	} else {
		webhook := definition.GetValidatingWebhook(r.id.Namespace, r.watchSelector(), nil)
		webhook.Name, webhook.ClientConfig = name, client
		configuration = r.untyped(admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"),
			&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta, Webhooks: []admissionv1.ValidatingWebhook{webhook}})
	}
	ref := release.RefOf(configuration)
	if _, taken := r.objects[ref]; taken || name == "" {
		r.invalid("its webhooks of one type need names of their own, and one is named %q", definition.GenerateName)
	}
	if slices.ContainsFunc(definition.Rules, tooBroad) {
		r.report(WebhookTooBroad.On(ref.String(), "webhook %s intercepts every API group, or webhook configurations", name).
			WithFix("Read its rules in the output of davit render, and allow it if you accept them."))
	}
	const extensions = "olm.operatorframework.io"
	if r.options.V0 == nil && slices.ContainsFunc(definition.Rules, func(rule admissionv1.RuleWithOperations) bool { return slices.Contains(rule.APIGroups, extensions) }) {
		r.report(WebhookTooBroad.On(ref.String(), "webhook %s intercepts %s, by which it would be repaired", name, extensions).
			WithFix("Read its rules in the output of davit render, and allow it if you accept them."))
	}
	s.trusting = append(s.trusting, r.put(release.Object{Manifest: configuration, Late: true}))
}

func tooBroad(rule admissionv1.RuleWithOperations) bool {
	if slices.Contains(rule.APIGroups, "*") {
		return true
	}
	return slices.Contains(rule.APIGroups, admissionv1.GroupName) && slices.ContainsFunc(rule.Resources, func(resource string) bool {
		return strings.HasPrefix(resource, "*") || strings.Contains(strings.ToLower(resource), "webhookconfiguration")
	})
}

// watchSelector keeps an install's webhooks to the namespaces that it watches.
func (r *renderer) watchSelector() *metav1.LabelSelector {
	if r.options.V0 != nil {
		return r.options.V0.NamespaceSelector
	}
	if len(r.watch) == 0 {
		return nil
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: r.watch},
	}}
}

func (r *renderer) addConversion(s *server, ref release.Ref, reviewVersions []string, service *admissionv1.ServiceReference) {
	crd, ok := r.objects[ref]
	if !ok {
		// One that is shipped in a removed format has been reported as such.
		if r.bundle.crd(ref.Name) == nil {
			r.invalid("it has a conversion webhook for CRD %s, which it does not ship", ref.Name)
		}
		return
	}
	if len(r.watch) > 0 {
		r.report(ServesWholeCluster.On(ref.String(), "a CRD has one conversion webhook for all namespaces, so a second install of %s would take it from this one", r.bundle.Package).
			WithFix("Watch all namespaces, or allow this and install the operator only once."))
	}
	if len(reviewVersions) == 0 {
		reviewVersions = []string{"v1"}
	}
	s.converter = r.converterOf(s)
	conversion := map[string]any{"strategy": "Webhook", "webhook": map[string]any{
		"conversionReviewVersions": untypedList(reviewVersions),
		"clientConfig": map[string]any{"service": map[string]any{
			"namespace": service.Namespace,
			"name":      s.converter,
			"path":      cmp.Or(*cmp.Or(service.Path, new("")), "/"),
			"port":      int64(*service.Port),
		}},
	}}
	if err := unstructured.SetNestedMap(crd.Manifest.Object, conversion, "spec", "conversion"); err != nil {
		r.invalid("the spec of CRD %s is not a mapping", ref.Name)
	}
	s.trusting = append(s.trusting, ref)
}

// checkConversions finds the CRDs whose webhook is a leftover of the publisher's own set-up.
func (r *renderer) checkConversions() {
	var defined []string
	for _, definition := range r.bundle.CSV.Spec.WebhookDefinitions {
		if definition.Type == v1alpha1.ConversionWebhook {
			defined = append(defined, definition.ConversionCRDs...)
		}
	}
	for ref, crd := range r.objects {
		strategy, _, _ := unstructured.NestedString(crd.Manifest.Object, "spec", "conversion", "strategy")
		if ref.IsCRD() && strategy == "Webhook" && len(crdVersions(crd.Manifest)) > 1 && !slices.Contains(defined, ref.Name) {
			r.report(ConversionUnmanaged.On(ref.String(), "it names a conversion webhook that %s does not define", r.bundle.Name).
				WithFix("Unless the operator sets that webhook up itself, use only the storage version."))
		}
	}
}
