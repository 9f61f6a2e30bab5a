package packageserver

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
)

const (
	// frontProxyConfig is where the API server says how to know its requests.
	frontProxyConfig = "extension-apiserver-authentication"
	verdictLifetime  = 10 * time.Second
)

// delegate has the API server judge who each caller is, and what it may do.
// The library's options do the same, but take only the path of a kubeconfig.
func delegate(ctx context.Context, client kubernetes.Interface, config *server.Config) error {
	proxy, err := frontProxy(ctx, client)
	if err != nil {
		return fmt.Errorf("read ConfigMap %s/%s: %w", metav1.NamespaceSystem, frontProxyConfig, err)
	}
	retries := &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 5}
	config.SecureServing.ClientCA, config.Authentication.RequestHeaderConfig = proxy.CAContentProvider, proxy
	config.Authentication.Authenticator, _, err = authenticatorfactory.DelegatingAuthenticatorConfig{
		Anonymous: &apiserver.AnonymousAuthConfig{Enabled: true}, RequestHeaderConfig: proxy,
		TokenAccessReviewClient: client.AuthenticationV1(), TokenAccessReviewTimeout: verdictLifetime,
		CacheTTL: verdictLifetime, WebhookRetryBackoff: retries,
	}.New()
	probes, probesErr := path.NewAuthorizer([]string{"/healthz", "/readyz", "/livez"})
	reviews, reviewsErr := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(),
		AllowCacheTTL:             verdictLifetime, DenyCacheTTL: verdictLifetime, WebhookRetryBackoff: retries,
	}.New()
	if err := errors.Join(err, probesErr, reviewsErr); err != nil {
		return err
	}
	config.Authorization.Authorizer, err = union.New(
		union.NamedAuthorizer{AuthorizerName: "davit.dev/probes", Authorizer: probes},
		// The API server asks for discovery as this group again and again, and a review of it is always allowed.
		union.NamedAuthorizer{AuthorizerName: "davit.dev/masters", Authorizer: authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup)},
		union.NamedAuthorizer{AuthorizerName: "davit.dev/reviews", Authorizer: reviews},
	)
	return err
}

// frontProxy follows the ConfigMap, so that the cluster's CA can be rotated.
func frontProxy(ctx context.Context, client kubernetes.Interface) (*authenticatorfactory.RequestHeaderConfig, error) {
	ca, err := dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy", metav1.NamespaceSystem, frontProxyConfig, "requestheader-client-ca-file", client)
	if err != nil {
		return nil, err
	}
	headers := headerrequest.NewRequestHeaderAuthRequestController(frontProxyConfig, metav1.NamespaceSystem, client,
		"requestheader-username-headers", "requestheader-uid-headers", "requestheader-group-headers", "requestheader-extra-headers-prefix", "requestheader-allowed-names")
	if err := headers.RunOnce(ctx); err != nil {
		return nil, err
	}
	running := &runningCA{CAContentProvider: ca}
	ca.AddListener(running)
	go ca.Run(ctx, 1)
	go headers.Run(ctx, 1)
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return len(ca.CurrentCABundleContent()) > 0, nil
	})
	if err != nil {
		return nil, fmt.Errorf("it has no requestheader-client-ca-file: %w\nTurn on the API server's aggregation layer", err)
	}
	return &authenticatorfactory.RequestHeaderConfig{
		CAContentProvider:   running,
		UsernameHeaders:     headerrequest.StringSliceProviderFunc(headers.UsernameHeaders),
		UIDHeaders:          headerrequest.StringSliceProviderFunc(headers.UIDHeaders),
		GroupHeaders:        headerrequest.StringSliceProviderFunc(headers.GroupHeaders),
		ExtraHeaderPrefixes: headerrequest.StringSliceProviderFunc(headers.ExtraHeaderPrefixes),
		AllowedClientNames:  headerrequest.StringSliceProviderFunc(headers.AllowedClientNames),
	}, nil
}

// runningCA is a CA's controller that runs already. It hides Run, so that the serving code does not
// start it a second time, and takes that code's listener, which a running controller cannot safely be given.
type runningCA struct {
	dynamiccertificates.CAContentProvider
	listener atomic.Pointer[dynamiccertificates.Listener]
}

// AddListener sets the one listener.
func (r *runningCA) AddListener(listener dynamiccertificates.Listener) { r.listener.Store(&listener) }

// Enqueue passes on a change of the CA.
func (r *runningCA) Enqueue() {
	if listener := r.listener.Load(); listener != nil {
		(*listener).Enqueue()
	}
}
