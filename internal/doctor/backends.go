package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/davit-k8s/davit/internal/engine/ready"
	"github.com/davit-k8s/davit/internal/release"
)

// backend is a Service that the API server calls, and what stands behind it.
type backend struct {
	ref release.Ref
	// missing and ready are both false if it is down. One that could not be read counts as ready.
	missing, ready bool
	workloads      []release.Ref
	// trouble is what ails one of its pods.
	trouble string
	// serving is its certificate, if a pod mounts it from a Secret.
	serving *serving
}

func (b *backend) down() bool { return b != nil && !b.ready }

func (b *backend) why() string {
	service := "Service " + b.ref.Namespace + "/" + b.ref.Name
	switch {
	case b.missing:
		return service + " does not exist"
	case b.trouble != "":
		return fmt.Sprintf("%s has no ready pod (%s)", service, b.trouble)
	}
	return service + " has no pod"
}

// caller is an object through which the API server calls an endpoint.
type caller struct {
	*object
	endpoint
}

func (s *Snapshot) callers() []caller {
	var all []caller
	for _, configuration := range s.webhooks {
		for _, w := range configuration.Webhooks {
			all = append(all, caller{&configuration.object, w.ClientConfig})
		}
	}
	for _, service := range s.apiServices {
		all = append(all, caller{&service.object, service.Spec})
	}
	for _, c := range s.crds {
		if c.converts() {
			all = append(all, caller{&c.object, c.Spec.Conversion.Webhook.ClientConfig})
		}
	}
	return all
}

func (r *reader) readBackends(ctx context.Context) {
	r.backends = map[release.ID]*backend{}
	for _, c := range r.callers() {
		if id := c.Service; id.Name != "" {
			r.backends[id] = &backend{ref: release.Ref{Kind: "Service", Namespace: id.Namespace, Name: id.Name}}
		}
	}
	forAll(ctx, slices.Collect(maps.Values(r.backends)), r.readBackend)
}

func (r *reader) readBackend(ctx context.Context, b *backend) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	service, err := r.client.Typed.CoreV1().Services(b.ref.Namespace).Get(ctx, b.ref.Name, metav1.GetOptions{})
	if b.missing = apierrors.IsNotFound(err); b.missing {
		return
	}
	if err != nil {
		r.miss("services", err)
		b.ready = true
		return
	}
	b.ready = service.Spec.Type == corev1.ServiceTypeExternalName || r.hasEndpoint(ctx, b)
	if len(service.Spec.Selector) == 0 {
		return
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	for _, d := range r.deployments {
		if d.Namespace == b.ref.Namespace && selector.Matches(labels.Set(d.Spec.Template.Metadata.Labels)) {
			b.workloads = append(b.workloads, d.ref)
		}
	}
	var secrets []string
	each(ctx, r, query{kind: "Pod", namespace: b.ref.Namespace, labels: selector.String(), sample: true}, func(p *pod) {
		if p.DeletionTimestamp != nil {
			return
		}
		b.workloads = append(b.workloads, p.workload())
		if trouble := ready.TroubleOf(&corev1.Pod{ObjectMeta: p.ObjectMeta, Status: p.Status}); trouble.Message != "" {
			b.trouble = trouble.Message
		} else if p.Status.Phase == corev1.PodRunning {
			b.ready = true // Its endpoint follows.
		}
		secrets = append(secrets, mountedSecrets(p)...)
	})
	slices.Sort(secrets)
	b.serving = r.readServing(ctx, b.ref, slices.Compact(secrets))
}

func (r *reader) hasEndpoint(ctx context.Context, b *backend) bool {
	list, err := r.client.Typed.DiscoveryV1().EndpointSlices(b.ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + b.ref.Name})
	if err != nil {
		r.miss("endpointslices.discovery.k8s.io", err)
		return true
	}
	return slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			// A Service that publishes not-ready addresses calls them all ready; only serving tells.
			return ptr.Deref(e.Conditions.Serving, ptr.Deref(e.Conditions.Ready, true))
		})
	})
}

func mountedSecrets(p *pod) []string {
	var names []string
	for _, volume := range p.Spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
	}
	return names
}

// afterBackend makes f a symptom of whatever took a backend down, and says where to look.
func (f *Finding) afterBackend(b *backend) *Finding {
	if b == nil {
		return f
	}
	f.namespace = b.ref.Namespace
	f.after(b.ref, HandEdited)
	for _, workload := range b.workloads {
		f.afterWorkload(workload)
	}
	if b.serving != nil && b.serving.expired {
		f.after(b.serving.secret, CertificateExpiring)
	}
	if len(b.workloads) > 0 {
		f.look(kubectl("describe", slices.MinFunc(b.workloads, release.Ref.Compare)))
	}
	return f
}
