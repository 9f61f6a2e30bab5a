package packageserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	fieldManager = "davit-package-server"
	retryPause   = 2 * time.Second
)

func secrets() schema.GroupVersionResource { return corev1.SchemeGroupVersion.WithResource("secrets") }

func apiServices() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
}

// certificate keeps a sound certificate in the server's Secret, its CA in the
// APIService, and serves it. Replicas agree through the Secret.
type certificate struct {
	client    *kube.Client
	namespace string

	served atomic.Pointer[corev1.Secret]
	mu     sync.Mutex
	// listeners reload the certificate.
	listeners []dynamiccertificates.Listener
}

// Name returns the name of the certificate's Secret.
func (c *certificate) Name() string { return olm.PackagesSecret }

// CurrentCertKeyContent returns the serving certificate and its key.
func (c *certificate) CurrentCertKeyContent() (cert, key []byte) {
	data := c.served.Load().Data
	return data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
}

// AddListener registers a listener that is told when the certificate changes.
func (c *certificate) AddListener(listener dynamiccertificates.Listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

// keep calls first once there is a certificate to serve, and works until the context ends.
func (c *certificate) keep(ctx context.Context, first func()) {
	changed := make(chan struct{}, 1)
	wake := func(*unstructured.Unstructured) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	go c.client.Follow(ctx, secrets(), c.namespace, olm.PackagesSecret, "", wake)
	go c.client.Follow(ctx, apiServices(), "", olm.PackagesAPIService, "", wake)
	for first = sync.OnceFunc(first); ctx.Err() == nil; {
		renewAt, err := c.repair(ctx)
		if err == nil {
			first()
		} else if renewAt = time.Now().Add(retryPause); ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot keep the serving certificate up to date")
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(time.Until(renewAt)):
		}
	}
}

// repair serves a new certificate only once the API server has its CA. The old CA
// stays trusted, for the replicas that have yet to follow.
func (c *certificate) repair(ctx context.Context) (renewAt time.Time, err error) {
	secret, issued, err := c.obtain(ctx)
	if err != nil {
		return renewAt, err
	}
	service, err := c.client.Get(ctx, apiServices(), "", olm.PackagesAPIService)
	if err == nil && service != nil && c.backs(service) && certs.Trust(service, issued.CABundle) {
		patch, _ := json.Marshal(map[string]map[string]string{"spec": {"caBundle": issued.CABundle}}) // It is all strings.
		_, err = c.client.In(apiServices(), "").Patch(ctx, olm.PackagesAPIService, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return renewAt, fmt.Errorf("give APIService %s the CA: %w", olm.PackagesAPIService, err)
	}
	c.served.Store(secret)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, listener := range c.listeners {
		listener.Enqueue()
	}
	return issued.RenewAt, nil
}

// backs is false for an APIService that another server answers, such as upstream's.
func (c *certificate) backs(apiService *unstructured.Unstructured) bool {
	name, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "name")
	namespace, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "namespace")
	return name == olm.PackagesService && namespace == c.namespace
}

func (c *certificate) obtain(ctx context.Context) (*corev1.Secret, certs.Issued, error) {
	request := release.Certificate{
		Secret:   release.Ref{Kind: "Secret", Namespace: c.namespace, Name: olm.PackagesSecret},
		DNSNames: []string{olm.PackagesService + "." + c.namespace + ".svc"},
	}
	live, err := c.client.Get(ctx, secrets(), c.namespace, olm.PackagesSecret)
	if err == nil && live == nil {
		err = errors.New("it does not exist; put it back with: davit olm install")
	}
	if err != nil {
		return nil, certs.Issued{}, fmt.Errorf("read %s: %w", request.Secret, err)
	}
	wanted, issued, err := certs.Renew(request, live, time.Now())
	if err == nil && issued.Fresh {
		live.Object["data"] = wanted.Object["data"]
		live, err = c.client.In(secrets(), c.namespace).Update(ctx, live, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, issued, fmt.Errorf("renew %s: %w", request.Secret, err)
	}
	secret := &corev1.Secret{}
	return secret, issued, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, secret)
}
