package bundle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/finding"
	"github.com/davit-k8s/davit/internal/release"
)

// The priorities that OLM gives.
const (
	groupPriority   int64 = 2000
	versionPriority int64 = 15
)

func (r *renderer) addAPIServices(servers map[string]*server) {
	for _, owned := range r.bundle.CSV.Spec.APIServiceDefinitions.Owned {
		name, s := owned.Version+"."+owned.Group, servers[owned.DeploymentName]
		if s == nil {
			r.invalid("APIService %s is served by Deployment %q, which it lacks", name, owned.DeploymentName)
			continue
		}
		apiService := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "apiregistration.k8s.io/v1",
			"kind":       "APIService",
			"metadata":   map[string]any{"name": name},
			"spec": map[string]any{
				"group":                owned.Group,
				"version":              owned.Version,
				"groupPriorityMinimum": groupPriority,
				"versionPriority":      versionPriority,
				"service": map[string]any{
					"namespace": r.id.Namespace,
					"name":      s.service,
					"port":      int64(s.expose(owned.ContainerPort, nil)),
				},
			},
		}}
		apiService.SetAnnotations(r.options.Config.Annotations)
		ref := r.put(release.Object{Manifest: apiService, Late: true})
		s.trusting = append(s.trusting, ref)
		if len(r.watch) > 0 {
			r.report(ServesWholeCluster.On(ref.String(), "an API has one server for all namespaces, so a second install of %s would take it from this one", r.bundle.Package).
				WithFix("Install the operator only once.").As(finding.Warning))
		}
		if r.options.V0 == nil {
			r.bindDelegation(r.ownName(s.service+"-auth-delegator"), r.ownName(s.service+"-auth-reader"), accountOf(&s.deployment.Spec.Template.Spec))
		}
	}
}

// bindDelegation lets a server ask the main one who its callers are and what they may do.
func (r *renderer) bindDelegation(delegator, reader, account string) {
	r.bind(metav1.ObjectMeta{Name: delegator}, "ClusterRole", "system:auth-delegator", account)
	r.bind(metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: reader}, "Role", "extension-apiserver-authentication-reader", account)
}
