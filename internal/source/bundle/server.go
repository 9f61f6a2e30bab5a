package bundle

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/release"
)

const defaultPort = 443

// server is a Deployment and what the API server calls on it. If that is
// nothing, it has no ports and needs no Service.
type server struct {
	deployment *appsv1.Deployment
	service    string
	ports      []corev1.ServicePort
	// trusting is the objects that say how to call it, perhaps with repeats.
	trusting []release.Ref
	// converter is the Service of its conversion webhooks, if it has any.
	converter string
}

// expose opens a port of the Service, and returns its number.
func (s *server) expose(port int32, target *intstr.IntOrString) int32 {
	port = cmp.Or(port, defaultPort)
	if target == nil || *target == (intstr.IntOrString{}) {
		target = new(intstr.FromInt32(port))
	}
	// Definitions that leave the port at its default may still differ in their targets.
	for ; ; port++ {
		i := slices.IndexFunc(s.ports, func(open corev1.ServicePort) bool { return open.Port == port })
		if i < 0 {
			s.ports = append(s.ports, corev1.ServicePort{Name: strconv.Itoa(int(port)), Port: port, TargetPort: *target})
		}
		if i < 0 || s.ports[i].TargetPort == *target {
			return port
		}
	}
}

// converterOf names the Service through which a server converts. That one
// publishes pods that are not ready, so admission and API requests must not
// share it: they would fail during every rollout.
func (r *renderer) converterOf(s *server) string {
	spec, name := &r.bundle.CSV.Spec, s.deployment.Name
	admits := slices.ContainsFunc(spec.WebhookDefinitions, func(d v1alpha1.WebhookDescription) bool {
		return d.DeploymentName == name && d.Type != v1alpha1.ConversionWebhook
	})
	if admits || slices.ContainsFunc(spec.APIServiceDefinitions.Owned, func(d v1alpha1.APIServiceDescription) bool { return d.DeploymentName == name }) {
		return serviceName(name + "-conversion")
	}
	return s.service
}

// hosts returns the names under which the API server calls it.
func (s *server) hosts(namespace string) []string {
	var hosts []string
	for _, service := range slices.Compact([]string{s.service, cmp.Or(s.converter, s.service)}) {
		host := service + "." + namespace
		hosts = append(hosts, host, host+".svc", host+".svc.cluster.local")
	}
	return hosts
}

// addService adds the Service in front of a server. One of that name that the
// bundle ships lends its metadata and its other ports.
func (r *renderer) addService(s *server) {
	var shipped corev1.Service
	if object, ok := r.objects[release.Ref{Kind: "Service", Namespace: r.id.Namespace, Name: s.service}]; ok {
		r.check(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Manifest.Object, &shipped))
	}
	service := &corev1.Service{ObjectMeta: r.namespaced(s.service), Spec: corev1.ServiceSpec{
		Ports:    s.ports,
		Selector: s.deployment.Spec.Template.Labels,
		// An operator lists its objects before it is ready, and that list may need converting.
		PublishNotReadyAddresses: s.converter == s.service,
	}}
	if selector := s.deployment.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
		service.Spec.Selector = selector.MatchLabels
	}
	if s.converter != "" && s.converter != s.service {
		r.add(corev1.SchemeGroupVersion.WithKind("Service"), &corev1.Service{ObjectMeta: r.namespaced(s.converter), Spec: corev1.ServiceSpec{
			Ports: s.ports, Selector: service.Spec.Selector, PublishNotReadyAddresses: true,
		}})
	}
	service.Labels, service.Annotations = shipped.Labels, shipped.Annotations
	for _, port := range shipped.Spec.Ports {
		if !slices.ContainsFunc(s.ports, func(open corev1.ServicePort) bool { return open.Port == port.Port }) {
			port.Name = cmp.Or(port.Name, strconv.Itoa(int(port.Port)))
			port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
			service.Spec.Ports = append(service.Spec.Ports, port)
		}
	}
	r.add(corev1.SchemeGroupVersion.WithKind("Service"), service)
}
