package install

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/davit-k8s/davit/internal/olm"
)

const (
	controllerName = olm.Controller
	catalogsName   = "catalogd-service"
	pullSecretName = "davit-pull-secret"
	registryCAName = "davit-registry-ca"
	caKey          = "ca.crt"
	proxyKey       = "url"
	cacheFolder    = "/var/cache/davit"

	metricsPort, probesPort, httpsPort, catalogsPort = 8080, 8081, 5443, 8443
	// nonRoot is the user and group that the servers run as.
	nonRoot = 65532
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: Namespace, Name: name, Labels: selectorOf(name)}
}

func selectorOf(name string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": name}
}

func core(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (o Options) servers() []runtime.Object {
	packages := service(olm.PackagesService, "https", httpsPort)
	if o.LocalPort != 0 {
		packages.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"}
	}
	objects := []runtime.Object{packages, service(controllerName, "metrics", metricsPort)}
	// A controller fills it, wherever that runs.
	objects = append(objects, &corev1.Secret{TypeMeta: core("Secret"), ObjectMeta: named(olm.ContentSecret)})
	if o.RegistryCA != nil {
		objects = append(objects, &corev1.ConfigMap{TypeMeta: core("ConfigMap"), ObjectMeta: named(registryCAName), Data: map[string]string{caKey: string(o.RegistryCA)}})
	}
	if files := o.pullFiles(); len(files) > 0 {
		objects = append(objects, &corev1.ConfigMap{TypeMeta: core("ConfigMap"), ObjectMeta: named(o.pullFilesName()), Data: files})
	}
	if o.PullSecret != nil {
		objects = append(objects, &corev1.Secret{
			TypeMeta: core("Secret"), ObjectMeta: named(pullSecretName),
			Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: o.PullSecret},
		})
	}
	if o.Proxy != "" {
		objects = append(objects, &corev1.Secret{TypeMeta: core("Secret"), ObjectMeta: named(o.proxySecretName()), Data: map[string][]byte{proxyKey: []byte(o.Proxy)}})
	}
	if o.Image == "" {
		return objects
	}
	catalogs := service(catalogsName, "catalogs", 443)
	catalogs.Spec.Selector = selectorOf(controllerName)
	return append(objects, catalogs,
		o.deployment(controllerName, 1, corev1.Container{
			Args: []string{
				"controller", fmt.Sprint("--metrics-address=:", metricsPort), fmt.Sprint("--probe-address=:", probesPort),
				fmt.Sprint("--catalog-address=:", catalogsPort), "--catalog-url=https://" + catalogsName + "." + Namespace + ".svc",
			},
			Ports:          []corev1.ContainerPort{port("metrics", metricsPort), port("probes", probesPort), port("catalogs", catalogsPort)},
			LivenessProbe:  probe(corev1.URISchemeHTTP, "probes", "/healthz"),
			ReadinessProbe: probe(corev1.URISchemeHTTP, "probes", "/readyz"),
		}),
		// Two, because namespaces cannot be deleted while any aggregated API is down.
		o.deployment(olm.PackagesService, 2, corev1.Container{
			Args:           []string{"package-server", fmt.Sprint("--address=:", httpsPort)},
			Ports:          []corev1.ContainerPort{port("https", httpsPort)},
			LivenessProbe:  probe(corev1.URISchemeHTTPS, "https", "/livez"),
			ReadinessProbe: probe(corev1.URISchemeHTTPS, "https", "/readyz"),
		}))
}

func service(name, portName string, number int32) *corev1.Service {
	return &corev1.Service{TypeMeta: core("Service"), ObjectMeta: named(name), Spec: corev1.ServiceSpec{
		Selector: selectorOf(name),
		Ports:    []corev1.ServicePort{{Name: portName, Port: number, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString(portName)}},
	}}
}

func port(name string, number int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: number, Protocol: corev1.ProtocolTCP}
}

func probe(scheme corev1.URIScheme, portName, path string) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: scheme, Port: intstr.FromString(portName), Path: path}},
		PeriodSeconds: 3, TimeoutSeconds: 3, FailureThreshold: 20,
	}
}

