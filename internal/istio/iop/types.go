// Package iop turns IstioOperator files and flags into one merged, validated
// configuration, and remembers where each value came from. It does no I/O
// beyond reading an fs.FS.
package iop

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Operator is an IstioOperator of install.istio.io/v1alpha1.
type Operator struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

// Spec is what an IstioOperator asks for.
type Spec struct {
	Profile              string         `json:"profile"`
	InstallPackagePath   string         `json:"installPackagePath"`
	Hub                  string         `json:"hub"`
	Tag                  any            `json:"tag"`
	Namespace            string         `json:"namespace"`
	Revision             string         `json:"revision"`
	CompatibilityVersion string         `json:"compatibilityVersion"`
	MeshConfig           any            `json:"meshConfig"`
	Components           Components     `json:"components"`
	Values               map[string]any `json:"values"`
	UnvalidatedValues    any            `json:"unvalidatedValues"`
}

// Components is the sections of spec.components. Nil means absent.
type Components struct {
	Base            *Base      `json:"base"`
	Pilot           *Component `json:"pilot"`
	CNI             *Component `json:"cni"`
	Ztunnel         *Component `json:"ztunnel"`
	IstiodRemote    *Component `json:"istiodRemote"`
	IngressGateways []Gateway  `json:"ingressGateways"`
	EgressGateways  []Gateway  `json:"egressGateways"`
}

// Base is the section of the component that has no workload.
type Base struct {
	Enabled *bool       `json:"enabled"`
	K8s     *Kubernetes `json:"k8s"`
}

// Component is one section of spec.components.
type Component struct {
	// Enabled counts as true when it is unset.
	Enabled   *bool       `json:"enabled"`
	Namespace string      `json:"namespace"`
	Hub       string      `json:"hub"`
	Tag       any         `json:"tag"`
	K8s       *Kubernetes `json:"k8s"`
}

// Gateway is one entry of a list of gateways.
type Gateway struct {
	Component `json:",inline"`
	Name      string            `json:"name"`
	Label     map[string]string `json:"label"`
}

// Kubernetes is a component's k8s settings. The types are for validation: what
// is patched in is the user's own text, without Go's zero values.
type Kubernetes struct {
	Affinity            *corev1.Affinity                           `json:"affinity"`
	Env                 []corev1.EnvVar                            `json:"env"`
	HPASpec             *autoscalingv2.HorizontalPodAutoscalerSpec `json:"hpaSpec"`
	ImagePullPolicy     string                                     `json:"imagePullPolicy"`
	NodeSelector        map[string]string                          `json:"nodeSelector"`
	PodAnnotations      map[string]string                          `json:"podAnnotations"`
	PodDisruptionBudget *policyv1.PodDisruptionBudgetSpec          `json:"podDisruptionBudget"`
	PriorityClassName   string                                     `json:"priorityClassName"`
	ReadinessProbe      *corev1.Probe                              `json:"readinessProbe"`
	ReplicaCount        uint32                                     `json:"replicaCount"`
	Resources           *corev1.ResourceRequirements               `json:"resources"`
	SecurityContext     *corev1.PodSecurityContext                 `json:"securityContext"`
	Service             *corev1.ServiceSpec                        `json:"service"`
	ServiceAnnotations  map[string]string                          `json:"serviceAnnotations"`
	Strategy            *appsv1.DeploymentStrategy                 `json:"strategy"`
	Tolerations         []corev1.Toleration                        `json:"tolerations"`
	Volumes             []corev1.Volume                            `json:"volumes"`
	VolumeMounts        []corev1.VolumeMount                       `json:"volumeMounts"`
	Overlays            []Overlay                                  `json:"overlays"`
}

// ServicePorts returns the ports that the settings give the Service, if any.
func (k *Kubernetes) ServicePorts() []corev1.ServicePort {
	if k == nil || k.Service == nil {
		return nil
	}
	return k.Service.Ports
}

// Overlay edits the rendered object of that kind and name.
type Overlay struct {
	// APIVersion is accepted and plays no part in matching.
	APIVersion string  `json:"apiVersion"`
	Kind       string  `json:"kind"`
	Name       string  `json:"name"`
	Patches    []Patch `json:"patches"`
}

// Patch replaces the node at Path with Value, or deletes it if Value is nil.
type Patch struct {
	Path  string `json:"path"`
	Value any    `json:"value"`
}
