package catalogsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/source/fetch"
)

// shortestPoll keeps one object from making the controller spin.
const shortestPoll = time.Second

// NewObject returns an empty CatalogSource. They are never cached in their own
// type, whose decoder panics on an updateStrategy without a registryPoll.
func NewObject() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind))
	return object
}

// decode also returns the poll interval as it is written, which is nil if there is no polling.
func decode(object *unstructured.Unstructured) (source *v1alpha1.CatalogSource, interval *string, err error) {
	object = object.DeepCopy()
	if poll, found, _ := unstructured.NestedStringMap(object.Object, "spec", "updateStrategy", "registryPoll"); found {
		interval = new(poll["interval"])
	}
	unstructured.RemoveNestedField(object.Object, "spec", "updateStrategy")
	source = &v1alpha1.CatalogSource{}
	return source, interval, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, source)
}

// reading is a CatalogSource together with the objects that it names.
type reading struct {
	catalogs.Spec
	// reason goes with the Spec's Fault, or else with the notes.
	reason v1alpha1.ConditionReason
	// notes is about what is at fault but does not stop the catalog.
	notes     []string
	configMap *corev1.ConfigMap
}

func keyOf(source metav1.Object) catalogs.Key {
	return catalogs.Key{Namespace: source.GetNamespace(), Name: source.GetName()}
}

func usesConfigMap(source *v1alpha1.CatalogSource) bool {
	return source.Spec.SourceType == v1alpha1.SourceTypeConfigmap || source.Spec.SourceType == v1alpha1.SourceTypeInternal
}

// read fails only if the API server does.
func read(ctx context.Context, client kubernetes.Interface, source *v1alpha1.CatalogSource) (*reading, error) {
	spec := source.Spec
	r := &reading{Spec: catalogs.Spec{
		Priority: spec.Priority, Labels: source.Labels, DisplayName: spec.DisplayName, Publisher: spec.Publisher, Created: source.CreationTimestamp.Time,
	}}
	var err error
	switch {
	case usesConfigMap(source) && spec.ConfigMap != "":
		err = r.readConfigMap(ctx, client, source)
	case usesConfigMap(source):
		r.invalid("sourceType %s needs spec.configMap", spec.SourceType)
	case spec.SourceType != v1alpha1.SourceTypeGrpc:
		r.invalid("spec.sourceType is %q; use grpc or configmap", spec.SourceType)
	case spec.Image != "":
		r.Image = spec.Image
		if pod := spec.GrpcPodConfig; pod != nil && pod.ExtractContent != nil {
			r.Folder = pod.ExtractContent.CatalogDir
		}
		err = r.readService(ctx, client, source)
	case spec.Address != "":
		r.Address = spec.Address
	default:
		r.invalid("sourceType grpc needs spec.image or spec.address")
	}
	return r, errors.Join(err, r.readSecrets(ctx, client, source))
}

func (r *reading) invalid(format string, args ...any) {
	r.Fault, r.reason = fmt.Errorf(format, args...), v1alpha1.CatalogSourceSpecInvalidError
}

func (r *reading) setPoll(interval *string) {
	if interval == nil || r.Image == "" {
		return
	}
	poll, err := time.ParseDuration(*interval)
	if err != nil {
		poll, r.reason = v1alpha1.DefaultRegistryPollDuration, v1alpha1.CatalogSourceIntervalInvalidError
		r.notes = append(r.notes, fmt.Sprintf("spec.updateStrategy.registryPoll.interval, %q, is not a duration such as 45m, so %s is used", *interval, poll))
	}
	r.Poll = max(poll, shortestPoll)
}

func (r *reading) readConfigMap(ctx context.Context, client kubernetes.Interface, source *v1alpha1.CatalogSource) error {
	configMap, err := client.CoreV1().ConfigMaps(source.Namespace).Get(ctx, source.Spec.ConfigMap, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err == nil {
		r.configMap, r.Revision = configMap, string(configMap.UID)+"/"+configMap.ResourceVersion
		r.Files, err = packageManifests(configMap.Data)
	}
	if err != nil {
		r.Source = catalogs.Source{Fault: fmt.Errorf("read ConfigMap %s: %w", source.Spec.ConfigMap, err)}
		r.reason = v1alpha1.CatalogSourceConfigMapError
	}
	return nil
}

// readService uses the Service's IP address, which works without the cluster's DNS.
func (r *reading) readService(ctx context.Context, client kubernetes.Interface, source *v1alpha1.CatalogSource) error {
	if source.Status.RegistryServiceStatus == nil {
		return nil
	}
	service, err := client.CoreV1().Services(source.Namespace).Get(ctx, serverName(source), metav1.GetOptions{})
	if err == nil && metav1.IsControlledBy(service, source) {
		r.Server = net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(serverPort))
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *reading) readSecrets(ctx context.Context, client kubernetes.Interface, source *v1alpha1.CatalogSource) error {
	for _, name := range secretsOf(source) {
		secret, err := client.CoreV1().Secrets(source.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		var logins []fetch.Login
		if err == nil {
			data := cmp.Or(string(secret.Data[corev1.DockerConfigJsonKey]), string(secret.Data[corev1.DockerConfigKey]))
			logins, err = fetch.ParseLogins([]byte(data))
		}
		if r.Logins = append(r.Logins, logins...); err != nil {
			r.notes = append(r.notes, fmt.Sprintf("the pull secret %s is not used: %v", name, err))
		}
	}
	return nil
}

func secretsOf(source *v1alpha1.CatalogSource) []string {
	return slices.DeleteFunc(slices.Clone(source.Spec.Secrets), func(name string) bool { return name == "" })
}