func (o Options) deployment(name string, replicas int32, container corev1.Container) *appsv1.Deployment {
	container.Name, container.Image = container.Args[0], o.Image
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	container.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	selector := &metav1.LabelSelector{MatchLabels: selectorOf(name)}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selectorOf(name)}, Spec: corev1.PodSpec{
		ServiceAccountName: name, Containers: []corev1.Container{container},
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector,
		}},
	}}
	if o.Architecture != "" {
		template.Spec.NodeSelector[corev1.LabelArchStable] = o.Architecture
	}
	o.equipToPull(&template)
	return &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: named(name),
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: template},
	}
}

// clusterHosts are always reached without the proxy.
const clusterHosts = "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local"

// equipToPull gives a server its cache, and its way to the registries.
func (o Options) equipToPull(template *corev1.PodTemplateSpec) {
	pod, container := &template.Spec, &template.Spec.Containers[0]
	mount := func(name, folder string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder})
	}
	mount("cache", cacheFolder, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	container.Env = []corev1.EnvVar{{Name: "DAVIT_CACHE_DIR", Value: cacheFolder}, {Name: "TMPDIR", Value: cacheFolder}}
	if files := o.pullFiles(); len(files) > 0 {
		const folder = "/etc/davit/pulling"
		mount("pulling", folder, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: o.pullFilesName()}}})
		for _, flag := range slices.Sorted(maps.Keys(files)) {
			container.Args = append(container.Args, "--"+flag+"="+path.Join(folder, flag))
		}
	}
	if o.RegistryCA != nil {
		const folder = "/etc/davit/registry-ca"
		mount("registry-ca", folder, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: registryCAName}}})
		container.Args = append(container.Args, "--registry-ca="+path.Join(folder, caKey))
		// The file is read at the start, so a change must roll the pods.
		template.Annotations = map[string]string{"davit.dev/registry-ca": fmt.Sprintf("%.8x", sha256.Sum256(o.RegistryCA))}
	}
	if o.PullSecret != nil {
		const folder = "/etc/davit/pull-secret"
		mount("pull-secret", folder, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: pullSecretName}})
		container.Args = append(container.Args, "--pull-secret="+path.Join(folder, corev1.DockerConfigJsonKey))
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: pullSecretName}}
	}
	if o.Proxy != "" {
		// The proxy's URL may contain a password, so it is kept in a Secret.
		container.Env = append(container.Env,
			corev1.EnvVar{Name: "HTTPS_PROXY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: o.proxySecretName()}, Key: proxyKey}}},
			corev1.EnvVar{Name: "NO_PROXY", Value: strings.TrimSuffix(clusterHosts+","+o.NoProxy, ",")})
	}
}

// pullFiles returns the servers' files by the flag that takes each.
func (o Options) pullFiles() map[string]string {
	files := map[string]string{"mirror-settings": string(o.MirrorSettings), "signature-policy": string(o.SignaturePolicy)}
	maps.DeleteFunc(files, func(_, text string) bool { return text == "" })
	return files
}

// pullFilesName changes with the files, which are read at the start, so that the pods do.
func (o Options) pullFilesName() string {
	return fmt.Sprintf("davit-pulling-%.5x", sha256.Sum256(slices.Concat(o.MirrorSettings, o.SignaturePolicy)))
}

// proxySecretName changes with the proxy, so that the pods do.
func (o Options) proxySecretName() string {
	return fmt.Sprintf("davit-proxy-%.3x", sha256.Sum256([]byte(o.Proxy)))
}

func (o Options) apiService() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
		"metadata": map[string]any{"name": olm.PackagesAPIService},
		"spec": map[string]any{
			"group": olm.PackagesGroup, "version": olm.PackagesVersion, "groupPriorityMinimum": int64(2000), "versionPriority": int64(15),
			"service": map[string]any{"namespace": Namespace, "name": olm.PackagesService, "port": int64(cmp.Or(o.LocalPort, httpsPort))},
		},
	}}
}
