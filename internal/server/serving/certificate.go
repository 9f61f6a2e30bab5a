// Package serving keeps the certificate of a server that the API server calls.
package serving

import (
	"bytes"
	"context"
	"encoding/base64"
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
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/release"
)

const (
	retryPause = 2 * time.Second
	// trustPause is how long the API servers are given to take up a new CA.
	trustPause = 5 * time.Second
	caKey      = "ca.crt"
)

func secrets() schema.GroupVersionResource { return corev1.SchemeGroupVersion.WithResource("secrets") }

// Registration is the object through which the API server finds a server.
type Registration struct {
	Resource schema.GroupVersionResource
	Name     string
	// Host returns the name that the API server expects on the certificate. It is given nil while there is no such object.
	Host func(live *unstructured.Unstructured) string
	// Complete adds the CA to the object, and reports whether that changed it.
	Complete func(live *unstructured.Unstructured, caBundle string) bool
}

// Certificate keeps a sound certificate in a Secret, its CA in the registration, and serves it. Replicas agree through the Secret.
type Certificate struct {
	Client       *kube.Client
	Secret       release.Ref
	FieldManager string
	Registration Registration

	host   string
	served atomic.Pointer[corev1.Secret]
	mu     sync.Mutex
	// listeners reload the certificate.
	listeners []dynamiccertificates.Listener
}

// Name returns the name of the certificate's Secret.
func (c *Certificate) Name() string { return c.Secret.Name }

// CurrentCertKeyContent returns the serving certificate and its key.
func (c *Certificate) CurrentCertKeyContent() (cert, key []byte) {
	data := c.served.Load().Data
	return data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey]
}

// AddListener registers a listener that is told when the certificate changes.
func (c *Certificate) AddListener(listener dynamiccertificates.Listener) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

// Keep calls first once there is a certificate to serve, and works until the context ends.
func (c *Certificate) Keep(ctx context.Context, first func()) {
	changed := make(chan struct{}, 1)
	wake := func(*unstructured.Unstructured) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	go c.Client.Follow(ctx, secrets(), c.Secret.Namespace, c.Secret.Name, "", wake)
	go c.Client.Follow(ctx, c.Registration.Resource, "", c.Registration.Name, "", wake)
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
func (c *Certificate) repair(ctx context.Context) (renewAt time.Time, err error) {
	var secret *corev1.Secret
	var issued certs.Issued
	err = kube.RetryOnConflict(ctx, func() error {
		r := c.Registration
		live, err := c.Client.Get(ctx, r.Resource, "", r.Name)
		if err == nil {
			// While the registration is missing, the certificate stays as it is.
			if live != nil || c.host == "" {
				c.host = r.Host(live)
			}
			secret, issued, err = c.obtain(ctx, c.host)
		}
		if completed := live.DeepCopy(); err == nil && live != nil && r.Complete(completed, issued.CABundle) {
			_, err = c.Client.Patch(ctx, r.Resource, live, completed, metav1.PatchOptions{FieldManager: c.FieldManager})
		}
		return err
	})
	if err != nil {
		return renewAt, err
	}
	served := c.served.Load()
	replaces := served != nil && !bytes.Equal(served.Data[corev1.TLSCertKey], secret.Data[corev1.TLSCertKey])
	if pause := min(time.Until(issued.Made.Add(trustPause)), trustPause); replaces && pause > 0 {
		if err := kube.Pause(ctx, pause); err != nil {
			return renewAt, err
		}
	}
	c.served.Store(secret)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, listener := range c.listeners {
		listener.Enqueue()
	}
	return issued.RenewAt, nil
}

func (c *Certificate) obtain(ctx context.Context, host string) (*corev1.Secret, certs.Issued, error) {
	live, err := c.Client.Get(ctx, secrets(), c.Secret.Namespace, c.Secret.Name)
	if err == nil && live == nil {
		err = errors.New("it does not exist; installing the server again puts it back")
	}
	if err != nil {
		return nil, certs.Issued{}, fmt.Errorf("read %s: %w", c.Secret, err)
	}
	// If someone has emptied the Secret, the CA of what the replicas serve must stay trusted all the same.
	if served := c.served.Load(); served != nil && live.Object["data"] == nil {
		live.Object["data"] = map[string]any{caKey: base64.StdEncoding.EncodeToString(served.Data[caKey])}
	}
	wanted, issued, err := certs.Renew(release.Certificate{Secret: c.Secret, DNSNames: []string{host}}, live, time.Now())
	if err == nil && issued.Fresh {
		live.Object["data"] = wanted.Object["data"]
		live, err = c.Client.In(secrets(), c.Secret.Namespace).Update(ctx, live, metav1.UpdateOptions{FieldManager: c.FieldManager})
	}
	if err != nil {
		return nil, issued, fmt.Errorf("renew %s: %w", c.Secret, err)
	}
	secret := &corev1.Secret{}
	return secret, issued, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, secret)
}
