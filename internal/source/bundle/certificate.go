package bundle

import (
	"maps"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/davit-k8s/davit/internal/release"
)

// Issuer is who makes the certificates of webhooks and APIServices.
type Issuer string

// The issuers, spelt as --certs takes them.
const (
	IssuerDavit       Issuer = "davit"
	IssuerCertManager Issuer = "cert-manager"
)

const annotationInjectFrom = "cert-manager.io/inject-ca-from"

func (r *renderer) addCertificate(s *server) {
	certificate := release.Certificate{
		Secret:   release.Ref{Kind: "Secret", Namespace: r.id.Namespace, Name: certificateName(s.service)},
		DNSNames: s.hosts(r.id.Namespace),
		Trusting: slices.Compact(slices.SortedFunc(slices.Values(s.trusting), release.Ref.Compare)),
		Serving:  []release.Ref{{Group: appsv1.GroupName, Kind: "Deployment", Namespace: r.id.Namespace, Name: s.deployment.Name}},
	}
	// Some bundles ship an empty Secret in its place.
	delete(r.objects, certificate.Secret)
	mountCertificate(&s.deployment.Spec.Template.Spec, certificate.Secret.Name)

	if r.options.V0 != nil {
		r.addV0ServerRoles(s)
	}

	injectFrom := ""
	if r.options.Certificates == IssuerCertManager {
		r.addCertManagerObjects(certificate)
		injectFrom = r.id.Namespace + "/" + certificate.Secret.Name
	} else {
		r.certificates = append(r.certificates, certificate)
	}
	for _, ref := range certificate.Trusting {
		setInjector(r.objects[ref].Manifest, injectFrom)
	}
}

// setInjector leaves an object's CA bundle one writer: cert-manager, from the
// given Certificate, or davit if that is empty.
func setInjector(object *unstructured.Unstructured, certificate string) {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	for _, key := range []string{
		annotationInjectFrom, "cert-manager.io/inject-ca-from-secret", "cert-manager.io/inject-apiserver-ca",
		"service.beta.openshift.io/inject-cabundle",
	} {
		delete(annotations, key)
	}
	if certificate != "" {
		annotations[annotationInjectFrom] = certificate
	}
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
}

func (r *renderer) addCertManagerObjects(certificate release.Certificate) {
	name := certificate.Secret.Name
	for kind, spec := range map[string]map[string]any{
		"Issuer": {"selfSigned": map[string]any{}},
		"Certificate": {
			"secretName": name,
			"issuerRef":  map[string]any{"kind": "Issuer", "name": name},
			"dnsNames":   untypedList(certificate.DNSNames),
			// A certificate that signs itself needs a subject, to have an issuer's name.
			"subject":    map[string]any{"organizations": []any{"davit"}},
			"usages":     []any{"digital signature", "server auth"},
			"privateKey": map[string]any{"algorithm": "ECDSA", "size": int64(256)},
			"duration":   "17520h0m0s",
		},
	} {
		r.put(release.Object{Manifest: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "cert-manager.io/v1",
			"kind":       kind,
			"metadata":   map[string]any{"namespace": r.id.Namespace, "name": name},
			"spec":       spec,
		}}})
	}
}

// mountCertificate puts the certificate where the libraries for aggregated
// servers and for webhooks look, in place of whatever the bundle mounts there.
func mountCertificate(pod *corev1.PodSpec, secret string) {
	for _, place := range []struct{ volume, dir, stem string }{
		{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver"},
		{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"},
	} {
		var displaced []string
		for i := range pod.Containers {
			mounts := slices.DeleteFunc(pod.Containers[i].VolumeMounts, func(mount corev1.VolumeMount) bool {
				inTheWay := path.Clean(mount.MountPath) == place.dir
				if inTheWay {
					displaced = append(displaced, mount.Name)
				}
				return inTheWay
			})
			pod.Containers[i].VolumeMounts = append(mounts, corev1.VolumeMount{Name: place.volume, MountPath: place.dir, ReadOnly: true})
		}
		pod.Volumes = slices.DeleteFunc(pod.Volumes, func(volume corev1.Volume) bool {
			return volume.Name == place.volume || slices.Contains(displaced, volume.Name) && !isMounted(pod, volume.Name)
		})
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: place.volume, VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{SecretName: secret, Items: []corev1.KeyToPath{
				{Key: corev1.TLSCertKey, Path: place.stem + ".crt"},
				{Key: corev1.TLSPrivateKeyKey, Path: place.stem + ".key"},
			}},
		}})
	}
}

func isMounted(pod *corev1.PodSpec, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), func(container corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume })
	})
}
