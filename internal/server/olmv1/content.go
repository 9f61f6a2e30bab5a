package olmv1

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/davit-k8s/davit/internal/engine/certs"
	"github.com/davit-k8s/davit/internal/olm"
	"github.com/davit-k8s/davit/internal/release"
	"github.com/davit-k8s/davit/internal/server/catalogs"
	"github.com/davit-k8s/davit/internal/server/controller"
	"github.com/davit-k8s/davit/internal/source/catalog/catalogd"
)

// ContentServer is where the content of ClusterCatalogs is served over HTTPS. A
// CatalogSource's, which may be one namespace's secret, never is.
type ContentServer struct {
	Listener net.Listener
	// URL is how clients reach the listener.
	URL *url.URL
}

func (s *ContentServer) add(m *controller.Manager, store *catalogs.Store) error {
	c := &content{store: store}
	store.Listen(func(change catalogs.Change) {
		if change.Key.Namespace == "" && change.Content() {
			c.dumps.Delete(change.Key.Name)
		}
	})
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		certificate, err := s.certificate(ctx, m)
		if err != nil {
			return fmt.Errorf("keep the catalogs' certificate in Secret %s/%s: %w", m.GlobalNamespace, olm.ContentSecret, err)
		}
		return catalogd.Serve(ctx, tls.NewListener(s.Listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}), c.find)
	}))
}

// certificate is looked at only when a controller starts to lead. It then has three years left, or more.
func (s *ContentServer) certificate(ctx context.Context, m *controller.Manager) (none tls.Certificate, err error) {
	secrets, ref := corev1.SchemeGroupVersion.WithResource("secrets"), release.Ref{Kind: "Secret", Namespace: m.GlobalNamespace, Name: olm.ContentSecret}
	live, err := m.Kube.Get(ctx, secrets, ref.Namespace, ref.Name)
	if err != nil {
		return none, err
	}
	wanted, issued, err := certs.Renew(release.Certificate{Secret: ref, DNSNames: []string{s.URL.Hostname()}}, live, time.Now())
	if err == nil && issued.Fresh {
		// An install makes the Secret empty, which one of the TLS type may not be.
		delete(wanted.Object, "type")
		_, err = m.Kube.Apply(ctx, secrets, wanted, metav1.PatchOptions{FieldManager: olm.Controller})
	}
	if err != nil {
		return none, err
	}
	var secret corev1.Secret
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(wanted.Object, &secret); err != nil {
		return none, err
	}
	return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// content writes a catalog out when it is first asked for, since most clusters never ask.
type content struct {
	store   *catalogs.Store
	dumping singleflight.Group
	dumps   sync.Map // name to dumped
}

type dumped struct {
	*catalogd.Dump
	of *catalogs.Content
}

func (c *content) find(ctx context.Context, name string) (*catalogd.Dump, error) {
	current := c.store.Get(catalogs.Key{Name: name})
	if current == nil || current.Content == nil {
		return nil, nil
	}
	found, err, _ := c.dumping.Do(name+"@"+current.Content.Digest, func() (any, error) {
		cached, _ := c.dumps.Load(name)
		if known, _ := cached.(dumped); known.of == current.Content {
			return known.Dump, nil
		}
		// Others may be waiting for it, so one client's leaving does not end it.
		dump, err := catalogd.NewDump(context.WithoutCancel(ctx), current.Content.Catalog, current.Content.Loaded)
		if err == nil {
			c.dumps.Store(name, dumped{dump, current.Content})
		}
		return dump, err
	})
	dump, _ := found.(*catalogd.Dump)
	return dump, err
}
