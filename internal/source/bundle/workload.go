package bundle

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// addWorkloads adds the Deployments, and all that calls them.
func (r *renderer) addWorkloads() {
	specs := r.bundle.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs
	servers := map[string]*server{}
	for _, spec := range specs {
		if spec.Name == "" || servers[spec.Name] != nil {
			r.invalid("its Deployments need names of their own, and one is named %q", spec.Name)
		}
		servers[spec.Name] = &server{deployment: r.deployment(spec), service: serviceName(spec.Name)}
	}
	r.addWebhooks(servers)
	r.addAPIServices(servers)
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s := servers[name]
		if len(s.ports) > 0 {
			r.addService(s)
			r.addCertificate(s)
		}
		r.configure(s.deployment)
		if r.options.V0 != nil {
			r.finishForV0(s.deployment)
		}
		r.add(appsv1.SchemeGroupVersion.WithKind("Deployment"), s.deployment)
	}
}

func (r *renderer) deployment(spec v1alpha1.StrategyDeploymentSpec) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: r.namespaced(spec.Name), Spec: *spec.Spec.DeepCopy()}
	deployment.Labels = spec.Label
	// davit keeps the history, and rolls back everything at once.
	deployment.Spec.RevisionHistoryLimit = new(int32(1))

	template := &deployment.Spec.Template
	template.Annotations = r.podAnnotations(template.Annotations)
	template.CreationTimestamp = metav1.Time{}
	for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
		for i := range containers {
			containers[i].Env = withoutOverridden(containers[i].Env)
		}
	}
	return deployment
}

func (r *renderer) podAnnotations(own map[string]string) map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, r.bundle.CSV.Annotations)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	maps.Copy(annotations, own)
	// Operators read these from their own pod, through the downward API.
	annotations[operatorsv1.OperatorGroupTargetsAnnotationKey] = strings.Join(r.watch, ",")
	annotations[operatorsv1.OperatorGroupNamespaceAnnotationKey] = r.id.Namespace
	return annotations
}

// withoutOverridden keeps one variable of each name: the last, which is the one
// that a container sees. Server-side apply refuses a list with both.
func withoutOverridden(env []corev1.EnvVar) []corev1.EnvVar {
	var kept []corev1.EnvVar
	for _, variable := range env {
		earlier := slices.IndexFunc(kept, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
		switch {
		case earlier < 0:
			kept = append(kept, variable)
		case !reflect.DeepEqual(kept[earlier], variable):
			kept = append(slices.Delete(kept, earlier, earlier+1), variable)
		}
	}
	return kept
}
