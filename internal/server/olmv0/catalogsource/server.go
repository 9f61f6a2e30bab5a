package catalogsource

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
)

const (
	serverPort     = 50051
	serverLabel    = "olm.catalogSource"
	hashAnnotation = "davit.dev/server-hash"
)

// serverName is the CatalogSource's name, as far as a Service can have it.
func serverName(source *v1alpha1.CatalogSource) string {
	name := strings.ReplaceAll(source.Name, ".", "-")
	if len(validation.IsDNS1035Label(name)) > 0 {
		return fmt.Sprintf("catalog-%.40s-%.4x", name, sha256.Sum256([]byte(source.Name)))
	}
	return name
}

// serverObject is one of the objects that run an image.
type serverObject struct {
	resource schema.GroupVersionResource
	object   runtime.Object
}

func serverObjects(source *v1alpha1.CatalogSource, image string) []serverObject {
	selector := map[string]string{serverLabel: source.Name}
	if len(validation.IsValidLabelValue(source.Name)) > 0 {
		selector[serverLabel] = serverName(source)
	}
	meta := metav1.ObjectMeta{
		Namespace: source.Namespace, Name: serverName(source), Labels: selector,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(source, NewObject().GroupVersionKind())},
	}
	return []serverObject{
		{corev1.SchemeGroupVersion.WithResource("services"), &corev1.Service{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: meta,
			Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Name: "grpc", Port: serverPort, TargetPort: intstr.FromInt32(serverPort)}}},
		}},
		{appsv1.SchemeGroupVersion.WithResource("deployments"), &appsv1.Deployment{
			TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: selector}, RevisionHistoryLimit: new(int32(1)),
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: serverPod(source, image)},
			},
		}},
	}
}

func serverPod(source *v1alpha1.CatalogSource, image string) corev1.PodSpec {
	config := cmp.Or(source.Spec.GrpcPodConfig, &v1alpha1.GrpcPodConfig{})
	container := corev1.Container{
		Name: "registry-server", Image: image,
		Ports:                    []corev1.ContainerPort{{Name: "grpc", ContainerPort: serverPort}},
		ReadinessProbe:           &corev1.Probe{ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: serverPort}}, PeriodSeconds: 5, TimeoutSeconds: 5},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if target := config.MemoryTarget; target != nil {
		container.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: *target}
		container.Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: strconv.FormatInt(target.Value(), 10)}}
	}
	pod := corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		NodeSelector:                 config.NodeSelector, Tolerations: config.Tolerations, Affinity: config.Affinity,
	}
	if pod.NodeSelector == nil {
		pod.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	}
	if config.PriorityClassName != nil {
		pod.PriorityClassName = *config.PriorityClassName
	}
	for _, name := range secretsOf(source) {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if config.SecurityContextConfig == v1alpha1.Restricted {
		pod.SecurityContext = &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(1001)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
		container.SecurityContext = &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
	}
	pod.Containers = []corev1.Container{container}
	return pod
}

// runServer keeps an image running behind a Service. With no image, it removes both.
func runServer(ctx context.Context, client *kube.Client, source *v1alpha1.CatalogSource, image string) error {
	for _, wanted := range serverObjects(source, image) {
		name, objects := serverName(source), client.In(wanted.resource, source.Namespace)
		live, err := client.Get(ctx, wanted.resource, source.Namespace, name)
		switch foreign := live != nil && !metav1.IsControlledBy(live, source); {
		case err != nil:
		case foreign && image != "":
			err = fmt.Errorf("%s %s is not this catalog's; delete it, or give the CatalogSource another name", live.GetKind(), name)
		case image != "":
			err = wanted.apply(ctx, client, live)
		case live != nil && !foreign:
			err = objects.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
		}
		if err != nil {
			return fmt.Errorf("run the catalog's server: %w", err)
		}
	}
	return nil
}

func (o serverObject) apply(ctx context.Context, client *kube.Client, live *unstructured.Unstructured) error {
	text, err := json.Marshal(o.object)
	object := &unstructured.Unstructured{}
	if err == nil {
		err = object.UnmarshalJSON(text)
	}
	hash := fmt.Sprintf("%.8x", sha256.Sum256(text))
	if err != nil || live != nil && live.GetAnnotations()[hashAnnotation] == hash {
		return err
	}
	object.SetAnnotations(map[string]string{hashAnnotation: hash})
	_, err = client.Apply(ctx, o.resource, object, metav1.PatchOptions{FieldManager: olm.Controller})
	return err
}
